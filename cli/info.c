#include <inttypes.h>

#include "cli/inputs.h"
#include "cli/progress.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/merge/census.h"

struct info {
    nt_census census;
    size_t files;
    uint64_t bytes;
    nt_header header;  /* of the first file */
    nt_reader *reader; /* only for a selection */
};

static int count_file(struct info *info, const char *path, nt_progress progress) {
    NT_CLEANUP(nt_input_deinit) nt_input input;
    nt_parser *parser = nt_census_begin(&info->census);
    nt_error error;

    nt_input_init(&input, path);

    int r = parser ? nt_input_open(&input, false, &error) : nt_fail_memory(&error);
    if (r == 0)
        r = nt_input_parse(&input, parser, progress, &error);

    const nt_header *header = parser ? nt_parser_header(parser) : NULL;
    if (header && info->files++ == 0 && nt_header_copy(&info->header, header) < 0)
        r = nt_fail_memory(&error);
    info->bytes += input.offset;
    nt_census_end(&info->census);
    return r < 0 ? cli_fail("%s: %s", path, error.message) : CLI_DONE;
}

static int count_record(void *context, const nt_record *record, nt_error *error) {
    struct info *info = context;
    int64_t utc = nt_clock_to_utc(info->header.clock, record->time);

    return nt_census_add(&info->census, record, utc) < 0 ? nt_fail_memory(error) : 0;
}

/* Selecting needs the reader: dotnet-trace's files name their process only at the end. */
static int count_selection(struct info *info, const nt_paths *paths,
                           const nt_selection *selection) {
    nt_error error;
    int status = cli_inputs_open(&info->reader, paths, selection);

    if (status != CLI_DONE)
        return status;
    if (nt_header_copy(&info->header, nt_reader_header(info->reader)) < 0)
        return cli_fail("out of memory");
    if (nt_reader_run(info->reader, (nt_consumer){count_record, info}, &error) < 0)
        return cli_fail("%s", error.message);
    info->files = nt_reader_files(info->reader, &info->bytes);
    return nt_reader_damaged(info->reader) ? CLI_FAILED : CLI_DONE;
}

static int count_all(struct info *info, const nt_paths *paths) {
    nt_progress progress = cli_progress_reading(paths);
    int status = CLI_DONE;

    for (size_t i = 0; i < paths->count; i++)
        if (count_file(info, paths->items[i], progress) != CLI_DONE)
            status = CLI_FAILED;
    return status;
}

static void put_json_time(nt_buf *out, const char *key, const nt_census *census, int64_t utc) {
    char text[NT_RFC3339_SIZE];

    if (census->events)
        nt_buf_printf(out, ", \"%s\": \"%s\"", key, nt_time_rfc3339(utc, text));
    else
        nt_buf_printf(out, ", \"%s\": null", key);
}

static void put_json_lists(nt_buf *out, const nt_census *census) {
    const char *comma = "";

    nt_buf_put_text(out, ", \"processes\": [");
    for (const nt_tally *tally = NULL; (tally = nt_dict_next(&census->processes, tally));) {
        if (!tally->events && !tally->lost)
            continue;
        nt_buf_printf(out, "%s{\"pid\": %" PRIu64 ", \"name\": ", comma, tally->pid);
        nt_text_json(out, nt_span_of(nt_process_name(tally->process)));
        nt_buf_printf(out, ", \"events\": %" PRIu64 ", \"lost\": %" PRIu64 "}", tally->events,
                      tally->lost);
        comma = ", ";
    }
    comma = "";
    nt_buf_put_text(out, "], \"providers\": [");
    for (const uint64_t *count = NULL; (count = nt_dict_next(&census->providers, count));) {
        if (!*count)
            continue;
        nt_buf_printf(out, "%s{\"name\": ", comma);
        nt_text_json(out, nt_dict_key(count));
        nt_buf_printf(out, ", \"events\": %" PRIu64 "}", *count);
        comma = ", ";
    }
    nt_buf_put_u8(out, ']');
}

static void put_json(nt_buf *out, const struct info *info) {
    const nt_census *census = &info->census;

    nt_buf_printf(out,
                  "{\"files\": %zu, \"bytes\": %" PRIu64 ", \"events\": %" PRIu64
                  ", \"lost\": %" PRIu64 ", \"late\": %" PRIu64,
                  info->files, info->bytes, census->events, census->lost, census->late);
    nt_buf_printf(out, ", \"truncated\": %" PRIu64, census->truncated);
    put_json_time(out, "first", census, census->first);
    put_json_time(out, "last", census, census->last);
    put_json_lists(out, census);
    nt_buf_printf(out, ", \"version\": %u, \"header\": {", info->header.version);
    for (size_t i = 0; i < info->header.pairs.count; i++) {
        nt_buf_put_text(out, i ? ", " : "");
        nt_text_json(out, nt_span_of(info->header.pairs.items[i].key));
        nt_buf_put_text(out, ": ");
        nt_text_json(out, nt_span_of(info->header.pairs.items[i].value));
    }
    nt_buf_put_text(out, "}}\n");
}

