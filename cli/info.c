#include <inttypes.h>

#include "cli/inputs.h"
#include "cli/progress.h"
#include "lib/base/json.h"
#include "lib/base/units.h"
#include "lib/merge/event-counts.h"

struct info {
    nt_event_counts counts;
    size_t files;
    uint64_t bytes;
    nt_header header;  /* This is the first file's. */
    nt_reader *reader; /* Only a selection needs one. */
};

static int count_file(struct info *info, const char *path, nt_progress progress) {
    NT_CLEANUP(nt_input_deinit) nt_input input;
    nt_parser *parser = nt_event_counts_begin(&info->counts);
    nt_error error;

    nt_input_init(&input, path);

    int r = parser ? nt_input_open(&input, false, &error) : nt_fail_memory(&error);
    if (r == 0)
        r = nt_input_parse(&input, parser, progress, &error);

    const nt_header *header = parser ? nt_parser_header(parser) : NULL;
    if (header && info->files++ == 0 && nt_header_copy(&info->header, header) < 0)
        r = nt_fail_memory(&error);
    info->bytes += input.offset;
    nt_event_counts_end(&info->counts);
    return r < 0 ? cli_fail("%s: %s", path, error.message) : CLI_DONE;
}

static int count_record(void *context, const nt_record *record, nt_error *error) {
    struct info *info = context;
    int64_t utc = nt_clock_to_utc(info->header.clock, record->time);

    return nt_event_counts_add(&info->counts, record, utc) < 0 ? nt_fail_memory(error) : 0;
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

static void put_json(nt_buf *out, const struct info *info) {
    const nt_event_counts *counts = &info->counts;
    nt_json *json = &(nt_json){.out = out, .spaced = true};
    char time[NT_RFC3339_SIZE];

    nt_json_open(json, NULL, '{');
    nt_json_number(json, "files", info->files);
    nt_json_number(json, "bytes", info->bytes);
    nt_json_number(json, "events", counts->events);
    nt_json_number(json, "lost", counts->lost);
    nt_json_number(json, "late", counts->late);
    nt_json_number(json, "truncated", counts->truncated);
    nt_json_text(json, "first", counts->events ? nt_time_rfc3339(counts->first, time) : NULL);
    nt_json_text(json, "last", counts->events ? nt_time_rfc3339(counts->last, time) : NULL);

    nt_json_open(json, "processes", '[');
    for (const nt_process_counts *of_process = NULL;
         (of_process = nt_dict_next(&counts->processes, of_process));) {
        if (!of_process->events && !of_process->lost)
            continue;
        nt_json_open(json, NULL, '{');
        nt_json_number(json, "pid", of_process->pid);
        nt_json_text(json, "name", nt_process_name(of_process->process));
        nt_process_labels_put_json(json, &of_process->process->labels);
        nt_json_number(json, "events", of_process->events);
        nt_json_number(json, "lost", of_process->lost);
        nt_json_close(json, '}');
    }
    nt_json_close(json, ']');

    nt_json_open(json, "providers", '[');
    for (const uint64_t *count = NULL; (count = nt_dict_next(&counts->providers, count));) {
        if (!*count)
            continue;
        nt_json_open(json, NULL, '{');
        nt_json_span(json, "name", nt_dict_key(count));
        nt_json_number(json, "events", *count);
        nt_json_close(json, '}');
    }
    nt_json_close(json, ']');

    nt_json_number(json, "version", info->header.version);
    nt_json_open(json, "header", '{');
    for (size_t i = 0; i < info->header.pairs.count; i++) {
        nt_json_key(json, nt_span_of(info->header.pairs.items[i].key));
        nt_json_text(json, NULL, info->header.pairs.items[i].value);
    }
    nt_json_close(json, '}');
    nt_json_close(json, '}');
    nt_buf_put_u8(out, '\n');
}

static void put_last_column(nt_buf *out, nt_span text) {
    nt_text_printable(out, text);
    nt_buf_put_u8(out, '\n');
}

static void put_summary(nt_buf *out, const struct info *info) {
    const nt_event_counts *counts = &info->counts;
    const char *host = nt_header_get(&info->header, NT_KEY_HOST);
    char text[NT_UNITS_TEXT_SIZE];
    char time[NT_RFC3339_SIZE];

    nt_buf_printf(out, "Files:   %zu, %s\n", info->files, nt_format_size(info->bytes, text));
    if (host) {
        nt_buf_put_text(out, "Host:    ");
        put_last_column(out, nt_span_of(host));
    }
    if (counts->events) {
        nt_buf_printf(out, "From:    %s\n", nt_time_rfc3339(counts->first, time));
        nt_buf_printf(out, "To:      %s (%s)\n", nt_time_rfc3339(counts->last, time),
                      nt_format_duration(counts->last - counts->first, text));
    }
    nt_buf_printf(out, "Events:  %" PRIu64 ", %" PRIu64 " lost, %" PRIu64 " late\n", counts->events,
                  counts->lost, counts->late);
    if (counts->truncated)
        nt_buf_printf(out, "         More may be lost, uncounted: %" PRIu64 " %s truncated\n",
                      counts->truncated,
                      nt_plural(counts->truncated, "session was", "sessions were"));
}

static void put_tables(nt_buf *out, const struct info *info) {
    NT_CLEANUP(nt_namesakes_deinit) nt_namesakes namesakes = {.scope = NT_PLACE_OF_PROCESS};
    NT_CLEANUP(nt_buf_deinit) nt_buf name = {0};
    const nt_event_counts *counts = &info->counts;

    for (const nt_process_counts *of_process = NULL;
         (of_process = nt_dict_next(&counts->processes, of_process));)
        nt_namesakes_add(&namesakes, &of_process->process->labels);
    put_summary(out, info);
    nt_buf_printf(out, "\n%10s %12s %10s  %s\n", "PID", "EVENTS", "LOST", "PROCESS");
    for (const nt_process_counts *of_process = NULL;
         (of_process = nt_dict_next(&counts->processes, of_process));) {
        if (!of_process->events && !of_process->lost)
            continue;
        nt_buf_printf(out, "%10" PRIu64 " %12" PRIu64 " %10" PRIu64 "  ", of_process->pid,
                      of_process->events, of_process->lost);
        nt_buf_clear(&name);
        nt_buf_put_text(&name, nt_process_name(of_process->process));
        nt_namesakes_put_place(&namesakes, &name, NT_PLACE_JOINT, &of_process->process->labels);
        put_last_column(out, nt_buf_span(&name));
        out->failed |= name.failed;
    }
    nt_buf_printf(out, "\n%23s  %s\n", "EVENTS", "PROVIDER");
    for (const uint64_t *count = NULL; (count = nt_dict_next(&counts->providers, count));) {
        if (!*count)
            continue;
        nt_buf_printf(out, "%23" PRIu64 "  ", *count);
        put_last_column(out, nt_dict_key(count));
    }
}

static int describe(const nt_paths *paths, const nt_selection *selection, bool json) {
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};
    struct info info = {0};

    nt_event_counts_init(&info.counts);

    int status = nt_selection_limits(selection) ? count_selection(&info, paths, selection)
                                                : count_all(&info, paths);
    if (info.files || status == CLI_DONE)
        (json ? put_json : put_tables)(&out, &info);
    nt_event_counts_deinit(&info.counts);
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
