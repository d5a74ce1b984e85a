#include "cli/remote.h"

static int run(const cli_globals *globals, int argc, char **argv) {
    return cli_remote_main(globals, argc, argv, (cli_remote_syntax){0}, NULL);
}

const cli_command cli_rotate = {
    .name = "rotate",
    .summary = "Finish the open file",
    .help = "Usage: nettrace rotate [--json]\n"
            "Have the daemon finish its open file, and return once everything up to now is in\n"
            "finished files on disk. No session is restarted.\n\n"
            "Example:\n"
            "  nettrace rotate && nettrace report gc --since -5m\n",
    .run = run,
};
