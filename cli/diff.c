#include <time.h>

#include "cli/inputs.h"
#include "cli/output.h"
#include "cli/when.h"
#include "lib/base/units.h"
#include "lib/diff/flame.h"
#include "lib/diff/page.h"
#include "os/now.h"

#define TEXT_ROWS 15
#define PAGE_ROWS 25

struct request {
    cli_selection selection;
    const char *base_since, *base_until; /* These are as typed. */
    NT_ARRAY(char *) base_paths;
    int64_t start_up;
    const char *folded, *html;
    bool json;
    size_t limit; /* It is zero if none was given. */
};

/* This is one side, with all that it is read from. It must not move. */
struct input {
    nt_selection chosen; /* It borrows the lists of the request's selection. */
    nt_paths paths;
    nt_reader *reader;
    nt_side side;
};

static const nt_look look = {.zone = local_zone_at};

static void input_deinit(struct input *input) {
    nt_side_deinit(&input->side);
    nt_reader_free(input->reader);
    nt_strings_deinit(&input->paths);
}

static int read_options(struct request *request, int argc, char **argv) {
    static const struct option options[] = {
        {"base-since", required_argument, NULL, 'S'},
        {"base-until", required_argument, NULL, 'U'},
        {"base", required_argument, NULL, 'b'},
        {"start-up", required_argument, NULL, 's'},
        {"json", no_argument, NULL, 'j'},
        {"folded", required_argument, NULL, 'F'},
        {"limit", required_argument, NULL, 'n'},
        {"html", required_argument, NULL, 'H'},
        {0},
    };
    int status = CLI_DONE;
    nt_error error;

    for (int option;
         status == CLI_DONE &&
         (option = cli_selection_option(&request->selection, argc, argv, "n:", options)) != -1;) {
        if (option == 'S')
            request->base_since = optarg;
        else if (option == 'U')
            request->base_until = optarg;
        else if (option == 'b')
            status =
                NT_ARRAY_PUSH(&request->base_paths, optarg) ? CLI_DONE : cli_fail("out of memory");
        else if (option == 's')
            status = nt_parse_duration(optarg, &request->start_up, &error) < 0
                         ? cli_usage("diff", "--start-up: %s", error.message)
                         : CLI_DONE;
        else if (option == 'j')
            request->json = true;
        else if (option == 'F')
            request->folded = optarg;
        else if (option == 'H')
            request->html = optarg;
        else if (option == 'n')
            status = cli_amount("diff", "--limit", optarg, &request->limit);
        else
            status = CLI_USAGE;
    }
    return status;
}

/* Within one set of files, each range ends where the other begins unless it says otherwise. */
static int choose_ranges(const struct request *request, nt_selection *base, nt_selection *after) {
    int64_t now = now_utc();
    nt_error error;

    *base = *after = request->selection.chosen;
    base->has_since = request->base_since;
    base->has_until = request->base_until;
    if (base->has_since && when_parse_since(request->base_since, now, &base->since, &error) < 0)
        return cli_usage("diff", "--base-since: %s", error.message);
    if (base->has_until &&
        when_parse_until(request->base_until, now, base->has_since ? &base->since : NULL,
                         &base->until, &error) < 0)
        return cli_usage("diff", "--base-until: %s", error.message);

    bool same_files = !request->base_paths.count;
    if (same_files && !base->has_until && !(base->has_since && after->has_since))
        return cli_usage("diff", "say what to compare with: --base-since and --base-until for a "
                                 "range, or --base for other files");
    if (same_files && !base->has_until) {
        base->has_until = true;
        base->until = after->since;
    }
    if (same_files && !after->has_since) {
        after->has_since = true;
        after->since = base->until;
    }
    if (base->has_since && base->has_until && base->until <= base->since)
        return cli_usage("diff", "the base does not end after --base-since %s",
                         request->base_since);
    if (after->has_since && after->has_until && after->until <= after->since)
        return cli_usage("diff", "--until %s is not after the base", request->selection.until);
    if (same_files && after->since < base->until &&
        !(after->has_until && base->has_since && after->until <= base->since))
        return cli_usage("diff", "the two ranges overlap");
    return CLI_DONE;
}

static int read_side(const struct request *request, struct input *input, const char *name) {
    int status = request->base_paths.count ? CLI_DONE : cli_inputs_rewind(&input->paths);
    nt_error error;

    if (status == CLI_DONE)
        status = cli_inputs_open(&input->reader, &input->paths, &input->chosen);
    if (status != CLI_DONE)
        return status;

    const nt_header *header = nt_reader_header(input->reader);
    nt_side_init(&input->side, header->clock, cli_inputs_are_filtered(&input->chosen, header));
    input->side.start_up = request->start_up;
    if (nt_analysis_read(&input->side.report.analysis, input->reader, &error) < 0)
        return cli_fail("%s", error.message);
    if (nt_side_finish(&input->side, nt_reader_damaged(input->reader)) < 0)
        return cli_fail("out of memory");
    if (!input->side.services.count)
        return cli_fail("no selected process was recorded %s; 'nettrace info' shows what the "
                        "traces cover",
                        name);
    return CLI_DONE;
}

