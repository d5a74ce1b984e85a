#include "cli/remote.h"
#include "lib/base/units.h"

static void put_recording(nt_buf *out, const json_t *status) {
    const json_t *processes = json_object_get(status, "processes");
    const json_t *sessions = json_object_get(status, "sessions");
    const json_t *lost = json_object_get(status, "lost");
    char text[NT_UNITS_TEXT_SIZE];

    cli_remote_line(out, "Processes  %llu recorded, of %llu found",
                    cli_remote_count(processes, "attached"), cli_remote_count(processes, "found"));
    cli_remote_line(out, "Sessions   %llu running, %llu waiting, %llu shed, %llu failed",
                    cli_remote_count(sessions, "running"),
                    cli_remote_count(sessions, "waiting") + cli_remote_count(sessions, "starting"),
                    cli_remote_count(sessions, "shed"), cli_remote_count(sessions, "failed"));
    cli_remote_line(
        out, "Written    %llu %s, %s; files finished: %llu", cli_remote_count(status, "events"),
        nt_plural(cli_remote_count(status, "events"), "event", "events"),
        nt_format_size(cli_remote_count(status, "bytes"), text), cli_remote_count(status, "files"));
    cli_remote_line(out, "Lost       at least %llu in runtimes, %llu discarded by the daemon",
                    cli_remote_count(lost, "runtime"), cli_remote_count(lost, "discarded"));
    cli_remote_line(out, "Lag        %s",
                    nt_format_duration(cli_remote_seconds(status, "lag_seconds"), text));
}

static void put_cpu(nt_buf *out, const json_t *cpu) {
    const char *reason = cli_remote_text(cpu, "reason");

    if (json_is_false(json_object_get(cpu, "available")))
        cli_remote_line(out, "CPU        not sampled: %s", reason);
    else if (cpu)
        cli_remote_line(out, "CPU        processes sampled: %llu; samples: %llu, and %llu lost%s%s",
                        cli_remote_count(cpu, "processes"), cli_remote_count(cpu, "samples"),
                        cli_remote_count(cpu, "lost"), *reason ? "; " : "", reason);
}

static void put_spool(nt_buf *out, const json_t *spool) {
    char sizes[3][NT_UNITS_TEXT_SIZE];

    cli_remote_line(out, "Folder     %s", cli_remote_text(spool, "directory"));
    cli_remote_line(out, "Kept       files: %llu, of %s, with %s pinned; %s free",
                    cli_remote_count(spool, "files"),
                    nt_format_size(cli_remote_count(spool, "bytes"), sizes[0]),
                    nt_format_size(cli_remote_count(spool, "pinned_bytes"), sizes[1]),
                    nt_format_size(cli_remote_count(spool, "free_bytes"), sizes[2]));
    if (*cli_remote_text(spool, "oldest"))
        cli_remote_line(out, "Oldest     %.19sZ", cli_remote_text(spool, "oldest"));
    if (cli_remote_count(spool, "deleted"))
        cli_remote_line(out, "Deleted    files: %llu, of them unshipped: %llu",
                        cli_remote_count(spool, "deleted"),
                        cli_remote_count(spool, "deleted_unshipped"));
    if (*cli_remote_text(spool, "open_file"))
        cli_remote_line(out, "Writing    %s", cli_remote_text(spool, "open_file"));
    if (*cli_remote_text(spool, "error"))
        cli_remote_line(out, "FAILING    %s", cli_remote_text(spool, "error"));
}

static void put_destination(nt_buf *out, const json_t *to) {
    char size[NT_UNITS_TEXT_SIZE];
    char age[NT_UNITS_TEXT_SIZE];

    cli_remote_line(
        out, "Shipping   to %s: %llu sent, %llu %s%s", cli_remote_text(to, "name"),
        cli_remote_count(to, "shipped_files"), cli_remote_count(to, "failures"),
        nt_plural(cli_remote_count(to, "failures"), "failure", "failures"),
        json_is_true(json_object_get(to, "shipper_running")) ? "" : "; no shipper is running");
    if (cli_remote_count(to, "backlog_files"))
        cli_remote_line(out, "           %llu to send (%s), waiting for up to %s",
                        cli_remote_count(to, "backlog_files"),
                        nt_format_size(cli_remote_count(to, "backlog_bytes"), size),
                        nt_format_duration(cli_remote_seconds(to, "backlog_age_seconds"), age));
    if (cli_remote_count(to, "failures_in_a_row"))
        cli_remote_line(out, "           failing: %s", cli_remote_text(to, "last_error"));
}

