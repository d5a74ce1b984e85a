#include "cli/remote.h"

enum {
    OPTION_ADDED = CLI_REMOTE_FIRST_FREE,
    OPTION_ALL,
};

static const char *outcome(const json_t *process) {
    if (!json_array_size(json_object_get(process, "stopped")))
        return "there was nothing to stop";
    if (json_is_true(json_object_get(process, "attached")))
        return "stopped what 'attach' added; the rest is still recorded";
    return "not recorded any more, until 'nettrace attach'";
}

static void show(nt_buf *out, const json_t *answer) {
    const json_t *process;
    size_t i;

    json_array_foreach (json_object_get(answer, "processes"), i, process)
        cli_remote_line(out, "%s: %s", cli_remote_process(process).text, outcome(process));
}

static int take_option(cli_remote *remote, int option) {
    cli_remote_set(remote, "scope", json_string(option == OPTION_ALL ? "all" : "added"));
    return CLI_DONE;
}

static int run(const cli_globals *globals, int argc, char **argv) {
    static const struct option options[] = {
        CLI_REMOTE_OPTIONS,
        {"added", no_argument, NULL, OPTION_ADDED},
        {"all", no_argument, NULL, OPTION_ALL},
        {0},
    };
    const cli_remote_syntax syntax = {options, take_option, CLI_REMOTE_ONE_PROCESS};

    return cli_remote_main(globals, argc, argv, syntax, show);
}

const cli_command cli_detach = {
    .name = "detach",
    .summary = "Undo attach, or stop recording a process",
    .help = "Usage: nettrace detach PID|NAME [--added | --all] [--json]\n"
            "Stop what 'nettrace attach' added to a process. If it added nothing, stop recording\n"
            "the process altogether, until 'nettrace attach' or a restart of the daemon.\n\n"
            "  --added  stop only what attach added, even if that is nothing\n"
            "  --all    stop everything\n"
            "  --json   print one JSON object\n\n"
            "Example:\n"
            "  nettrace detach Checkout\n",
    .run = run,
};
