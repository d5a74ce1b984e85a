#include "cli/remote.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#define NAME_WIDTH_MAX 40

/* Sessions that simply run are the rule, so only the others are named. */
static void put_state(nt_buf *out, const json_t *process) {
    char time[NT_UNITS_TEXT_SIZE];
    const json_t *session;
    size_t i;

    if (!json_is_true(json_object_get(process, "attached"))) {
        nt_buf_printf(out, "not recorded: %s", cli_remote_text(process, "reason"));
        return;
    }
    nt_buf_put_text(out, "recording");
    json_array_foreach (json_object_get(process, "sessions"), i, session) {
        const char *name = cli_remote_text(session, "name");
        const char *state = cli_remote_text(session, "state");

        if (strcmp(state, "running") != 0)
            nt_buf_printf(out, "; %s: %s", name, state);
        else if (json_object_get(session, "ends_in_seconds"))
            nt_buf_printf(out, "; %s: %s left", name,
                          nt_format_duration(cli_remote_seconds(session, "ends_in_seconds"), time));
    }
}

static const char *or_dash(const char *text) {
    return *text ? text : "-";
}

static void put_row(nt_buf *out, const json_t *process, int name_width, int user_width) {
    NT_CLEANUP(nt_buf_deinit) nt_buf state = {0};
    char rate[NT_UNITS_TEXT_SIZE];

    put_state(&state, process);
    cli_remote_line(out, "%7llu  %-*s  %-*s  %-8s %8llu %10s %8llu  %s",
                    cli_remote_count(process, "pid"), name_width, cli_remote_text(process, "name"),
                    user_width, or_dash(cli_remote_text(process, "user")),
                    or_dash(cli_remote_text(process, "runtime")),
                    cli_remote_count(process, "events_per_second"),
                    nt_format_size(cli_remote_count(process, "bytes_per_second"), rate),
                    cli_remote_count(process, "lost"), nt_buf_text(&state));
}

static int width_of(const json_t *processes, const char *key) {
    size_t width = strlen(key);
    const json_t *process;
    size_t i;

    json_array_foreach (processes, i, process)
        width = NT_MAX(width, strlen(cli_remote_text(process, key)));
    return (int)NT_MIN(width, NAME_WIDTH_MAX);
}

static void show(nt_buf *out, const json_t *answer) {
    const json_t *processes = json_object_get(answer, "processes");
    int name_width = width_of(processes, "name");
    int user_width = width_of(processes, "user");
    const json_t *process;
    size_t i;

    cli_remote_line(out, "%7s  %-*s  %-*s  %-8s %8s %10s %8s  %s", "PID", name_width, "NAME",
                    user_width, "USER", ".NET", "EVENTS/S", "BYTES/S", "LOST", "STATE");
    json_array_foreach (processes, i, process)
        put_row(out, process, name_width, user_width);
    if (json_is_false(json_object_get(answer, "complete")))
        cli_warn("the search for processes without a socket was cut short");
    if (!json_array_size(processes))
        cli_warn("the daemon sees no .NET process; 'nettrace doctor PID' says why one is missing");
}

static int run(const cli_globals *globals, int argc, char **argv) {
    return cli_remote_main(globals, argc, argv, (cli_remote_syntax){0}, show);
}

const cli_command cli_ps = {
    .name = "ps",
    .summary = "List .NET processes, recorded or not",
    .help = "Usage: nettrace ps [--json]\n"
            "List every .NET process that the daemon can see, with what it sends, how many of its\n"
            "events the runtime has dropped, and why it is not recorded if it is not.\n\n"
            "  --json  print one JSON object, with each process's sessions\n\n"
            "Example:\n"
            "  nettrace ps --json | jq '.processes[] | select(.attached | not)'\n",
    .run = run,
};
