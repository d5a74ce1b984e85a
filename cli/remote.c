#include "cli/remote.h"

#include <stdarg.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "conf/conf.h"
#include "lib/base/clock.h"
#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/merge/place.h"
#include "lib/store/file.h"

#define PROTOCOL_VERSION 1
#define ANSWER_SIZE_MAX (256 * NT_MIB)
#define READ_SIZE (64 * NT_KIB)

cli_remote cli_remote_make(const cli_globals *globals, const char *command) {
    return (cli_remote){
        .command = command,
        .socket = globals->control,
        .request = json_pack("{s:i, s:s}", "version", PROTOCOL_VERSION, "command", command),
    };
}

void cli_remote_deinit(cli_remote *remote) {
    json_decref(remote->request);
    json_decref(remote->answer);
}

void cli_remote_set(cli_remote *remote, const char *key, json_t *value) {
    remote->incomplete |= json_object_set_new(remote->request, key, value) < 0;
}

int cli_remote_set_duration(cli_remote *remote, const char *key, const char *text) {
    int64_t duration;

    if (nt_parse_duration(text, &duration, &remote->error) < 0)
        return cli_usage(remote->command, "--%s: %s", key, remote->error.message);
    cli_remote_set(remote, key, json_string(text));
    return CLI_DONE;
}

static int set_process(cli_remote *remote, int argc, char **argv) {
    uint64_t pid;

    if (argc - optind != 1)
        return cli_usage(argv[0], "name one process, by its pid or its name");
    if (!nt_text_to_number(nt_span_of(argv[optind]), &pid))
        cli_remote_set(remote, "name", json_string(argv[optind]));
    else if (pid && pid <= INT32_MAX)
        cli_remote_set(remote, "pid", json_integer((json_int_t)pid));
    else
        return cli_usage(argv[0], "%s is not a process id", argv[optind]);
    return CLI_DONE;
}

int cli_remote_parse(cli_remote *remote, int argc, char **argv, cli_remote_syntax syntax) {
    static const struct option common[] = {CLI_REMOTE_OPTIONS, {0}};
    const struct option *options = syntax.options ? syntax.options : common;
    char letters[16] = "";

    /* An option whose code is a letter has that as its short form. */
    for (const struct option *row = options; row->name; row++)
        if (row->val < CLI_REMOTE_JSON)
            snprintf(letters + strlen(letters), sizeof(letters) - strlen(letters), "%c%s", row->val,
                     row->has_arg ? ":" : "");
    for (int option; (option = cli_option(argc, argv, letters, options)) != -1;) {
        if (option == CLI_REMOTE_JSON)
            remote->json = true;
        else if (option == CLI_REMOTE_CONTROL)
            remote->socket = optarg;
        else if (option == '?' || syntax.take_option(remote, option) != CLI_DONE)
            return CLI_USAGE;
    }
    if (optind == argc && syntax.argument != CLI_REMOTE_ONE_PROCESS)
        return CLI_DONE;
    if (syntax.argument == CLI_REMOTE_NO_PROCESS)
        return cli_usage(argv[0], "unexpected argument '%s'", argv[optind]);
    return set_process(remote, argc, argv);
}

static int explain_connect(cli_remote *remote, const char *path, int code) {
    if (code == -ENOENT || code == -ECONNREFUSED)
        return nt_fail(&remote->error, -ECONNREFUSED,
                       "no daemon is listening on %s; start nettraced, or name its socket with "
                       "--control",
                       path);
    if (code == -EACCES)
        return nt_fail(&remote->error, code,
                       "permission denied for %s; that takes root, or the group nettrace-admin",
                       path);
    return nt_fail_errno(&remote->error, code, "cannot connect to %s", path);
}

static int connect_to(cli_remote *remote, const char *path) {
    struct timeval timeout = {.tv_sec = (time_t)CLI_REMOTE_TIMEOUT_SECONDS + remote->extra_timeout};
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (strlen(path) >= sizeof(address.sun_path))
        return explain_connect(remote, path, -ENAMETOOLONG);
    memcpy(address.sun_path, path, strlen(path));

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) == 0 &&
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) == 0 &&
        connect(fd, (const struct sockaddr *)&address, sizeof(address)) == 0)
        return fd;

    int r = explain_connect(remote, path, -errno);
    nt_file_close(&fd);
    return r;
}

/* A broken configuration must not keep anyone from a daemon that still runs with the old one. */
static int connect_as_configured(cli_remote *remote) {
    conf *config;

    if (conf_load(&config, NULL, NULL, 0, NULL) < 0)
        return connect_to(remote, CONF_DEFAULT_CONTROL_SOCKET);

    int r = config->control->socket ? connect_to(remote, config->control->socket)
                                    : nt_fail(&remote->error, -ECONNREFUSED,
                                              "the configuration turns the control socket off");
    conf_free(config);
    return r;
}

