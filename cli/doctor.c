#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/remote.h"
#include "lib/base/dict.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/store/file.h"

#define SURVEY_SIZE_MAX (64 * NT_MIB)
#define STALE_FOLDERS_SHOWN 5

static void put_session(nt_buf *out, const json_t *session) {
    const char *name = cli_remote_text(session, "name");
    const char *state = cli_remote_text(session, "state");
    const char *cause = cli_remote_text(session, "cause");
    bool returns = json_object_get(session, "starts_in_seconds");
    char wait[NT_UNITS_TEXT_SIZE];
    const json_t *provider;
    size_t i;

    nt_format_duration(cli_remote_seconds(session, "starts_in_seconds"), wait);
    if (strcmp(state, "shed") == 0 && strcmp(cause, "budget") != 0)
        cli_remote_line(out, "  Session '%s' sent too much, and is off for another %s. %s", name,
                        wait, cli_remote_text(session, "advice"));
    else if (strcmp(state, "shed") == 0)
        cli_remote_line(out, "  Session '%s' is off%s%s, since %s. %s", name,
                        returns ? " for another " : "", returns ? wait : "",
                        cli_remote_text(session, "reason"), cli_remote_text(session, "advice"));
    else if (strcmp(cause, "other_tool") == 0)
        cli_remote_line(out, "  Session '%s' is off for now: %s.", name,
                        cli_remote_text(session, "reason"));
    else if (strcmp(state, "failed") == 0)
        cli_remote_line(out, "  Session '%s' has failed, and is tried again in %s: %s", name, wait,
                        cli_remote_text(session, "reason"));
    else if (strcmp(state, "starting") == 0)
        cli_remote_line(out, "  Session '%s' waits for the process to answer.", name);
    json_array_foreach (json_object_get(session, "silent_providers"), i, provider)
        cli_remote_line(out, "  In session '%s', the provider '%s' has sent nothing. %s", name,
                        json_string_value(provider) ?: "", CLI_SILENT_PROVIDER_ADVICE);
}

static void put_names(nt_buf *out, const json_t *names) {
    static const struct {
        const char *way;
        const char *text;
    } ways[] = {
        {"memory", "Its methods are named from its files and memory, with no rundown."},
        {"rundown", "Its methods are named with the help of a rundown."},
        {"files", "What it compiled before the attach is unnamed. The rest is named."},
        {"events", "Only the methods that it has compiled since the attach are named."},
    };

    for (size_t i = 0; i < NT_COUNT(ways); i++) {
        if (strcmp(cli_remote_text(names, "way"), ways[i].way) != 0)
            continue;
        cli_remote_line(out, "  %s", ways[i].text);
        if (*cli_remote_text(names, "reason"))
            cli_remote_line(out, "  That is because %s. %s", cli_remote_text(names, "reason"),
                            cli_remote_text(names, "advice"));
    }
}

/* What the daemon cannot do for any process is said once, among its problems. */
static bool is_among(const json_t *problems, const json_t *lack) {
    const json_t *problem;
    size_t i;

    json_array_foreach (problems, i, problem)
        if (json_equal(json_object_get(problem, "advice"), json_object_get(lack, "advice")))
            return true;
    return false;
}

