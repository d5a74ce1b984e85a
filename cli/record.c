#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/launch.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "conf/providers.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/merge/event-counts.h"
#include "lib/store/input.h"
#include "os/now.h"

#define POLL_MS 100

/* How long a process that was asked for by pid or name gets to appear and answer. */
#define FIND_TIMEOUT (5 * NT_SECOND)

/* These options are passed on to the daemon unchanged. */
enum {
    OPTION_PROFILE = 0x100,
    OPTION_PROVIDERS,
    OPTION_BUFFER_SIZE,
    OPTION_SOCKET_DIR,
    OPTION_FORCE,
    OPTION_OLD_RUNTIMES,
};

struct request {
    const char *output;
    const char *pid, *name;
    bool all;
    char **command;
    int64_t duration;         /* zero for none */
    conf_list flags;          /* for the daemon */
    conf_providers providers; /* those of --providers */
    bool out_of_memory;
};

struct recording {
    const struct request *request;
    private_daemon daemon;
    launch child;
    int signal_fd;
    bool interrupted;
};

static void add_flag(struct request *request, const char *flag, const char *value) {
    nt_buf text = {0};

    nt_buf_printf(&text, "--%s%s%s", flag, value ? "=" : "", value ? value : "");
    request->out_of_memory |= nt_strings_take(&request->flags, &text) < 0;
}

static void add_scope(struct request *request, const private_daemon *daemon) {
    /* A process that the user names is recorded even if its runtime is old. */
    if (!request->all)
        add_flag(request, "old-runtimes", NULL);
    if (request->pid)
        add_flag(request, "pid", request->pid);
    if (request->name) {
        add_flag(request, "set=target wanted.name", request->name);
        add_flag(request, "set=target others.user", "*");
        add_flag(request, "set=target others.record", "no");
    }
    if (request->command) {
        add_flag(request, "socket-dir", daemon->empty_folder);
        add_flag(request, "diagnostic-port", daemon->port);
    }
}

static void take_signal(struct recording *recording) {
    struct signalfd_siginfo info;

    if (read(recording->signal_fd, &info, sizeof(info)) != sizeof(info))
        return;
    /* With a command, the recording ends when that does. Ctrl-C has already reached it. */
    if (recording->child.command <= 0)
        recording->interrupted = true;
    else if (info.ssi_code != SI_KERNEL && !recording->child.ended)
        kill(recording->child.command, (int)info.ssi_signo);
}

static void wait_a_little(struct recording *recording) {
    struct pollfd fds[] = {
        {.fd = recording->signal_fd, .events = POLLIN},
        {.fd = recording->child.status_fd, .events = POLLIN},
        {.fd = recording->daemon.notify_fd, .events = POLLIN},
    };

    if (poll(fds, NT_COUNT(fds), POLL_MS) <= 0)
        return;
    if (fds[0].revents)
        take_signal(recording);
    if (fds[1].revents)
        launch_wait(&recording->child);
}

static bool is_over(const struct recording *recording, int64_t elapsed) {
    const struct request *request = recording->request;
    const private_daemon *daemon = &recording->daemon;

    if (recording->interrupted || (request->duration && elapsed >= request->duration))
        return true;
    if (request->command)
        return recording->child.ended;
    return !request->all && !daemon->attached && (daemon->attached_ever || elapsed > FIND_TIMEOUT);
}

static void watch(struct recording *recording) {
    int64_t began = now();

    while (private_daemon_poll(&recording->daemon) && !is_over(recording, now() - began)) {
        long seconds = (long)((now() - began) / NT_SECOND);

        /* A command has the terminal to itself. */
        if (!recording->request->command)
            cli_progress_show("%ld:%02ld  %s. Ctrl-C stops.", seconds / 60, seconds % 60,
                              recording->daemon.status);
        wait_a_little(recording);
    }
    cli_progress_erase();
}

static int explain_no_trace(struct recording *recording) {
    const struct request *request = recording->request;

    private_daemon_show_log(&recording->daemon, !request->name || recording->daemon.exit_status);
    if (recording->daemon.exit_status)
        return recording->daemon.exit_status;
    if (request->pid)
        return cli_fail("nothing was recorded of pid %s; 'nettrace doctor %s' tells why",
                        request->pid, request->pid);
    if (request->name)
        return cli_fail("no .NET process named '%s' was found", request->name);
    return cli_fail(request->all ? "no .NET process was found"
                                 : "the command started no .NET process with diagnostics enabled");
}

