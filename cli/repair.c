#include <inttypes.h>

#include "cli/output.h"
#include "lib/base/units.h"
#include "lib/store/repair.h"

static void report(const char *path, const char *copy, const nt_repair *repair) {
    char time[NT_RFC3339_SIZE];

    cli_warn("%s: %s", path, repair->intact ? "it needs no repair" : repair->damage.message);
    cli_warn("%s holds %" PRIu64 " %s, the last at %s",
             *copy == '-' && !copy[1] ? "the copy" : copy, repair->events,
             nt_plural(repair->events, "event", "events"), nt_time_rfc3339(repair->last_utc, time));
}

static int repair_file(char *path, const char *copy) {
    NT_CLEANUP(cli_output_deinit) cli_output output = {0};
    NT_CLEANUP(nt_input_deinit) nt_input input;
    nt_repair repair;
    nt_error error;

    nt_input_init(&input, path);

    int status = cli_output_open(&output, copy, &(nt_paths){.items = &path, .count = 1}, true);
    if (status != CLI_DONE)
        return status;
    if (nt_repair_copy(&input, cli_output_sink(&output), &repair, &error) < 0)
        return cli_fail("%s: %s", path, error.message);
    if (!repair.events)
        return cli_fail("%s: no event can be saved: %s", path,
                        repair.intact ? "it holds none" : repair.damage.message);
    status = cli_output_commit(&output);
    if (status == CLI_DONE)
        report(path, copy, &repair);
    return status;
}

static int run(const cli_globals *globals NT_UNUSED, int argc, char **argv) {
    static const struct option options[] = {{"output", required_argument, NULL, 'o'}, {0}};
    const char *copy = NULL;

    for (int option; (option = cli_option(argc, argv, "o:", options)) != -1;) {
        if (option != 'o')
            return CLI_USAGE;
        copy = optarg;
    }
    if (argc - optind != 1)
        return cli_usage(argv[0], "name one file to repair");
    if (!copy)
        return cli_usage(argv[0], "name the file to write with -o FILE");
    return repair_file(argv[optind], copy);
}

const cli_command cli_repair = {
    .name = "repair",
    .summary = "Make a valid copy of a trace that was cut short",
    .help = "Usage: nettrace repair FILE -o FILE\n"
            "Copy a trace up to its last sound block, and finish the copy so that any reader\n"
            "accepts it. The input is never changed; the copy keeps its version, uncompressed.\n"
            "nettraced's files keep their method names. Those of dotnet-trace have them at the\n"
            "very end, and so lose them.\n\n"
            "  -o, --output FILE  the file to write, or - for standard output\n\n"
            "Example:\n"
            "  nettrace repair killed.nettrace -o repaired.nettrace\n",
    .run = run,
};