/* A failed write is ignored. A daemon that refuses a client hangs up, but its answer says why. */
static void send_all(int fd, nt_span bytes) {
    for (size_t done = 0; done < bytes.size;) {
        ssize_t sent = send(fd, bytes.data + done, bytes.size - done, MSG_NOSIGNAL);

        if (sent < 0 && errno != EINTR)
            return;
        done += (size_t)NT_MAX(sent, 0);
    }
}

static int receive_line(cli_remote *remote, int fd, nt_buf *line) {
    while (!line->size || line->data[line->size - 1] != '\n') {
        uint8_t *room = line->size < ANSWER_SIZE_MAX ? nt_buf_reserve(line, READ_SIZE) : NULL;
        ssize_t size = room ? nt_file_read(fd, room, READ_SIZE) : 0;

        if (!room)
            return nt_fail_memory(&remote->error);
        if (size == -EAGAIN)
            return nt_fail(&remote->error, -ETIMEDOUT, "the daemon does not answer");
        if (size <= 0)
            return nt_fail(&remote->error, -ECONNRESET, "the daemon hung up without an answer");
        line->size += (size_t)size;
    }
    return 0;
}

void cli_remote_put_json(nt_buf *out, const json_t *value) {
    nt_json_tree(&(nt_json){.out = out, .spaced = true}, NULL, value, true);
    nt_buf_put_u8(out, '\n');
}

int cli_remote_send(cli_remote *remote) {
    NT_CLEANUP(nt_buf_deinit) nt_buf line = {0};

    cli_remote_put_json(&line, remote->request);
    if (line.failed || remote->incomplete)
        return nt_fail(&remote->error, -EILSEQ, "the arguments must be valid UTF-8");

    int fd = remote->socket ? connect_to(remote, remote->socket) : connect_as_configured(remote);
    if (fd >= 0)
        send_all(fd, nt_buf_span(&line));
    return fd;
}

int cli_remote_receive(cli_remote *remote, int connection) {
    NT_CLEANUP(nt_buf_deinit) nt_buf line = {0};
    int r = receive_line(remote, connection, &line);

    if (r < 0)
        return r;
    json_decref(remote->answer);
    remote->answer = json_loadb((const char *)line.data, line.size, 0, NULL);
    if (!json_is_boolean(json_object_get(remote->answer, "ok")))
        return nt_fail(&remote->error, -EPROTO, "what answers on that socket is not nettraced");
    return 0;
}

int cli_remote_ask(cli_remote *remote) {
    NT_CLEANUP(nt_file_close) int connection = cli_remote_send(remote);

    return connection < 0 ? connection : cli_remote_receive(remote, connection);
}

int cli_remote_show(cli_remote *remote, cli_remote_show_fn *show) {
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};
    const json_t *answer = remote->answer;
    const char *message = cli_remote_text(answer, "message");
    bool ok = json_is_true(json_object_get(answer, "ok"));

    /* A request for several processes may have failed for only some. */
    if (remote->json)
        cli_remote_put_json(&out, answer);
    else if (show && (ok || json_object_get(answer, "processes")))
        show(&out, answer);

    int status = cli_print(&out, CLI_DONE);
    if (ok)
        return status;
    if (strcmp(cli_remote_text(answer, "error"), "invalid") == 0)
        return cli_usage(remote->command, "%s", message);
    return cli_fail("%s", message);
}

int cli_remote_run(cli_remote *remote, cli_remote_show_fn *show) {
    if (cli_remote_ask(remote) < 0)
        return cli_fail("%s", remote->error.message);
    return cli_remote_show(remote, show);
}

int cli_remote_main(const cli_globals *globals, int argc, char **argv, cli_remote_syntax syntax,
                    cli_remote_show_fn *show) {
    NT_CLEANUP(cli_remote_deinit) cli_remote remote = cli_remote_make(globals, argv[0]);
    int status = cli_remote_parse(&remote, argc, argv, syntax);

    return status == CLI_DONE ? cli_remote_run(&remote, show) : status;
}

const char *cli_remote_text(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

unsigned long long cli_remote_count(const json_t *object, const char *key) {
    return (unsigned long long)json_integer_value(json_object_get(object, key));
}

int64_t cli_remote_seconds(const json_t *object, const char *key) {
    double seconds = json_number_value(json_object_get(object, key));
    return (int64_t)(NT_MIN(NT_MAX(seconds, 0), (double)INT32_MAX) * NT_SECOND);
}

cli_remote_name cli_remote_process(const json_t *process) {
    const char *place = cli_remote_text(process, "place");
    cli_remote_name name;

    snprintf(name.text, sizeof(name.text), "%.200s%s%.200s (pid %llu)",
             cli_remote_text(process, "name"), *place ? NT_PLACE_JOINT : "", place,
             cli_remote_count(process, "pid"));
    return name;
}

void cli_remote_line(nt_buf *out, const char *format, ...) {
    char text[8192];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    nt_text_printable(out, nt_span_of(text));
    nt_buf_put_u8(out, '\n');
}