/* A runtime accepts any provider's name, so silence is the only sign of a misspelling. */
static void warn_of_silent_providers(const conf_providers *providers, const nt_paths *paths) {
    NT_CLEANUP(nt_event_counts_deinit) nt_event_counts counts;
    int r = 0;

    nt_event_counts_init(&counts);
    for (size_t i = 0; r >= 0 && providers->count && i < paths->count; i++) {
        NT_CLEANUP(nt_input_deinit) nt_input input;
        nt_parser *parser = nt_event_counts_begin(&counts);
        nt_error error;

        nt_input_init(&input, paths->items[i]);
        r = parser ? nt_input_open(&input, false, &error) : -ENOMEM;
        if (r >= 0)
            r = nt_input_parse(&input, parser, (nt_progress){0}, &error);
        nt_event_counts_end(&counts);
    }
    for (size_t i = 0; r >= 0 && i < providers->count; i++) {
        const char *name = providers->items[i].name;
        bool heard = false;

        for (const uint64_t *count = NULL; (count = nt_dict_next(&counts.providers, count));)
            heard |= *count && nt_text_is_caseless(nt_dict_key(count), name);
        if (!heard)
            cli_warn("the provider '%s' has sent nothing. %s", name, CLI_SILENT_PROVIDER_ADVICE);
    }
}

/* Merging also puts late events in their true places, and joins files across a clock step. */
static int write_output(struct recording *recording, const cli_globals *globals) {
    NT_CLEANUP(nt_strings_deinit) nt_paths paths = {0};
    private_daemon *daemon = &recording->daemon;
    char *argv[] = {(char *)"merge", daemon->traces, (char *)"-o",
                    (char *)recording->request->output, NULL};

    if (access(daemon->traces, F_OK) < 0 || nt_paths_add(&paths, daemon->traces, NULL) < 0)
        return explain_no_trace(recording);
    private_daemon_show_log(daemon, daemon->exit_status != 0);
    optind = 0;
    if (cli_merge.run(globals, (int)NT_COUNT(argv) - 1, argv) != CLI_DONE)
        return cli_fail("what was recorded is still in %s", daemon->traces);
    warn_of_silent_providers(&recording->request->providers, &paths);
    for (size_t i = 0; i < paths.count; i++)
        unlink(paths.items[i]);
    rmdir(daemon->traces);
    if (strcmp(recording->request->output, "-") != 0)
        cli_warn("wrote %s", recording->request->output);
    return daemon->exit_status ? CLI_FAILED : CLI_DONE;
}

static int begin(struct recording *recording, struct request *request, nt_error *error) {
    private_daemon *daemon = &recording->daemon;

    recording->signal_fd = cli_catch_stop_signals();

    int r = private_daemon_init(daemon, error);
    if (r < 0)
        return r;
    add_scope(request, daemon);
    r = request->out_of_memory ? nt_fail_memory(error)
                               : private_daemon_start(daemon, &request->flags, error);
    while (r == 0 && private_daemon_poll(daemon) && !daemon->ready && !recording->interrupted)
        wait_a_little(recording);
    if (r == 0 && daemon->ready && request->command && !recording->interrupted)
        r = launch_start(&recording->child, daemon, request->command,
                         strcmp(request->output, "-") == 0, error);
    return r;
}

static int record(struct request *request, const cli_globals *globals) {
    struct recording recording = {.request = request,
                                  .child = {.status_fd = -1, .recording_fd = -1}};
    launch *child = &recording.child;
    nt_error error;
    int r = begin(&recording, request, &error);

    if (r == 0 && recording.daemon.ready)
        watch(&recording);
    private_daemon_stop(&recording.daemon);

    bool port_needed = child->command > 0 && (!child->ended || child->survivors);
    if (port_needed)
        launch_release_port(child);

    int status = r < 0 ? cli_fail("%s", error.message) : write_output(&recording, globals);
    if (port_needed)
        rmdir(recording.daemon.traces);
    else
        private_daemon_remove(&recording.daemon);
    while (child->command > 0 && !child->ended)
        wait_a_little(&recording);
    private_daemon_deinit(&recording.daemon);
    nt_file_close(&recording.signal_fd);
    return child->command > 0 && child->status ? child->status : status;
}

static const struct option options[] = {
    {"output", required_argument, NULL, 'o'},
    {"pid", required_argument, NULL, 'p'},
    {"name", required_argument, NULL, 'n'},
    {"all", no_argument, NULL, 'a'},
    {"duration", required_argument, NULL, 'd'},
    {"profile", required_argument, NULL, OPTION_PROFILE},
    {"providers", required_argument, NULL, OPTION_PROVIDERS},
    {"buffer-size", required_argument, NULL, OPTION_BUFFER_SIZE},
    {"socket-dir", required_argument, NULL, OPTION_SOCKET_DIR},
    {"force", no_argument, NULL, OPTION_FORCE},
    {"old-runtimes", no_argument, NULL, OPTION_OLD_RUNTIMES},
    {0},
};

