#include <stdlib.h>
#include <unistd.h>

#include "cli/cli.h"

/* The shipper is a program of its own, so that only it loads libcurl. */
static int run(const cli_globals *globals NT_UNUSED, int argc NT_UNUSED, char **argv) {
    char *program = cli_sibling("nettrace-ship");

    if (!program)
        return cli_fail("out of memory");
    argv[0] = program;
    execvp(program, argv);
    cli_fail("cannot run %s: %s", program, strerror(errno));
    free(program);
    return CLI_FAILED;
}

const cli_command cli_ship = {
    .name = "ship",
    .summary = "Deliver finished files to the configured destinations",
    .help = "Usage: nettrace ship [--config FILE] [--output DIR] [--once]\n"
            "Deliver the daemon's finished files to every [ship NAME] destination.\n\n"
            "  --config FILE  the configuration, instead of the system's\n"
            "  --output DIR   the daemon's folder, if the daemon was given this flag\n"
            "  --once         deliver what is there and exit, with status 1 if any is left\n\n"
            "Example:\n"
            "  nettrace ship --once\n",
    .run = run,
};
