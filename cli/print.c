#include <signal.h>
#include <time.h>

#include "cli/follow.h"
#include "cli/inputs.h"

enum {
    OPTION_FORMAT = 0x100,
    OPTION_JSON,
    OPTION_CURSOR,
    OPTION_PLUMBING,
};

struct request {
    cli_selection selection;
    printer output;
    const char *cursor;
    bool follow;
};

static void request_deinit(struct request *request) {
    printer_deinit(&request->output);
    cli_selection_deinit(&request->selection);
}

static int print_records(printer *output, nt_reader *reader) {
    nt_error error;

    output->clock = nt_reader_header(reader)->clock;

    int r = nt_reader_run(reader, printer_consumer(output), &error);
    if (r >= 0)
        r = printer_flush(output, &error);
    if (r < 0)
        return printer_fail(r, &error);
    printer_warn_of_loss(output);
    if (!output->printed && !output->format.json && nt_selection_limits(output->selection))
        cli_warn("there is no event in the selection");
    return nt_reader_damaged(reader) ? CLI_FAILED : CLI_DONE;
}

static int print_files(const cli_globals *globals, struct request *request, int count,
                       char **arguments) {
    NT_CLEANUP(nt_strings_deinit) nt_paths paths = {0};
    nt_reader *reader = NULL;
    int status = cli_inputs_find(globals, &paths, count, arguments);

    if (status == CLI_DONE)
        status = cli_inputs_open(&reader, &paths, &request->selection.chosen);
    if (status == CLI_DONE)
        status = print_records(&request->output, reader);
    nt_reader_free(reader);
    return status;
}

static int print_new(const cli_globals *globals, struct request *request, int count,
                     char **arguments) {
    char *folder = NULL;

    if (count > 1)
        return cli_usage("print", "--follow and --cursor-file take one PATH: name the folder");
    if (request->cursor && request->selection.until)
        return cli_usage("print", "--until would let the cursor pass events that it left out");

    int status = count ? CLI_DONE : cli_inputs_daemon_folder(globals, &folder);
    if (status == CLI_DONE)
        status = follow_print(&request->output, &request->selection.chosen,
                              count ? arguments[0] : folder, request->cursor, request->follow);
    free(folder);
    return status;
}

static int take_option(struct request *request, int option) {
    switch (option) {
    case OPTION_FORMAT:
        if (strcmp(optarg, "text") != 0 && strcmp(optarg, "json") != 0)
            return cli_usage("print", "the format is text or json, not '%s'", optarg);
        request->output.format.json = strcmp(optarg, "json") == 0;
        break;
    case OPTION_JSON:
        request->output.format.json = true;
        break;
    case OPTION_CURSOR:
        request->cursor = optarg;
        break;
    case OPTION_PLUMBING:
        request->output.format.stacks = request->output.format.plumbing = true;
        break;
    case 'a':
        request->output.all = true;
        break;
    case 'f':
        request->follow = true;
        break;
    case 's':
        request->output.format.stacks = true;
        break;
    default:
        return CLI_USAGE;
    }
    return CLI_DONE;
}

static int run(const cli_globals *globals, int argc, char **argv) {
    static const struct option options[] = {
        {"all", no_argument, NULL, 'a'},
        {"cursor-file", required_argument, NULL, OPTION_CURSOR},
        {"follow", no_argument, NULL, 'f'},
        {"format", required_argument, NULL, OPTION_FORMAT},
        {"json", no_argument, NULL, OPTION_JSON},
        {"plumbing", no_argument, NULL, OPTION_PLUMBING},
        {"stacks", no_argument, NULL, 's'},
        {0},
    };
    NT_CLEANUP(request_deinit) struct request request = {0};
    printer *output = &request.output;
    int option;

    while ((option = cli_selection_option(&request.selection, argc, argv, "afs", options)) != -1)
        if (take_option(&request, option) != CLI_DONE)
            return CLI_USAGE;
    output->selection = &request.selection.chosen;
    output->all |= output->format.json || nt_selection_limits_events(output->selection);
    tzset();

    /* So that `print | head` succeeds in a script that has set pipefail. */
    signal(SIGPIPE, SIG_IGN);
    if (request.follow || request.cursor)
        return print_new(globals, &request, argc - optind, argv + optind);
    return print_files(globals, &request, argc - optind, argv + optind);
}

const cli_command cli_print_events = {
    .name = "print",
    .summary = "Print events as readable lines or JSON lines",
    .help = "Usage: nettrace print [OPTION...] [PATH...]\n"
            "Print events in time order, one a line.\n\n"
            "  --format text|json  readable lines, or one JSON object a line (also --json)\n"
            "  -s, --stacks        put each event's stack below it; JSON always has stacks\n"
            "  --plumbing          the same, with the frames of tasks and the thread pool\n"
            "  -a, --all           also show the events that only name methods and processes\n"
            "  -f, --follow        then wait for more, across rotations and restarts\n"
            "  --cursor-file FILE  start where the last run with this file "
            "stopped\n\n" CLI_SELECTION_HELP "Examples:\n"
            "  nettrace print --since 03:10 --until 03:15 --service checkout\n"
            "  nettrace print --follow --since now --event Exception/Start --stacks\n"
            "  nettrace print --follow --format json --cursor-file /var/lib/vector/nettrace\n",
    .run = run,
};
