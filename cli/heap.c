#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/output.h"
#include "cli/private-daemon.h"
#include "cli/remote.h"
#include "lib/base/units.h"

#define COPY_SIZE (256 * NT_KIB)
#define DAEMON_POLL_MS 100

enum {
    OPTION_ESTIMATE = CLI_REMOTE_FIRST_FREE,
    OPTION_FORCE,
    OPTION_NO_DAEMON,
};

struct job {
    cli_remote remote;
    const char *path; /* It is NULL for the spool. */
    bool estimate_only, force, no_daemon;
    cli_output output;
    int signal_fd;
    private_daemon daemon;
    char control[PRIVATE_PATH_SIZE];
};

static void describe_estimate(nt_buf *out, const json_t *answer) {
    const json_t *estimate = json_object_get(answer, "estimate");
    const char *basis = cli_remote_text(estimate, "basis");
    unsigned long long collections = cli_remote_count(estimate, "collections");
    char texts[5][NT_UNITS_TEXT_SIZE];

    nt_buf_printf(out, "%s", cli_remote_process(answer).text);
    if (!*basis) {
        nt_buf_put_text(out, " has no known size to estimate a heap snapshot by");
        return;
    }
    nt_buf_printf(out,
                  " has about %s %s: expect about %s of pause, in %llu %s; about %s more memory",
                  nt_format_size(cli_remote_count(estimate, "basis_bytes"), texts[0]),
                  strcmp(basis, "heap") == 0 ? "of heap" : "resident, and a heap of unknown size",
                  nt_format_duration(cli_remote_seconds(estimate, "pause_seconds"), texts[1]),
                  collections, nt_plural(collections, "collection", "collections"),
                  nt_format_size(cli_remote_count(estimate, "memory_bytes"), texts[2]));
    if (json_is_integer(json_object_get(estimate, "room_bytes")))
        nt_buf_printf(out, ", of %s free",
                      nt_format_size(cli_remote_count(estimate, "room_bytes"), texts[3]));
    nt_buf_printf(out, "; and a file of %s",
                  nt_format_size(cli_remote_count(estimate, "file_bytes"), texts[4]));
}

static const char *refusal_of(const json_t *answer) {
    return cli_remote_text(json_object_get(answer, "estimate"), "refusal");
}

static void show_estimate(nt_buf *out, const json_t *answer) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    describe_estimate(&text, answer);
    cli_remote_line(out, "%s.", nt_buf_text(&text));
    if (*refusal_of(answer))
        cli_remote_line(out, "A snapshot would be refused, since %s.", refusal_of(answer));
}

/* Waits until `fd` can be read. Fails with -ETIMEDOUT, or with -EINTR if a signal says to stop. */
static int wait_for(const struct job *job, int fd, int milliseconds) {
    struct pollfd fds[] = {{.fd = job->signal_fd, .events = POLLIN}, {.fd = fd, .events = POLLIN}};

    while (poll(fds, NT_COUNT(fds), milliseconds) < 0 && errno == EINTR)
        continue;
    if (fds[0].revents)
        return -EINTR;
    return fds[1].revents ? 0 : -ETIMEDOUT;
}

static int fail_interrupted(const struct job *job) {
    return cli_fail(job->path ? "interrupted, so nothing is written"
                              : "interrupted; if the pause had begun, the daemon still finishes "
                                "the snapshot in its spool");
}

static int copy_stream(struct job *job, int fd) {
    NT_CLEANUP(nt_buf_deinit) nt_buf buffer = {0};
    uint8_t *room = nt_buf_reserve(&buffer, COPY_SIZE);

    if (!room)
        return cli_fail("out of memory");
    for (;;) {
        if (wait_for(job, fd, -1) == -EINTR)
            return fail_interrupted(job);

        ssize_t size = nt_file_read(fd, room, COPY_SIZE);
        if (size <= 0)
            return size ? cli_fail("cannot read the snapshot: %s", strerror((int)-size)) : CLI_DONE;

        int r = nt_file_write(job->output.fd, room, (size_t)size);
        if (r < 0)
            return cli_fail("cannot write %s: %s", job->path, strerror(-r));
    }
}