static void put_process(nt_buf *out, const json_t *process, const json_t *problems) {
    unsigned long long lost_samples = cli_remote_count(json_object_get(process, "cpu"), "lost");
    cli_remote_name name = cli_remote_process(process);
    const json_t *errors = json_object_get(process, "stderr");
    const json_t *kills = json_object_get(process, "oom_kills");
    const json_t *session, *lack;
    size_t i;

    if (strcmp(cli_remote_text(process, "name"), "unknown") == 0)
        snprintf(name.text, sizeof(name.text), "pid %llu", cli_remote_count(process, "pid"));
    cli_remote_line(out, "%s is %s: %s", name.text,
                    json_is_true(json_object_get(process, "attached")) ? "attached"
                                                                       : "not attached",
                    cli_remote_text(process, "reason"));
    if (*cli_remote_text(process, "advice"))
        cli_remote_line(out, "  %s", cli_remote_text(process, "advice"));
    if (*cli_remote_text(process, "warning"))
        cli_remote_line(out, "  %s", cli_remote_text(process, "warning"));
    json_array_foreach (json_object_get(process, "unsupported"), i, lack)
        if (!is_among(problems, lack))
            cli_remote_line(out, "  Not everything can be recorded: %s. %s",
                            cli_remote_text(lack, "reason"), cli_remote_text(lack, "advice"));
    if (json_is_true(json_object_get(process, "attached")) && *cli_remote_text(errors, "reason"))
        cli_remote_line(out, "  If it crashes, the cause will be missing: %s. %s",
                        cli_remote_text(errors, "reason"), cli_remote_text(errors, "advice"));
    if (json_is_true(json_object_get(process, "attached")) && *cli_remote_text(kills, "reason"))
        cli_remote_line(out, "  If it is killed for lack of memory, that may stay in doubt: %s. %s",
                        cli_remote_text(kills, "reason"), cli_remote_text(kills, "advice"));
    put_names(out, json_object_get(process, "names"));
    json_array_foreach (json_object_get(process, "sessions"), i, session)
        put_session(out, session);
    if (cli_remote_count(process, "lost"))
        cli_remote_line(out, "  Its runtime has dropped at least %llu %s. Raise buffer_size.",
                        cli_remote_count(process, "lost"),
                        nt_plural(cli_remote_count(process, "lost"), "event", "events"));
    if (lost_samples)
        cli_remote_line(out,
                        "  %llu of its CPU samples did not arrive, since the inspector was starved "
                        "or replaced. The daemon's log tells of the latter.",
                        lost_samples);
}

/* Every process that is killed leaves a socket, so there can be thousands. A folder gets a line. */
static void put_stale_sockets(nt_buf *out, const json_t *paths, bool complete) {
    struct folder {
        size_t count;
        const char *last_path;
    };
    NT_CLEANUP(nt_dict_deinit) nt_dict folders = {0};
    size_t left = json_array_size(paths);
    size_t shown = 0;
    const json_t *item;
    size_t i;

    json_array_foreach (paths, i, item) {
        const char *path = json_string_value(item) ?: "";
        nt_span name = {(const uint8_t *)path, (size_t)((strrchr(path, '/') ?: path) - path)};
        struct folder *folder = nt_dict_insert(&folders, name, sizeof(*folder));

        if (!folder) {
            out->failed = true;
            return;
        }
        *folder = (struct folder){folder->count + 1, path};
    }
    for (const struct folder *folder = NULL;
         shown < STALE_FOLDERS_SHOWN && (folder = nt_dict_next(&folders, folder)); shown++) {
        if (folder->count == 1)
            cli_remote_line(out, "Stale socket of a process that has ended; it may be deleted: %s",
                            folder->last_path);
        else
            cli_remote_line(out,
                            "%s%zu stale sockets of processes that have ended are in %s. They may "
                            "be deleted; --json lists them.",
                            complete ? "" : "At least ", folder->count,
                            (const char *)nt_dict_key(folder).data);
        left -= folder->count;
    }
    if (left)
        cli_remote_line(out, "%zu more %s in other folders.", left, nt_plural(left, "is", "are"));
}

static void show(nt_buf *out, const json_t *answer) {
    bool complete = !json_is_false(json_object_get(answer, "complete"));
    const json_t *processes = json_object_get(answer, "processes");
    const json_t *item;
    size_t i;

    json_array_foreach (json_object_get(answer, "problems"), i, item) {
        cli_remote_line(out, "Problem: %s", cli_remote_text(item, "reason"));
        cli_remote_line(out, "  %s", cli_remote_text(item, "advice"));
    }
    json_array_foreach (processes, i, item)
        put_process(out, item, json_object_get(answer, "problems"));
    put_stale_sockets(out, json_object_get(answer, "stale_sockets"),
                      complete && !json_object_get(answer, "more_stale_sockets"));
    if (!complete)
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

/* Only nettraced knows how to examine a process, so it is run once, with the caller's rights. */
static json_t *diagnose_without_daemon(char *pid, bool with_config) {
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

static int mark_daemon_missing(json_t *answer, const char *message) {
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

static int run_without_daemon(cli_remote *remote, char *pid) {
    /* A bad configuration may be why there is no daemon. The first attempt then says so. */
    remote->answer = diagnose_without_daemon(pid, true);
    if (!remote->answer)
        remote->answer = diagnose_without_daemon(pid, false);
    if (mark_daemon_missing(remote->answer, remote->error.message) < 0)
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
        return run_without_daemon(&remote, pid);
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