/* The file is opened once for each side, since opening checks that it is none of their traces. */
static int write_file(const char *path, nt_buf *contents, const struct input *const *inputs) {
    NT_CLEANUP(cli_output_deinit) cli_output output = {0};
    int status = CLI_DONE;

    for (int side = 0; status == CLI_DONE && side < NT_SIDES; side++) {
        cli_output_deinit(&output);
        output = (cli_output){0};
        status = cli_output_open(&output, path, &inputs[side]->paths, false);
    }
    if (status != CLI_DONE)
        return status;

    int r = nt_buf_status(contents) ?: nt_buf_drain(contents, cli_output_sink(&output));
    return r < 0 ? cli_fail("cannot write %s: %s", path, strerror(-r)) : cli_output_commit(&output);
}

static int answer(const struct request *request, const struct input *const *inputs) {
    NT_CLEANUP(nt_diff_deinit) nt_diff diff;
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};
    int status = CLI_DONE;

    if (nt_diff_init(&diff, &inputs[NT_BASE]->side, &inputs[NT_AFTER]->side) < 0)
        return cli_fail("out of memory");
    if (request->folded) {
        nt_diff_render_folded(&out, &diff);
        status = out.size || out.failed
                     ? write_file(request->folded, &out, inputs)
                     : cli_fail("no service has CPU or thread samples on both sides");
    } else if (request->html) {
        status = nt_diff_render_page(&out, &diff, request->limit ?: PAGE_ROWS, &look) < 0
                     ? cli_fail("out of memory")
                     : write_file(request->html, &out, inputs);
    } else {
        if (request->json)
            nt_diff_render_json(&out, &diff, request->limit ?: SIZE_MAX);
        else
            nt_diff_render_text(&out, &diff, request->limit ?: TEXT_ROWS, &look);
        status = cli_print(&out, CLI_DONE);
    }
    if (status == CLI_DONE &&
        (nt_reader_damaged(inputs[NT_BASE]->reader) || nt_reader_damaged(inputs[NT_AFTER]->reader)))
        return cli_fail("the comparison covers only what could be read");
    return status;
}

static int compare(const cli_globals *globals, const struct request *request, int count,
                   char **arguments) {
    NT_CLEANUP(input_deinit) struct input base = {0};
    NT_CLEANUP(input_deinit) struct input after = {0};
    int status = choose_ranges(request, &base.chosen, &after.chosen);

    if (status == CLI_DONE)
        status = cli_inputs_find(globals, &after.paths, count, arguments);
    if (status == CLI_DONE && request->base_paths.count)
        status = cli_inputs_find(globals, &base.paths, (int)request->base_paths.count,
                                 request->base_paths.items);
    else if (status == CLI_DONE)
        status = cli_inputs_find(globals, &base.paths, count, arguments);
    if (status == CLI_DONE)
        status = read_side(request, &base, "in the base");
    if (status == CLI_DONE)
        status = read_side(request, &after, "in what is compared with the base");
    return status == CLI_DONE ? answer(request, (const struct input *[]){&base, &after}) : status;
}

static int run(const cli_globals *globals, int argc, char **argv) {
    struct request request = {.selection.chosen = {.with_context = true, .with_margins = true},
                              .start_up = NT_DIFF_START_UP};
    int status = read_options(&request, argc, argv);

    tzset();
    if (status == CLI_DONE && request.json + !!request.folded + !!request.html > 1)
        status = cli_usage("diff", "choose one of --json, --html and --folded");
    if (status == CLI_DONE)
        status = compare(globals, &request, argc - optind, argv + optind);
    cli_selection_deinit(&request.selection);
    free(request.base_paths.items);
    return status;
}

const cli_command cli_diff = {
    .name = "diff",
    .summary = "Say what changed between two times, or two sets of traces",
    .help = "Usage: nettrace diff [OPTION...] [PATH...]\n"
            "Compare each service with itself in a base: latency and failures by route, CPU by\n"
            "method, allocation, GC, exceptions, locks, dependencies and statements. Name the\n"
            "deploys, and leave out what is within noise.\n\n"
            "  --base-since TIME    the base is from this time\n"
            "  --base-until TIME    and up to this one, from which --since then counts\n"
            "  --base FILE          the base is in this file or folder; may be repeated\n"
            "  --start-up DURATION  leave out so much of each process's start (10s)\n"
            "  --json               print JSON instead of tables\n"
            "  --html FILE          write a page with a differential flame graph\n"
            "  --folded FILE        write stacks with two weights, for flamegraph.pl\n"
            "  -n, --limit N        changes of each service, or all (15; page 25; JSON all)\n"
            "\n" CLI_SELECTION_HELP "Examples:\n"
            "  nettrace diff --base-since 02:00 --base-until 03:00 --since 03:10 --until 03:30\n"
            "  nettrace diff --base-since -2h --since -15m --service checkout\n"
            "  nettrace diff --base before.nettrace after.nettrace\n",
    .run = run,
};
