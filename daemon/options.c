#include "daemon/options.h"

#include <getopt.h>
#include <stdio.h>

#include "daemon/base/log.h"
#include "lib/base/text.h"

static const char help[] =
    "Usage: nettraced [OPTION...]\n"
    "Record every .NET process of this host into one trace, rotated by size and age.\n\n"
    "  --config FILE             read FILE instead of " CONF_DEFAULT_FILE "\n"
    "  --check-config            check the configuration and exit\n"
    "  --survey                  list .NET processes as JSON and exit, for nettrace doctor\n"
    "  --output DIR              write the traces here\n"
    "  --control SOCKET          listen here for nettrace\n"
    "  --socket-dir DIR          look for processes only in DIR; may be repeated\n"
    "  --diagnostic-port SOCKET  listen here for DOTNET_DiagnosticPorts\n"
    "  --pid PID                 look at no other process\n"
    "  --no-network              forbid itself all but Unix sockets, for use in a container\n"
    "  --no-auto-attach          record only on request\n"
    "  --old-runtimes            also record .NET Core 3.1 and .NET 5\n"
    "  --profile NAME[,NAME]     what to record (requests, CPU, GC, locks, pool, exceptions)\n"
    "  --providers SPEC          the same, in dotnet-trace's syntax\n"
    "  --force                   allow keywords that force a garbage collection\n"
    "  --buffer-size SIZE        what a session may buffer in the application (64M)\n"
    "  --max-size SIZE           begin a new file at this size (64M)\n"
    "  --max-age TIME            or at this age (15m)\n"
    "  --keep-size SIZE          delete the oldest files beyond this (2G)\n"
    "  --set SECTION.KEY=VALUE   set any other key of nettraced.conf(5)\n"
    "  --help, --version\n\n"
    "SIGTERM and SIGINT finish the file and exit, SIGHUP reloads, and SIGUSR1 rotates.\n\n"
    "Examples:\n"
    "  nettraced --output traces\n"
    "  nettraced --output traces --socket-dir /tmp --profile default,sampling --max-size 16M\n";

/* A row with a value is a flag that takes none. */
static const conf_override keys[] = {
    {"--output", "output", "directory", NULL},
    {"--max-size", "output", "max_size", NULL},
    {"--max-age", "output", "max_age", NULL},
    {"--keep-size", "output", "keep_size", NULL},
    {"--control", "control", "socket", NULL},
    {"--socket-dir", "discovery", "socket_dir", NULL},
    {"--diagnostic-port", "discovery", "diagnostic_port", NULL},
    {"--no-auto-attach", "discovery", "auto_attach", "no"},
    {"--old-runtimes", "discovery", "old_runtimes", "yes"},
    {"--profile", "discovery", "profile", NULL},
    {"--providers", "discovery", "providers", NULL},
    {"--force", "discovery", "force", "yes"},
    {"--buffer-size", "limits", "buffer_size", NULL},
};

enum {
    OPTION_CONFIG = 0x100,
    OPTION_CHECK,
    OPTION_SURVEY,
    OPTION_PID,
    OPTION_NO_NETWORK,
    OPTION_SET,
    OPTION_FIRST_KEY
};

static const struct option others[] = {
    {"config", required_argument, NULL, OPTION_CONFIG},
    {"check-config", no_argument, NULL, OPTION_CHECK},
    {"survey", no_argument, NULL, OPTION_SURVEY},
    {"pid", required_argument, NULL, OPTION_PID},
    {"no-network", no_argument, NULL, OPTION_NO_NETWORK},
    {"set", required_argument, NULL, OPTION_SET},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {0},
};

static int usage(const char *problem, const char *word) {
    log_error("%s: %s. Try 'nettraced --help'", word, problem);
    return EXIT_USAGE;
}

static int add_override(struct options *options, conf_override override) {
    if (NT_ARRAY_PUSH(&options->overrides, override))
        return -1;
    log_error("out of memory");
    return EXIT_FAILURE;
}

static int add_setting(struct options *options, char *text) {
    char *equals = strchr(text, '=');
    char *dot = equals ? memrchr(text, '.', (size_t)(equals - text)) : NULL;

    if (!dot)
        return usage("expected SECTION.KEY=VALUE, as in limits.rate=off", text);
    *dot = *equals = 0;
    return add_override(options, (conf_override){"--set", text, dot + 1, equals + 1});
}

static int take_option(struct options *options, int option, const char *word) {
    switch (option) {
    case 'h':
        return fputs(help, stdout) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
    case 'V':
        return puts("nettraced " PACKAGE_VERSION) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
    case OPTION_CONFIG:
        options->config_path = optarg;
        return -1;
    case OPTION_CHECK:
        options->check_config = true;
        return -1;
    case OPTION_SURVEY:
        options->survey = true;
        return -1;
    case OPTION_NO_NETWORK:
        options->no_network = true;
        return -1;
    case OPTION_PID:
        if (!nt_text_to_number(nt_span_of(optarg), &options->only_pid) || !options->only_pid)
            return usage("this is not a process id", optarg);
        return -1;
    case OPTION_SET:
        return add_setting(options, optarg);
    default:
        break;
    }
    if (option == ':')
        return usage("this option needs a value", word);
    if (option < OPTION_FIRST_KEY)
        return usage("unknown option",
                     strncmp(word, "--", 2) == 0 ? word : (char[]){'-', (char)optopt, '\0'});

    conf_override override = keys[option - OPTION_FIRST_KEY];
    if (!override.value)
        override.value = optarg;
    return add_override(options, override);
}

int options_parse(struct options *options, int argc, char **argv) {
    struct option table[NT_COUNT(keys) + NT_COUNT(others)];
    int status = -1;

    for (size_t i = 0; i < NT_COUNT(keys); i++)
        table[i] = (struct option){keys[i].flag + strlen("--"),
                                   keys[i].value ? no_argument : required_argument, NULL,
                                   OPTION_FIRST_KEY + (int)i};
    memcpy(table + NT_COUNT(keys), others, sizeof(others));
    while (status < 0) {
        int first = optind;
        int option = getopt_long(argc, argv, ":hV", table, NULL);

        if (option == -1)
            break;
        /* Within a group of letters, optind has not moved on yet. */
        status = take_option(options, option, optind > first ? argv[optind - 1] : "");
    }
    return status < 0 && optind < argc ? usage("unexpected argument", argv[optind]) : status;
}

void options_deinit(struct options *options) {
    free(options->overrides.items);
}

int options_load(const struct options *options, conf **config, nt_error *error) {
    return conf_load(config, options->config_path, options->overrides.items,
                     options->overrides.count, error);
}