/* Takes the empty line that brings the stream's socket. Returns -1 if the answer comes instead. */
static int receive_stream(int connection) {
    union {
        struct cmsghdr header;
        uint8_t bytes[CMSG_SPACE(sizeof(int))];
    } control = {.bytes = {0}};
    char first = 0;
    struct msghdr message = {.msg_iov = &(struct iovec){&first, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    int fd = -1;

    if (recv(connection, &first, 1, MSG_PEEK) == 1 && first == '\n' &&
        recvmsg(connection, &message, MSG_CMSG_CLOEXEC) == 1 &&
        control.header.cmsg_type == SCM_RIGHTS)
        memcpy(&fd, control.bytes + CMSG_LEN(0), sizeof(fd));
    return fd;
}

/* Asks for the snapshot itself. Hanging up on the daemon tells it to give that up. */
static int fetch(struct job *job) {
    cli_remote *remote = &job->remote;
    NT_CLEANUP(nt_file_close) int connection = cli_remote_send(remote);

    if (connection < 0)
        return cli_fail("%s", remote->error.message);
    if (wait_for(job, connection, -1) == -EINTR)
        return fail_interrupted(job);

    NT_CLEANUP(nt_file_close) int stream = receive_stream(connection);
    int status = stream < 0 ? CLI_DONE : copy_stream(job, stream);
    if (status != CLI_DONE)
        return status;
    if (wait_for(job, connection, -1) == -EINTR)
        return fail_interrupted(job);
    if (cli_remote_receive(remote, connection) < 0)
        return cli_fail("%s", remote->error.message);
    return CLI_DONE;
}

static int show_outcome(struct job *job) {
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};
    json_t *answer = job->remote.answer;
    const json_t *complete = json_object_get(answer, "complete");
    const char *message = cli_remote_text(answer, "message");
    char texts[2][NT_UNITS_TEXT_SIZE];

    if (complete && job->path) {
        if (cli_output_commit(&job->output) != CLI_DONE)
            return CLI_FAILED;
        json_object_set_new(answer, "file", json_string(job->path));
    }
    if (job->remote.json)
        cli_remote_put_json(&out, answer);
    else if (complete && !job->path)
        cli_remote_line(&out, "%s", cli_remote_text(answer, "file"));

    int status = cli_print(&out, CLI_DONE);
    if (strcmp(cli_remote_text(answer, "error"), "no_room") == 0)
        return cli_fail("refused, since %s; --force takes it anyway", message);
    if (!complete)
        return cli_fail("no snapshot: %s", message);
    if (!json_is_true(complete))
        return cli_fail("the snapshot is incomplete, with %llu objects: %s",
                        cli_remote_count(answer, "objects"), message);
    cli_warn("wrote %llu objects in %s%s%s; walking them paused it for %s",
             cli_remote_count(answer, "objects"),
             nt_format_size(cli_remote_count(answer, "bytes"), texts[0]), job->path ? " to " : "",
             job->path ?: "",
             nt_format_duration(cli_remote_seconds(answer, "walk_seconds"), texts[1]));
    return status;
}

/* This daemon records nothing unasked, and a snapshot needs no names of methods. */
static int start_own_daemon(struct job *job) {
    unsigned long long pid = cli_remote_count(job->remote.request, "pid");
    private_daemon *daemon = &job->daemon;
    char only[sizeof("--pid=18446744073709551615")];
    char *flags[] = {(char *)"--no-auto-attach", (char *)"--set=discovery.rundown=never",
                     (char *)"--control", job->control, only};
    nt_error error;

    if (private_daemon_init(daemon, &error) < 0)
        return cli_fail("%s", error.message);
    snprintf(job->control, sizeof(job->control), "%s/control", daemon->folder);
    snprintf(only, sizeof(only), "--pid=%llu", pid);
    if (private_daemon_start(daemon, &(conf_list){.items = flags, .count = NT_COUNT(flags) - !pid},
                             &error) < 0)
        return cli_fail("%s", error.message);
    while (private_daemon_poll(daemon) && !daemon->ready)
        if (wait_for(job, daemon->notify_fd, DAEMON_POLL_MS) == -EINTR)
            return fail_interrupted(job);
    if (!daemon->ready) {
        private_daemon_show_log(daemon, true);
        return CLI_FAILED;
    }
    /* Nobody reads its reports from here on, and it must not wait for room to send them. */
    nt_file_close(&daemon->notify_fd);
    job->remote.socket = job->control;
    return CLI_DONE;
}

static void remove_own_daemon(private_daemon *daemon) {
    NT_CLEANUP(nt_strings_deinit) nt_paths traces = {0};

    if (!*daemon->folder)
        return;
    private_daemon_deinit(daemon);
    if (access(daemon->traces, F_OK) == 0)
        nt_paths_add(&traces, daemon->traces, NULL);
    for (size_t i = 0; i < traces.count; i++)
        unlink(traces.items[i]);
    private_daemon_remove(daemon);
}

/* Works like cli_remote_ask(), but a daemon that is silent cannot keep Ctrl-C from working. */
static int ask(struct job *job) {
    NT_CLEANUP(nt_file_close) int connection = cli_remote_send(&job->remote);

    if (connection < 0)
        return connection;

    int r = wait_for(job, connection, CLI_REMOTE_TIMEOUT_SECONDS * 1000);
    if (r < 0)
        return nt_fail(&job->remote.error, r,
                       r == -EINTR ? "interrupted" : "the daemon does not answer");
    return cli_remote_receive(&job->remote, connection);
}

/* Leaves the answer in the remote, and the daemon that gave it running. */
static int ask_for_estimate(struct job *job) {
    cli_remote *remote = &job->remote;
    int r = job->no_daemon ? -ECONNREFUSED : ask(job);

    if (r == -ECONNREFUSED && !remote->socket) {
        if (!job->path && !job->estimate_only)
            return cli_usage("heap", "without a daemon there is no spool; name a file with -o");

        int status = start_own_daemon(job);
        if (status != CLI_DONE)
            return status;
        r = ask(job);
    }
    return r < 0 ? cli_fail("%s", remote->error.message) : CLI_DONE;
}

static int take_snapshot(struct job *job) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    cli_remote *remote = &job->remote;

    cli_remote_set(remote, "stream", json_boolean(job->path));
    cli_remote_set(remote, "estimate", json_true());

    int status = ask_for_estimate(job);
    if (status != CLI_DONE)
        return status;
    if (job->estimate_only || !json_is_true(json_object_get(remote->answer, "ok")))
        return cli_remote_show(remote, show_estimate);
    describe_estimate(&text, remote->answer);
    cli_warn("%s", nt_buf_text(&text));
    if (job->force && *refusal_of(remote->answer))
        cli_warn("going on although %s", refusal_of(remote->answer));
    if (wait_for(job, -1, 0) == -EINTR)
        return fail_interrupted(job);

    /* The name could stand for another process by now. The daemon judges the room again. */
    json_object_del(remote->request, "name");
    cli_remote_set(remote, "pid", json_incref(json_object_get(remote->answer, "pid")));
    cli_remote_set(remote, "estimate", json_false());
    cli_remote_set(remote, "force", json_boolean(job->force));
    status = fetch(job);
    return status == CLI_DONE ? show_outcome(job) : status;
}

