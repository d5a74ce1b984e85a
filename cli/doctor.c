#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/remote.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/store/file.h"

#define SURVEY_SIZE_MAX (64 * NT_MIB)

static void put_session(nt_buf *out, const json_t *session) {
    const char *name = cli_remote_text(session, "name");
    const char *state = cli_remote_text(session, "state");
    char wait[NT_UNITS_TEXT_SIZE];

    nt_format_duration(cli_remote_seconds(session, "starts_in_seconds"), wait);
    if (strcmp(state, "shed") == 0)
        cli_remote_line(out,
                        "  Session '%s' sent too much, and is off for another %s. To allow more, "
                        "raise %s.",
                        name, wait, strstr(name, "exceptions") ? "exception_rate" : "rate");
    else if (strcmp(state, "failed") == 0)
        cli_remote_line(out, "  Session '%s' has failed, and is tried again in %s: %s", name, wait,
                        cli_remote_text(session, "reason"));
    else if (strcmp(state, "starting") == 0)
        cli_remote_line(out, "  Session '%s' waits for the process to answer.", name);
}

static void put_process(nt_buf *out, const json_t *process) {
    const char *name = cli_remote_text(process, "name");
    bool named = strcmp(name, "unknown") != 0;
    const json_t *session;
    size_t i;

    cli_remote_line(out, "%s%spid %llu%s is %s: %s", named ? name : "", named ? " (" : "",
                    cli_remote_count(process, "pid"), named ? ")" : "",
                    json_is_true(json_object_get(process, "attached")) ? "attached"
                                                                       : "not attached",
                    cli_remote_text(process, "reason"));
    if (*cli_remote_text(process, "advice"))
        cli_remote_line(out, "  %s", cli_remote_text(process, "advice"));
    if (*cli_remote_text(process, "warning"))
        cli_remote_line(out, "  %s", cli_remote_text(process, "warning"));
    json_array_foreach (json_object_get(process, "sessions"), i, session)
        put_session(out, session);
    if (cli_remote_count(process, "lost"))
        cli_remote_line(out, "  Its runtime has dropped at least %llu %s. Raise buffer_size.",
                        cli_remote_count(process, "lost"),
                        nt_plural(cli_remote_count(process, "lost"), "event", "events"));
}

static void show(nt_buf *out, const json_t *answer) {
    const json_t *processes = json_object_get(answer, "processes");
    const json_t *item;
    size_t i;

    json_array_foreach (json_object_get(answer, "problems"), i, item) {
        cli_remote_line(out, "Problem: %s", cli_remote_text(item, "reason"));
        cli_remote_line(out, "  %s", cli_remote_text(item, "advice"));
    }
    json_array_foreach (processes, i, item)
        put_process(out, item);
    json_array_foreach (json_object_get(answer, "stale_sockets"), i, item)
        cli_remote_line(out, "Stale socket of a process that has ended; it may be deleted: %s",
                        json_string_value(item));
    if (json_is_false(json_object_get(answer, "complete")))
        cli_remote_line(out, "The search for processes was cut short, so some may be missing.");
    else if (!json_array_size(processes))
        cli_remote_line(out, "No .NET process was found. To ask about one: nettrace doctor PID");
}

static pid_t spawn_with_output(char *const *arguments, int fd) {
    posix_spawn_file_actions_t actions;
    pid_t pid = -1;

    if (posix_spawn_file_actions_init(&actions) != 0)
        return -1;
    if (posix_spawn_file_actions_adddup2(&actions, fd, STDOUT_FILENO) != 0 ||
        posix_spawnp(&pid, arguments[0], &actions, NULL, arguments, environ) != 0)
        pid = -1;
    posix_spawn_file_actions_destroy(&actions);
    return pid;
}

/* The daemon's program knows how to examine a process, and does so here with our own rights. */
static json_t *survey_alone(char *pid, bool with_config) {
    NT_CLEANUP(nt_buf_deinit) nt_buf output = {0};
    char *arguments[6] = {cli_sibling("nettraced"), (char *)"--survey"};
    size_t count = 2;
    int fds[2];

    if (!with_config)
        arguments[count++] = (char *)"--config=/dev/null";
    if (pid) {
        arguments[count++] = (char *)"--pid";
        arguments[count] = pid;
    }
    if (arguments[0] && pipe2(fds, O_CLOEXEC) == 0) {
        pid_t child = spawn_with_output(arguments, fds[1]);

        close(fds[1]);
        nt_file_read_all(fds[0], SURVEY_SIZE_MAX, &output);
        close(fds[0]);
        if (child > 0)
            waitpid(child, NULL, 0);
    }
    free(arguments[0]);
    return json_loads(nt_buf_text(&output), 0, NULL);
}

static int blame_the_daemon(json_t *answer, const char *message) {
    json_t *process;
    size_t i;
    int r = json_object_update_new(answer, json_pack("{s:b, s:s, s:s, s:[]}", "ok", false, "error",
                                                     "no_daemon", "message", message, "problems"));

    json_array_foreach (json_object_get(answer, "processes"), i, process)
        if (strcmp(cli_remote_text(process, "cause"), "not_found_yet") == 0)
            r |= json_object_update_new(
                process, json_pack("{s:s, s:s, s:s}", "cause", "no_daemon", "reason",
                                   "its socket is there, but no daemon is running", "advice",
                                   "Start one with 'systemctl start nettraced', or record just "
                                   "this process with 'nettrace record -p PID -o FILE'."));
    return r;
}

static int run_alone(cli_remote *remote, char *pid) {
    /* A bad configuration may be why there is no daemon. The first attempt then says so. */
    remote->answer = survey_alone(pid, true);
    if (!remote->answer)
        remote->answer = survey_alone(pid, false);
    if (blame_the_daemon(remote->answer, remote->error.message) < 0)
        return cli_fail("%s", remote->error.message);
    return cli_remote_show(remote, show);
}

static int run(const cli_globals *globals, int argc, char **argv) {
    NT_CLEANUP(cli_remote_deinit) cli_remote remote = cli_remote_make(globals, argv[0]);
    const cli_remote_syntax syntax = {.argument = CLI_REMOTE_OPTIONAL_PROCESS};

    if (cli_remote_parse(&remote, argc, argv, syntax) != CLI_DONE)
        return CLI_USAGE;

    char *pid = argv[optind];
    if (pid && !json_object_get(remote.request, "pid"))
        return cli_usage(argv[0], "'%s' is not a process id; 'nettrace ps' lists them", pid);

    int r = cli_remote_ask(&remote);
    if (r == -ECONNREFUSED)
        return run_alone(&remote, pid);
    return r < 0 ? cli_fail("%s", remote.error.message) : cli_remote_show(&remote, show);
}

const cli_command cli_doctor = {
    .name = "doctor",
    .summary = "Say why a process is not recorded, and what to do",
    .help = "Usage: nettrace doctor [PID] [--json]\n"
            "Say of one process, or of every .NET process, whether it is recorded, and if not,\n"
            "why and what to do. It also reports what is wrong with the daemon. If none is\n"
            "running, it examines the processes with your own rights, and exits with 1.\n\n"
            "  --json  print one JSON object\n\n"
            "Example:\n"
            "  nettrace doctor $(systemctl show -p MainPID --value checkout.service)\n",
    .run = run,
};
