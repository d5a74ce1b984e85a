#include "cli/remote.h"
#include "lib/base/units.h"

enum {
    OPTION_PROFILE = CLI_REMOTE_FIRST_FREE,
    OPTION_PROVIDERS,
    OPTION_DURATION,
    OPTION_FORCE,
};

static void show(nt_buf *out, const json_t *answer) {
    char duration[NT_UNITS_TEXT_SIZE];
    const json_t *process;
    size_t i;

    json_array_foreach (json_object_get(answer, "processes"), i, process) {
        cli_remote_name name = cli_remote_process(process);

        nt_format_duration(cli_remote_seconds(process, "duration_seconds"), duration);
        if (!json_is_true(json_object_get(process, "ok")))
            cli_remote_line(out, "%s: failed", name.text);
        else if (*cli_remote_text(process, "session"))
            cli_remote_line(out, "%s: recording for %s, as '%s'", name.text, duration,
                            cli_remote_text(process, "session"));
        else
            cli_remote_line(out, "%s: recording as configured, with no end%s", name.text,
                            json_is_true(json_object_get(process, "duration_ignored"))
                                ? "; --duration applies only to --profile or --providers"
                                : "");
    }
}

/* A repeated option adds to the list. */
static int add_to_list(cli_remote *remote, const char *key, const char *more) {
    const char *earlier = cli_remote_text(remote->request, key);

    cli_remote_set(remote, key, json_sprintf("%s%s%s", earlier, *earlier ? "," : "", more));
    return CLI_DONE;
}

static int take_option(cli_remote *remote, int option) {
    switch (option) {
    case OPTION_PROFILE:
        return add_to_list(remote, "profile", optarg);
    case OPTION_PROVIDERS:
        return add_to_list(remote, "providers", optarg);
    case OPTION_DURATION:
        return cli_remote_set_duration(remote, "duration", optarg);
    case OPTION_FORCE:
        cli_remote_set(remote, "force", json_true());
        return CLI_DONE;
    default:
        return CLI_USAGE;
    }
}

static int run(const cli_globals *globals, int argc, char **argv) {
    static const struct option options[] = {
        CLI_REMOTE_OPTIONS,
        {"profile", required_argument, NULL, OPTION_PROFILE},
        {"providers", required_argument, NULL, OPTION_PROVIDERS},
        {"duration", required_argument, NULL, OPTION_DURATION},
        {"force", no_argument, NULL, OPTION_FORCE},
        {0},
    };
    const cli_remote_syntax syntax = {options, take_option, CLI_REMOTE_ONE_PROCESS};

    return cli_remote_main(globals, argc, argv, syntax, show);
}

const cli_command cli_attach = {
    .name = "attach",
    .summary = "Record more of a process for a while",
    .help = "Usage: nettrace attach PID|NAME [OPTION...]\n"
            "Add providers to what the daemon records of a process, or of all that have this\n"
            "name. It returns once they are on, and the daemon turns them off when the time is\n"
            "up. With no profile or provider, record what the configuration says.\n\n"
            "  --profile NAME[,NAME]  such as cpu, sampling, allocations, waits, event-counters,\n"
            "                         meters, app-logs, logs, http, routes, sql, trace-ids\n"
            "  --providers SPEC       in dotnet-trace's syntax\n"
            "  --duration TIME        for how long (10m); asking again renews it\n"
            "  --force                allow keywords that force a garbage collection\n"
            "  --json                 print one JSON object\n\n"
            "Examples:\n"
            "  nettrace attach Checkout --profile cpu --duration 30s\n"
            "  nettrace attach 4711 --providers Acme-Orders:0xFF:5\n",
    .run = run,
};
