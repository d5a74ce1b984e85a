#include <time.h>

#include "cli/inputs.h"
#include "cli/page.h"
#include "cli/shares.h"
#include "conf/words.h"
#include "lib/base/text.h"
#include "os/now.h"

#define TEXT_ROWS 10
#define PAGE_ROWS 25
#define TEXT_FRAMES 8

struct request {
    cli_selection selection;
    const nt_view *view;
    const char *html;
    bool json;
    bool plumbing;
    size_t limit; /* It is zero if it was not given. */
    nt_look look;
};

static int print_result(const struct request *request, const nt_report *report, bool missed) {
    NT_CLEANUP(nt_result_deinit) nt_result result = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};
    size_t limit = request->json ? SIZE_MAX : TEXT_ROWS;

    if (nt_report_result(report, request->view, request->limit ? request->limit : limit,
                         !request->json, &result) < 0)
        return cli_fail("out of memory");
    if (request->json)
        nt_result_render_json(&out, &result);
    else if (result.section_count || !missed)
        nt_result_render_text(&out, &result, &request->look);
    return cli_print(&out, CLI_DONE);
}

/* It must not move. The members are in the order in which they are released. */
struct reading {
    nt_report report;
    cli_shares shares;
    nt_reader *reader;
    bool missed_service;
};

static void reading_deinit(struct reading *reading) {
    nt_report_deinit(&reading->report);
    cli_shares_deinit(&reading->shares);
    nt_reader_free(reading->reader);
}

/* Only the overview can be shared out, since a table of stacks needs them all in one place. */
static int read_paths(struct reading *reading, const struct request *request, const nt_paths *paths,
                      cli_page *page) {
    const nt_selection *selection = &request->selection.chosen;
    nt_report *report = &reading->report;
    nt_error error;

    if (request->view == &nt_view_overview && !request->html)
        selection = cli_shares_plan(&reading->shares, paths, selection);

    const nt_reader_options options =
        cli_inputs_options(paths, selection, &reading->missed_service);
    int status = cli_inputs_open_with(&reading->reader, paths, &options);
    if (status != CLI_DONE)
        return status;

    const nt_header *header = nt_reader_header(reading->reader);
    nt_report_init(report, request->view, header->clock,
                   cli_inputs_are_filtered(selection, header));
    page->page.host = nt_header_get(header, NT_KEY_HOST);
    page->page.limit = request->limit ? request->limit : PAGE_ROWS;
    page->page.look = &request->look;
    if (request->html && nt_page_prepare(&page->page, report) < 0)
        return cli_fail("out of memory");
    report->shared.stacks.fold = !request->plumbing;
    report->shared.stacks.locate = true;
    if (cli_shares_read(&reading->shares, paths, report, reading->reader, &error) < 0)
        return cli_fail("%s", error.message);
    if (nt_report_finish(report, cli_shares_damaged(&reading->shares, reading->reader)) < 0)
        return cli_fail("out of memory");
    return CLI_DONE;
}

static int report_on(const cli_globals *globals, const struct request *request, int count,
                     char **arguments) {
    NT_CLEANUP(nt_strings_deinit) nt_paths paths = {0};
    NT_CLEANUP(cli_output_deinit) cli_output output = {0};
    NT_CLEANUP(cli_page_deinit) cli_page page = {0};
    NT_CLEANUP(reading_deinit) struct reading reading = {0};
    int status = request->view == &nt_view_heap
                     ? cli_inputs_find_heaps(globals, &paths, count, arguments)
                     : cli_inputs_find(globals, &paths, count, arguments);

    if (status == CLI_DONE && request->html)
        status = cli_output_open(&output, request->html, &paths, false);
    if (status == CLI_DONE && request->html)
        status = cli_inputs_rewind(&paths)
                     ?: cli_page_explain(&page, &paths, count > 0, &request->selection.chosen)
                     ?: cli_inputs_rewind(&paths);
    if (status == CLI_DONE)
        status = read_paths(&reading, request, &paths, &page);
    if (status == CLI_DONE && request->html)
        status = cli_page_write(&page, &reading.report, &output);
    if (status == CLI_DONE && (!request->html || request->json))
        status = print_result(request, &reading.report, reading.missed_service);
    if (status == CLI_DONE && cli_shares_damaged(&reading.shares, reading.reader))
        return cli_fail("the report covers only what could be read");
    return status;
}

int cli_report_page(const cli_globals *globals, const cli_selection *selection, const char *file,
                    int count, char **arguments) {
    const struct request request = {*selection, &nt_view_overview, file,
                                    .look = {.zone = local_zone_at, .frames = TEXT_FRAMES}};

    return report_on(globals, &request, count, arguments);
}