static int take_option(cli_remote *remote, int option) {
    struct job *job = NT_CONTAINER_OF(remote, struct job, remote);

    if (option == 'o')
        job->path = optarg;
    job->estimate_only |= option == OPTION_ESTIMATE;
    job->force |= option == OPTION_FORCE;
    job->no_daemon |= option == OPTION_NO_DAEMON;
    return CLI_DONE;
}

static int prepare(struct job *job, int argc, char **argv) {
    static const struct option options[] = {
        CLI_REMOTE_OPTIONS,
        {"output", required_argument, NULL, 'o'},
        {"estimate", no_argument, NULL, OPTION_ESTIMATE},
        {"force", no_argument, NULL, OPTION_FORCE},
        {"no-daemon", no_argument, NULL, OPTION_NO_DAEMON},
        {0},
    };
    const cli_remote_syntax syntax = {options, take_option, CLI_REMOTE_ONE_PROCESS};
    int status = cli_remote_parse(&job->remote, argc, argv, syntax);

    if (status != CLI_DONE)
        return status;
    if (job->no_daemon && job->remote.socket)
        return cli_usage("heap", "--no-daemon does not go with --control");
    if (job->path && !*job->path)
        return cli_usage("heap", "-o takes the name of a file");
    if (job->path && strcmp(job->path, "-") == 0 && job->remote.json && !job->estimate_only)
        return cli_usage("heap", "--json and -o - would both write to standard output");
    if (job->path && !job->estimate_only &&
        (status = cli_output_open(&job->output, job->path, NULL, true)) != CLI_DONE)
        return status;

    /* Dying of a signal would leave the unfinished file behind. */
    job->signal_fd = cli_catch_stop_signals();
    signal(SIGPIPE, SIG_IGN);
    return CLI_DONE;
}

static int run(const cli_globals *globals, int argc, char **argv) {
    struct job job = {.remote = cli_remote_make(globals, argv[0]), .signal_fd = -1};
    int status = prepare(&job, argc, argv);

    if (status == CLI_DONE)
        status = take_snapshot(&job);
    remove_own_daemon(&job.daemon);
    cli_output_deinit(&job.output);
    cli_remote_deinit(&job.remote);
    nt_file_close(&job.signal_fd);
    return status;
}

const cli_command cli_heap = {
    .name = "heap",
    .summary = "Take a snapshot of a process's managed heap",
    .help =
        "Usage: nettrace heap PID|NAME [OPTION...]\n"
        "List every live object's type, size and references, but not its contents, in a file\n"
        "for 'nettrace report heap' or 'dotnet-gcdump convert'. The process stands still\n"
        "meanwhile. This first says what to expect, and refuses if there is no room. The file\n"
        "goes into the daemon's folder, and its path is printed. If it is incomplete, the exit\n"
        "status is 1.\n\n"
        "  -o, --output FILE  write this file instead; that works without a daemon too\n"
        "  --estimate         only say what to expect\n"
        "  --force            go on without room, which may get the process killed\n"
        "  --no-daemon        do without the daemon, even if one is running\n"
        "  --json             print one JSON object\n\n"
        "Examples:\n"
        "  nettrace heap Checkout --estimate\n"
        "  nettrace heap 4711 -o before.nettrace\n",
    .run = run,
};