static const char *option_name(int option) {
    const struct option *row = options;

    while (row->val != option)
        row++;
    return row->name;
}

static int take_option(struct request *request, int option) {
    nt_error error;
    uint64_t pid;

    if (option == 'o') {
        request->output = optarg;
    } else if (option == 'p') {
        request->pid = optarg;
        if (!nt_text_to_number(nt_span_of(optarg), &pid) || !pid || pid > INT_MAX)
            return cli_usage("record", "'%s' is not a process id; -n takes a name", optarg);
        if (kill((pid_t)pid, 0) < 0 && errno == ESRCH)
            return cli_fail("there is no process with pid %s", optarg);
    } else if (option == 'n') {
        request->name = optarg;
    } else if (option == 'a') {
        request->all = true;
    } else if (option == 'd') {
        if (nt_parse_duration(optarg, &request->duration, &error) < 0)
            return cli_usage("record", "--duration: %s", error.message);
        if (!request->duration)
            return cli_usage("record", "--duration must be more than zero");
    } else if (option >= OPTION_PROFILE) {
        add_flag(request, option_name(option), optarg);
        /* If these do not parse, the daemon will say why. */
        if (option == OPTION_PROVIDERS)
            conf_providers_parse(&request->providers, optarg, NULL);
    } else {
        return CLI_USAGE;
    }
    return CLI_DONE;
}

/*
 * A file that cannot be written is better found out before the recording than after. Links, pipes
 * and devices are left alone: opening one would empty its target, or end its reader.
 */
static int try_output(const char *path) {
    NT_CLEANUP(cli_output_deinit) cli_output trial = {0};
    struct stat status;

    if (strcmp(path, "-") != 0 && lstat(path, &status) == 0 && !S_ISREG(status.st_mode) &&
        !S_ISDIR(status.st_mode))
        return CLI_DONE;
    return cli_output_open(&trial, path, NULL, true);
}

static int parse(struct request *request, int argc, char **argv) {
    int status = CLI_DONE;

    for (int option; !status && (option = cli_option(argc, argv, "+o:p:n:", options)) != -1;)
        status = take_option(request, option);
    if (status)
        return status;
    request->command = optind < argc ? argv + optind : NULL;
    if (!!request->pid + !!request->name + request->all + !!request->command != 1)
        return cli_usage("record",
                         "say what to record: one of -p PID, -n NAME, --all and -- COMMAND");
    if (!request->output || !*request->output)
        return cli_usage("record", "name the file to write with -o FILE%s",
                         request->command ? ", ahead of the command" : "");

    return try_output(request->output);
}

static int run(const cli_globals *globals, int argc, char **argv) {
    struct request request = {0};
    int status = parse(&request, argc, argv);

    if (status == CLI_DONE)
        status = record(&request, globals);
    nt_strings_deinit(&request.flags);
    conf_providers_deinit(&request.providers);
    return status;
}

const cli_command cli_record = {
    .name = "record",
    .summary = "Record one trace, with no daemon running",
    .help =
        "Usage: nettrace record [OPTION...] -o FILE -p PID | -n NAME | --all | -- COMMAND...\n"
        "Record until the processes end, the duration has passed, or Ctrl-C. A COMMAND and its\n"
        ".NET children are recorded from their first instruction, and its exit status is ours.\n\n"
        "  -o, --output FILE    the file to write\n"
        "  -p, --pid PID        this process\n"
        "  -n, --name NAME      the processes with this name, which may be a shell pattern\n"
        "  --all                every .NET process, also those that start later\n"
        "  --duration TIME      stop after this long, such as 30s\n"
        "  --profile NAME,...   what to record (requests, CPU, GC, locks, pool, exceptions)\n"
        "  --providers SPEC     the same, in dotnet-trace's syntax\n"
        "  --force              allow keywords that force a garbage collection\n"
        "  --buffer-size SIZE   what a session may buffer in the application (64M)\n"
        "  --socket-dir DIR     look for processes only in DIR\n"
        "  --old-runtimes       with --all, also record .NET Core 3.1 and .NET 5\n\n"
        "Examples:\n"
        "  nettrace record -n Checkout --profile default,sampling --duration 30s -o slow.nettrace\n"
        "  nettrace record -o startup.nettrace --profile jit -- dotnet Shop.dll\n",
    .run = run,
};