static int read_options(struct request *request, int argc, char **argv) {
    static const struct option options[] = {
        {"json", no_argument, NULL, 'j'},        {"html", required_argument, NULL, 'H'},
        {"limit", required_argument, NULL, 'n'}, {"frames", required_argument, NULL, 'f'},
        {"plumbing", no_argument, NULL, 'P'},    {0},
    };
    int status = CLI_DONE;

    for (int option;
         status == CLI_DONE &&
         (option = cli_selection_option(&request->selection, argc, argv, "n:", options)) != -1;) {
        if (option == 'j')
            request->json = true;
        else if (option == 'P')
            request->plumbing = true;
        else if (option == 'H')
            request->html = optarg;
        else if (option == 'n')
            status = cli_amount("report", "--limit", optarg, &request->limit);
        else if (option == 'f')
            status = cli_amount("report", "--frames", optarg, &request->look.frames);
        else
            status = CLI_USAGE;
    }
    return status;
}

static int refuse_view(const char *name) {
    NT_CLEANUP(nt_buf_deinit) nt_buf names = {0};
    conf_guess guess = {.word = name ? name : ""};

    for (size_t i = 0; i < NT_VIEW_COUNT; i++) {
        nt_buf_printf(&names, "%s%s", i ? ", " : "", nt_views[i]->name);
        conf_guess_offer(&guess, nt_views[i]->name);
    }
    if (!name)
        return cli_usage("report", "name a view: %s", nt_buf_text(&names));
    if (guess.best)
        return cli_usage("report", "unknown view '%s'; did you mean '%s'?", name, guess.best);
    return cli_usage("report", "unknown view '%s'; the views are %s", name, nt_buf_text(&names));
}

static int choose_view(struct request *request, const char *name) {
    request->view = name ? nt_view_find(name) : NULL;
    if (!request->view)
        return refuse_view(name);
    if (request->html && request->view != &nt_view_overview)
        return cli_usage("report", "--html goes with the view overview, whose page has them all");
    if (request->html && request->json && strcmp(request->html, "-") == 0)
        return cli_usage("report", "--json and --html - cannot both go to standard output");
    return CLI_DONE;
}

static int run(const cli_globals *globals, int argc, char **argv) {
    struct request request = {.selection.chosen = {.with_context = true, .with_margins = true},
                              .look = {.zone = local_zone_at, .frames = TEXT_FRAMES}};
    int status = read_options(&request, argc, argv);

    tzset();
    if (status == CLI_DONE)
        status = choose_view(&request, argv[optind]);
    if (status == CLI_DONE)
        status = report_on(globals, &request, argc - optind - 1, argv + optind + 1);
    cli_selection_deinit(&request.selection);
    return status;
}

const cli_command cli_report = {
    .name = "report",
    .summary = "Sum up CPU, pauses, exceptions, locks and more, as tables or a page",
    .help = "Usage: nettrace report VIEW [OPTION...] [PATH...]\n"
            "Answer one question about each process in the traces.\n\n"
            "Views:\n"
            "  overview     what stands out in each service, and when; see also explain\n"
            "  requests     by route, dependency and statement; the slowest and the open\n"
            "  cpu          CPU time by method, by thread and over time\n"
            "  gc           pauses, generations, reasons, and the heap over time\n"
            "  memory       the heap against resident memory, large objects, and leaks\n"
            "  exceptions   by type, message and throwing stack\n"
            "  contention   lock waits by stack, open waits and deadlocks\n"
            "  threadpool   starvation, and the pool's size\n"
            "  threads      where threads were stuck; time running, waiting and in I/O\n"
            "  jit          compilation by method and tier\n"
            "  top          thread time by method, with idle threads put aside\n"
            "  allocations  by type and stack\n"
            "  heap         heap snapshots: types, who holds them, and what grew\n"
            "  counters     event counters and meters\n"
            "  activities   durations of Start/Stop pairs, slowest first\n"
            "  processes    starts, exits, CPU, RSS and throttling\n\n"
            "  --json         print JSON instead of tables\n"
            "  --html FILE    with overview: write a page that works offline\n"
            "  -n, --limit N  rows in a ranked table, or all (10; 25 on the page; all in JSON)\n"
            "  --frames N     frames to print of each stack or path, or all (8)\n"
            "  --plumbing     keep the frames of tasks, timers and the thread "
            "pool\n\n" CLI_SELECTION_HELP "Examples:\n"
            "  nettrace report overview --since 03:10 --until 03:15\n"
            "  nettrace report cpu --since 03:12 --until 03:13\n"
            "  nettrace report gc --service checkout --since -1h\n"
            "  nettrace report overview --since yesterday --html night.html\n",
    .run = run,
};