static void show_metrics(nt_buf *out, const json_t *answer) {
    nt_buf_put_text(out, cli_remote_text(answer, "text"));
}

static void show(nt_buf *out, const json_t *status) {
    char uptime[NT_UNITS_TEXT_SIZE];
    const json_t *item;
    size_t i;

    cli_remote_line(out, "Daemon     nettraced %s, pid %llu, %s, up for %s",
                    cli_remote_text(status, "release"), cli_remote_count(status, "pid"),
                    cli_remote_text(status, "state"),
                    nt_format_duration(cli_remote_seconds(status, "uptime_seconds"), uptime));
    put_recording(out, status);
    put_cpu(out, json_object_get(status, "cpu"));
    put_spool(out, json_object_get(status, "spool"));
    json_array_foreach (json_object_get(status, "shipping"), i, item)
        put_destination(out, item);
    json_array_foreach (json_object_get(status, "needs_restart"), i, item)
        cli_remote_line(out, "Pending    the change to %s needs a restart",
                        json_string_value(item));
}

enum {
    OPTION_PROMETHEUS = CLI_REMOTE_FIRST_FREE,
    OPTION_CHECK,
};

struct request {
    cli_remote remote;
    bool prometheus;
    bool check;
};

static int take_option(cli_remote *remote, int option) {
    struct request *request = NT_CONTAINER_OF(remote, struct request, remote);

    request->prometheus |= option == OPTION_PROMETHEUS;
    request->check |= option == OPTION_CHECK;
    return CLI_DONE;
}

static void request_deinit(struct request *request) {
    cli_remote_deinit(&request->remote);
}

static int check(cli_remote *remote) {
    int status = cli_remote_run(remote, NULL);
    const char *state = cli_remote_text(remote->answer, "state");
    const char *error = cli_remote_text(json_object_get(remote->answer, "spool"), "error");

    if (status != CLI_DONE)
        return status;
    if (strcmp(state, "running") != 0)
        return cli_fail("the daemon is %s", state);
    return *error ? cli_fail("events are being discarded: %s", error) : CLI_DONE;
}

static int run(const cli_globals *globals, int argc, char **argv) {
    static const struct option options[] = {
        CLI_REMOTE_OPTIONS,
        {"prometheus", no_argument, NULL, OPTION_PROMETHEUS},
        {"check", no_argument, NULL, OPTION_CHECK},
        {0},
    };
    NT_CLEANUP(request_deinit)
    struct request request = {.remote = cli_remote_make(globals, argv[0])};
    cli_remote *remote = &request.remote;
    const cli_remote_syntax syntax = {options, take_option, CLI_REMOTE_NO_PROCESS};

    if (cli_remote_parse(remote, argc, argv, syntax) != CLI_DONE)
        return CLI_USAGE;
    if (request.prometheus && (remote->json || request.check))
        return cli_usage(argv[0], "choose one of %s and --prometheus",
                         remote->json ? "--json" : "--check");
    if (request.check)
        return check(remote);
    if (request.prometheus)
        cli_remote_set(remote, "command", json_string("metrics"));
    return cli_remote_run(remote, request.prometheus ? show_metrics : show);
}

const cli_command cli_status = {
    .name = "status",
    .summary = "Show what the daemon has recorded, lost and shipped",
    .help = "Usage: nettrace status [--json | --prometheus] [--check]\n"
            "Show the daemon's processes and sessions, what it has written and lost since it\n"
            "started, the size of its folder, and how shipping goes.\n\n"
            "  --json        print one JSON object\n"
            "  --prometheus  print metrics, with each service's GC pauses, exceptions and locks\n"
            "  --check       exit with 1 unless the daemon is running and can write its traces\n\n"
            "Example:\n"
            "  nettrace status --prometheus | grep gc_pause\n",
    .run = run,
};
