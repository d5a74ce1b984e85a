#include <stdlib.h>
#include <unistd.h>

#include "cli/cli.h"
#include "conf/ship.h"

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
    .help = CONF_SHIP_HELP,
    .run = run,
};
