#include "cli/remote.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"

enum {
    OPTION_BEFORE = CLI_REMOTE_FIRST_FREE,
    OPTION_AFTER,
    OPTION_REASON,
};

static void show(nt_buf *out, const json_t *answer) {
    const json_t *files = json_object_get(answer, "files");
    const json_t *file;
    size_t i;

    json_array_foreach (files, i, file)
        cli_remote_line(out, "%s", json_string_value(file));
    if (cli_remote_count(answer, "not_pinned"))
        cli_warn("[output] snapshot_size is too small to pin %llu %s of that time",
                 cli_remote_count(answer, "not_pinned"),
                 nt_plural(cli_remote_count(answer, "not_pinned"), "file", "files"));
    else if (!json_array_size(files))
        cli_warn("nothing was recorded in that time");
}

static int take_option(cli_remote *remote, int option) {
    int64_t after = 0;

    switch (option) {
    case OPTION_BEFORE:
        return cli_remote_set_duration(remote, "before", optarg);
    case OPTION_AFTER:
        nt_parse_duration(optarg, &after, NULL);
        remote->extra_timeout = (int)(NT_MIN(after, NT_DAY) / NT_SECOND);
        return cli_remote_set_duration(remote, "after", optarg);
    case OPTION_REASON:
        cli_remote_set(remote, "reason", json_string(optarg));
        return CLI_DONE;
    default:
        return CLI_USAGE;
    }
}

static int run(const cli_globals *globals, int argc, char **argv) {
    static const struct option options[] = {
        CLI_REMOTE_OPTIONS,
        {"before", required_argument, NULL, OPTION_BEFORE},
        {"after", required_argument, NULL, OPTION_AFTER},
        {"reason", required_argument, NULL, OPTION_REASON},
        {0},
    };
    const cli_remote_syntax syntax = {options, take_option, CLI_REMOTE_NO_PROCESS};

    return cli_remote_main(globals, argc, argv, syntax, show);
}

const cli_command cli_snapshot = {
    .name = "snapshot",
    .summary = "Keep the files around now from being deleted",
    .help = "Usage: nettrace snapshot [OPTION...]\n"
            "Finish the open file, pin the files around now against retention, and print their\n"
            "paths. Pins last until newer ones need their room in [output] snapshot_size, or\n"
            "until you delete the .pin file beside a trace.\n\n"
            "  --before TIME  how far back (10m)\n"
            "  --after TIME   wait this long, and include it (0s; at most 1h)\n"
            "  --reason TEXT  a note for the log and the .pin files\n"
            "  --json         print one JSON object\n\n"
            "Example:\n"
            "  nettrace report gc $(nettrace snapshot --before 30m --reason 'checkout stalled')\n",
    .run = run,
};
