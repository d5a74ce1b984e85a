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
        out, "Written    %llu events, %s; files finished: %llu", cli_remote_count(status, "events"),
        nt_format_size(cli_remote_count(status, "bytes"), text), cli_remote_count(status, "files"));
    cli_remote_line(out, "Lost       at least %llu in runtimes, %llu discarded by the daemon",
                    cli_remote_count(lost, "runtime"), cli_remote_count(lost, "discarded"));
    cli_remote_line(out, "Lag        %s",
                    nt_format_duration(cli_remote_seconds(status, "lag_seconds"), text));
}

static void put_spool(nt_buf *out, const json_t *spool) {
    cli_remote_line(out, "Folder     %s", cli_remote_text(spool, "directory"));
    if (*cli_remote_text(spool, "open_file"))
        cli_remote_line(out, "Writing    %s", cli_remote_text(spool, "open_file"));
    if (*cli_remote_text(spool, "error"))
        cli_remote_line(out, "FAILING    %s", cli_remote_text(spool, "error"));
}

static void show(nt_buf *out, const json_t *status) {
    char uptime[NT_UNITS_TEXT_SIZE];
    const json_t *key;
    size_t i;

    cli_remote_line(out, "Daemon     nettraced %s, pid %llu, %s, up for %s",
                    cli_remote_text(status, "release"), cli_remote_count(status, "pid"),
                    cli_remote_text(status, "state"),
                    nt_format_duration(cli_remote_seconds(status, "uptime_seconds"), uptime));
    put_recording(out, status);
    put_spool(out, json_object_get(status, "spool"));
    json_array_foreach (json_object_get(status, "needs_restart"), i, key)
        cli_remote_line(out, "Pending    the change to %s needs a restart", json_string_value(key));
}

static int run(const cli_globals *globals, int argc, char **argv) {
    return cli_remote_run_plain(globals, argc, argv, show);
}

const cli_command cli_status = {
    .name = "status",
    .summary = "Show what the daemon has recorded, lost and shipped",
    .help = "Usage: nettrace status [--json]\n"
            "Show the daemon's processes, sessions, output and loss since it started.\n\n"
            "  --json  print one JSON object\n",
    .run = run,
};