static void put_last_column(nt_buf *out, nt_span text) {
    nt_text_printable(out, text);
    nt_buf_put_u8(out, '\n');
}

static void put_summary(nt_buf *out, const struct info *info) {
    const nt_census *census = &info->census;
    const char *host = nt_header_get(&info->header, NT_KEY_HOST);
    char text[NT_UNITS_TEXT_SIZE];
    char time[NT_RFC3339_SIZE];

    nt_buf_printf(out, "Files:   %zu, %s\n", info->files, nt_format_size(info->bytes, text));
    if (host) {
        nt_buf_put_text(out, "Host:    ");
        put_last_column(out, nt_span_of(host));
    }
    if (census->events) {
        nt_buf_printf(out, "From:    %s\n", nt_time_rfc3339(census->first, time));
        nt_buf_printf(out, "To:      %s (%s)\n", nt_time_rfc3339(census->last, time),
                      nt_format_duration(census->last - census->first, text));
    }
    nt_buf_printf(out, "Events:  %" PRIu64 ", %" PRIu64 " lost, %" PRIu64 " late\n", census->events,
                  census->lost, census->late);
    if (census->truncated)
        nt_buf_printf(out, "         More may be lost, uncounted: %" PRIu64 " %s truncated\n",
                      census->truncated,
                      nt_plural(census->truncated, "session was", "sessions were"));
}

static void put_tables(nt_buf *out, const struct info *info) {
    const nt_census *census = &info->census;

    put_summary(out, info);
    nt_buf_printf(out, "\n%10s %12s %10s  %s\n", "PID", "EVENTS", "LOST", "PROCESS");
    for (const nt_tally *tally = NULL; (tally = nt_dict_next(&census->processes, tally));) {
        if (!tally->events && !tally->lost)
            continue;
        nt_buf_printf(out, "%10" PRIu64 " %12" PRIu64 " %10" PRIu64 "  ", tally->pid, tally->events,
                      tally->lost);
        put_last_column(out, nt_span_of(nt_process_name(tally->process)));
    }
    nt_buf_printf(out, "\n%23s  %s\n", "EVENTS", "PROVIDER");
    for (const uint64_t *count = NULL; (count = nt_dict_next(&census->providers, count));) {
        if (!*count)
            continue;
        nt_buf_printf(out, "%23" PRIu64 "  ", *count);
        put_last_column(out, nt_dict_key(count));
    }
}

static int describe(const nt_paths *paths, const nt_selection *selection, bool json) {
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};
    struct info info = {0};

    nt_census_init(&info.census);

    int status = nt_selection_limits(selection) ? count_selection(&info, paths, selection)
                                                : count_all(&info, paths);
    if (info.files || status == CLI_DONE)
        (json ? put_json : put_tables)(&out, &info);
    nt_census_deinit(&info.census);
    nt_reader_free(info.reader);
    nt_header_deinit(&info.header);
    return cli_print(&out, status);
}

static int run(const cli_globals *globals, int argc, char **argv) {
    static const struct option options[] = {{"json", no_argument, NULL, 'j'}, {0}};
    NT_CLEANUP(nt_strings_deinit) nt_paths paths = {0};
    NT_CLEANUP(cli_selection_deinit) cli_selection selection = {0};
    bool json = false;

    for (int option; (option = cli_selection_option(&selection, argc, argv, "", options)) != -1;) {
        if (option != 'j')
            return CLI_USAGE;
        json = true;
    }

    int status = cli_inputs_find(globals, &paths, argc - optind, argv + optind);
    return status == CLI_DONE ? describe(&paths, &selection.chosen, json) : status;
}

const cli_command cli_info = {
    .name = "info",
    .summary = "Count the events, losses and processes in traces",
    .help = "Usage: nettrace info [OPTION...] [PATH...]\n"
            "Count what traces hold, as it is stored.\n\n"
            "  --json  print JSON instead of tables\n\n" CLI_SELECTION_HELP "Example:\n"
            "  nettrace info /var/lib/nettraced\n",
    .run = run,
};
