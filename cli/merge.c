#include "cli/inputs.h"
#include "cli/output.h"
#include "lib/analysis/analysis.h"
#include "lib/base/text.h"
#include "lib/compose/composer.h"

struct merge {
    const nt_selection *selection;
    nt_reader *reader;
    nt_composer *composer;
    cli_output output;
    bool omit_cpu_samples;
    bool begun;
};

static NT_NOINLINE int flush(struct merge *merge, nt_error *error) {
    nt_buf *blocks = nt_composer_flush(merge->composer);

    if (!blocks)
        return nt_fail_memory(error);

    int r = nt_buf_drain(blocks, cli_output_sink(&merge->output));
    return r < 0 ? nt_fail_errno(error, r, "cannot write %s", merge->output.path) : 0;
}

static void put_patterns(nt_buf *out, const char *option, const nt_patterns *patterns) {
    for (size_t i = 0; i < patterns->count; i++)
        nt_buf_printf(out, "%s%s %s", out->size ? " " : "", option, patterns->items[i]);
}

/* The file still says what was being recorded, so it must also say what was cut from it. */
static int note_cut(nt_header *header, const nt_selection *selection) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    put_patterns(&text, "--provider", &selection->providers);
    put_patterns(&text, "--event", &selection->events);
    if (text.failed || !text.size)
        return nt_buf_status(&text);
    return nt_header_set(header, nt_span_of(NT_KEY_SELECTION),
                         nt_text_prefix(nt_buf_span(&text), NT_LIMIT_NAME));
}

static NT_NOINLINE int begin(struct merge *merge, int64_t time) {
    NT_CLEANUP(nt_header_deinit) nt_header header = {0};

    if (nt_header_copy(&header, nt_reader_header(merge->reader)) < 0 ||
        note_cut(&header, merge->selection) < 0)
        return -ENOMEM;
    header.clock = (nt_clock){time, nt_clock_to_utc(header.clock, time)};
    merge->begun = true;
    return nt_composer_begin(merge->composer, &header);
}

static int take(void *context, const nt_record *record, nt_error *error) {
    struct merge *merge = context;

    if ((NT_UNLIKELY(!merge->begun) && begin(merge, record->time) < 0) ||
        nt_composer_add(merge->composer, record) < 0)
        return nt_fail_memory(error);
    return nt_composer_buffered(merge->composer) < NT_COMPOSER_BLOCK_SIZE ? 0 : flush(merge, error);
}

static int take_in_range(void *context, void **state NT_UNUSED, const nt_record *record,
                         nt_error *error) {
    return take(context, record, error);
}

static int write_all(struct merge *merge, nt_error *error) {
    const nt_subscriber subscriber = {.copies = true, .context = merge, .take = take_in_range};
    NT_CLEANUP(nt_analysis_deinit) nt_analysis analysis;

    nt_analysis_init(&analysis, nt_reader_header(merge->reader)->clock);
    nt_analysis_subscribe(&analysis, &subscriber);
    merge->composer = nt_composer_new();
    if (!merge->composer)
        return nt_fail_memory(error);
    if (merge->omit_cpu_samples)
        nt_composer_omit_cpu_samples(merge->composer);

    /* Only a selection needs the analysis stage, to say what is in force where it begins. */
    int r = nt_selection_limits(merge->selection)
                ? nt_analysis_read(&analysis, merge->reader, error)
                : nt_reader_run(merge->reader, (nt_consumer){take, merge}, error);
    if (r < 0)
        return r;
    if (!merge->begun || nt_composer_empty(merge->composer))
        return nt_fail(error, -ENODATA, "there is no event %s%s",
                       nt_selection_limits(merge->selection) ? "in the selection" : "to write",
                       nt_composer_omitted(merge->composer) ? " but CPU samples" : "");
    nt_composer_advance(merge->composer,
                        NT_MIN(nt_reader_end(merge->reader), analysis.range.until));
    return nt_composer_end(merge->composer) < 0 ? nt_fail_memory(error) : flush(merge, error);
}

static int merge_files(const nt_paths *paths, const nt_selection *selection, const char *path,
                       bool omit_cpu_samples) {
    struct merge merge = {.selection = selection, .omit_cpu_samples = omit_cpu_samples};
    nt_error error;
    int status = cli_output_open(&merge.output, path, paths, true);

    if (status == CLI_DONE)
        status = cli_inputs_open(&merge.reader, paths, selection);
    if (status == CLI_DONE && write_all(&merge, &error) < 0)
        status = cli_fail("%s", error.message);
    if (status == CLI_DONE)
        status = cli_output_commit(&merge.output);
    if (status == CLI_DONE && nt_reader_damaged(merge.reader))
        status = cli_fail("%s holds all that could be read", path);
    nt_composer_free(merge.composer);
    nt_reader_free(merge.reader);
    cli_output_deinit(&merge.output);
    return status;
}

static int run(const cli_globals *globals, int argc, char **argv) {
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'},
        {"no-cpu-samples", no_argument, NULL, 'n'},
        {0},
    };
    NT_CLEANUP(nt_strings_deinit) nt_paths paths = {0};
    NT_CLEANUP(cli_selection_deinit)
    cli_selection selection = {.chosen = {.with_context = true, .with_margins = true}};
    const char *path = NULL;
    bool omit_cpu_samples = false;

    for (int option;
         (option = cli_selection_option(&selection, argc, argv, "o:", options)) != -1;) {
        if (option == 'o')
            path = optarg;
        else if (option == 'n')
            omit_cpu_samples = true;
        else
            return CLI_USAGE;
    }
    if (!path)
        return cli_usage(argv[0], "name the file to write with -o FILE");

    int status = cli_inputs_find(globals, &paths, argc - optind, argv + optind);
    return status == CLI_DONE ? merge_files(&paths, &selection.chosen, path, omit_cpu_samples)
                              : status;
}

const cli_command cli_merge = {
    .name = "merge",
    .summary = "Merge traces into one file that stands alone",
    .help =
        "Usage: nettrace merge [OPTION...] [PATH...] -o FILE\n"
        "Merge traces of any version into one NetTrace v6 file, in time order.\n\n"
        "  -o, --output FILE     the file to write, or - for standard output\n"
        "  --no-cpu-samples      leave out the kernel's CPU samples, which dotnet-trace\n"
        "                        cannot show\n\n" CLI_SELECTION_HELP "Examples:\n"
        "  nettrace merge web.nettrace worker.nettrace -o both.nettrace\n"
        "  nettrace merge --since 03:10 --until 03:15 --service checkout -o incident.nettrace\n",
    .run = run,
};
