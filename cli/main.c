#include <string.h>

#include "cli/cli.h"
#include "cli/progress.h"
#include "conf/words.h"

/* In the order of --help. */
/* clang-format off */
static const cli_command *const commands[] = {
    /* Steering the daemon. */
    &cli_ps,
    &cli_status,
    &cli_doctor,
    &cli_stacks,
    &cli_heap,
    &cli_attach,
    &cli_detach,
    &cli_snapshot,
    &cli_rotate,
    &cli_reload,
    /* Recording without it. */
    &cli_record,
    /* Reading traces, and passing them on. */
    &cli_explain,
    &cli_info,
    &cli_print_events,
    &cli_report,
    &cli_diff,
    &cli_verify,
    &cli_convert,
    &cli_merge,
    &cli_repair,
    &cli_ship,
};
/* clang-format on */

static int print_help(void) {
    printf("Usage: nettrace [--control SOCKET] COMMAND [OPTION...]\n"
           "Record .NET processes, steer the nettraced daemon, and read what was recorded.\n\n");
    for (size_t i = 0; i < NT_COUNT(commands); i++)
        printf("  %-10s%s\n", commands[i]->name, commands[i]->summary);
    printf("\nA PATH is a trace file, - or a folder; none means the daemon's folder.\n"
           "Exit status: 0 done, 1 failed or damaged input, 2 wrong usage.\n"
           "'nettrace COMMAND --help' shows a command's options and examples.\n");
    return CLI_DONE;
}

static bool asks_for_help(int argc, char **argv) {
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0)
            return true;
    return false;
}

static int run_command(const cli_globals *globals, int argc, char **argv) {
    conf_guess guess = {.word = argv[0]};

    for (size_t i = 0; i < NT_COUNT(commands); i++) {
        if (strcmp(argv[0], commands[i]->name) != 0)
            conf_guess_offer(&guess, commands[i]->name);
        else if (asks_for_help(argc, argv))
            return fputs(commands[i]->help, stdout) < 0 ? CLI_FAILED : CLI_DONE;
        else
            return commands[i]->run(globals, argc, argv);
    }
    if (guess.best)
        return cli_usage(NULL, "unknown command '%s'; did you mean '%s'?", argv[0], guess.best);
    return cli_usage(NULL, "unknown command '%s'", argv[0]);
}

int main(int argc, char **argv) {
    static const struct option options[] = {
        {"control", required_argument, NULL, 'c'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {0},
    };
    cli_globals globals = {0};

    for (int option; (option = cli_option_of(NULL, argc, argv, "+hV", options)) != -1;) {
        if (option == 'h')
            return print_help();
        if (option == 'V')
            return puts("nettrace " PACKAGE_VERSION) < 0 ? CLI_FAILED : CLI_DONE;
        if (option != 'c')
            return CLI_USAGE;
        globals.control = optarg;
    }
    if (optind == argc)
        return cli_usage(NULL, "a command is missing");
    if (strcmp(argv[optind], "help") == 0)
        return print_help();

    int first = optind;
    optind = 0; /* makes getopt start afresh */

    int status = run_command(&globals, argc - first, argv + first);
    cli_progress_erase();
    return status;
}
