#include "lib/store/reader.h"

#include "lib/base/text.h"
#include "lib/decode/layout.h"
#include "lib/merge/filter.h"
#include "lib/merge/stream-source.h"
#include "lib/store/prescan.h"
#include "lib/store/relevance.h"

/* Beyond this, records go out before their turn. Only a file without ordering hints gets near. */
#define QUEUE_LIMIT (256 * NT_MIB)

/* Files that overlap share this, so that what is queued stays in the processor's cache. */
#define READ_AHEAD (256 * NT_KIB)
#define READ_SIZE_MIN (4 * NT_KIB)

/* The daemon starts a new file when the wall clock steps by more than the first of these. */
#define SAME_BOOT_TOLERANCE (100 * NT_MILLISECOND)
#define SAME_CLOCK_TOLERANCE (2 * NT_MILLISECOND)

struct file {
    nt_input input;
    nt_prescan prescan;
    size_t number;
    int64_t shift;     /* from its timeline to ours */
    int64_t watermark; /* nothing that is left in it is older */
    nt_stream_source
        *preview; /* holds its processes, and so their names, until the real pass is done */
    nt_stream_source *source;
};

struct nt_reader {
    nt_reader_options options;
    nt_selection wide; /* This borrows the selection, with its margins, for choosing the files. */
    int64_t end;
    nt_header header;
    nt_merger merger;
    nt_filter filter;
    nt_unmatched unmatched;
    nt_consumer filtered;
    NT_ARRAY(struct file) files; /* by their first time */
    uint64_t bytes;
    size_t skipped; /* files outside the selection */
    size_t opened;
    NT_ARRAY(struct file *) active;
    bool damaged;
    uint8_t *data;
};

static void warn(nt_reader *reader, const struct file *file, const nt_error *error) {
    reader->damaged = true;
    if (reader->options.warn)
        reader->options.warn(reader->options.context, file->input.path, error);
}

static void close_file(struct file *file) {
    nt_stream_source_free(file->source);
    nt_stream_source_free(file->preview);
    file->source = file->preview = NULL;
    nt_prescan_deinit(&file->prescan);
    nt_input_deinit(&file->input);
}

/* The margin allows for a file that joins the timeline by its ticks and not by UTC. */
static bool is_outside(const nt_selection *selection, const nt_prescan *prescan) {
    nt_interval range = nt_selection_range(selection, prescan->header.clock);

    return prescan->first - SAME_BOOT_TOLERANCE >= range.until ||
           (prescan->certain && prescan->last + SAME_BOOT_TOLERANCE < range.from);
}

static int add_file(nt_reader *reader, const nt_paths *paths, size_t index, nt_error *error) {
    nt_relevance relevance = nt_relevance_of_path(&reader->wide, paths, index);
    struct file file = {.number = reader->files.count};
    const char *path = paths->items[index];

    if (relevance == NT_RELEVANCE_NONE) {
        reader->skipped++;
        return 0;
    }
    nt_input_init(&file.input, path);

    int r = nt_prescan_run(&file.prescan, &file.input, (nt_progress){0}, error);
    bool outside = r == 0 ? is_outside(&reader->wide, &file.prescan)
                          : r != -ENOMEM && relevance == NT_RELEVANCE_LATE;
    if (r == 0 && !outside && NT_ARRAY_PUSH(&reader->files, file)) {
        reader->bytes += file.input.size;
        return 0;
    }
    close_file(&file);
    if (outside) {
        reader->skipped++;
        return 0;
    }
    if (r == 0 || r == -ENOMEM)
        return nt_fail_memory(error);
    if (paths->count == 1)
        return nt_error_prefix(error, r, "%s", path);
    if (r != -ENODATA || !file.input.growing)
        warn(reader, &file, error);
    return 0;
}

static bool same_value(const nt_header *a, const nt_header *b, const char *key) {
    const char *first = nt_header_get(a, key);
    const char *second = nt_header_get(b, key);
    return first && second && strcmp(first, second) == 0;
}

static int64_t shift_between(const nt_header *reference, const nt_header *header) {
    int64_t shift =
        nt_time_clamp(nt_clock_from_utc(reference->clock, header->clock.utc) - header->clock.time);
    int64_t tolerance =
        same_value(reference, header, NT_KEY_BOOT_ID) ? SAME_BOOT_TOLERANCE : SAME_CLOCK_TOLERANCE;

    return llabs(shift) <= tolerance ? 0 : shift;
}

static int64_t end_of(const struct file *file) {
    return nt_time_clamp(file->prescan.last + file->shift);
}

static int compare_files(const void *a, const void *b) {
    const struct file *first = a;
    const struct file *second = b;

    if (first->watermark != second->watermark)
        return first->watermark < second->watermark ? -1 : 1;
    return first->number < second->number ? -1 : 1;
}

static bool is_shared(const nt_reader *reader, const nt_header *reference, const char *key) {
    for (size_t i = 0; i < reader->files.count; i++)
        if (!same_value(reference, &reader->files.items[i].prescan.header, key))
            return false;
    return strcmp(key, NT_KEY_PROCESS_ID) != 0;
}

/* TraceEvent sizes its GC tables by the count of processors, so the largest one stays. */
static int count_processors(nt_reader *reader) {
    const char *most = NULL;
    uint64_t highest = 0;

    for (size_t i = 0; i < reader->files.count; i++) {
        const char *text = nt_header_get(&reader->files.items[i].prescan.header, NT_KEY_PROCESSORS);
        uint64_t count;

        if (text && nt_text_to_number(nt_span_of(text), &count) && count > highest) {
            highest = count;
            most = text;
        }
    }
    return most ? nt_header_set(&reader->header, nt_span_of(NT_KEY_PROCESSORS), nt_span_of(most))
                : 0;
}

static int align_files(nt_reader *reader) {
    const nt_header *reference = &reader->files.items[0].prescan.header;
    nt_header *header = &reader->header;
    int64_t first = NT_TIME_MAX;
    int r = 0;

    for (size_t i = 1; i < reader->files.count; i++)
        if (reader->files.items[i].prescan.header.clock.utc < reference->clock.utc)
            reference = &reader->files.items[i].prescan.header;
    for (size_t i = 0; i < reader->files.count; i++) {
        struct file *file = &reader->files.items[i];

        file->shift = shift_between(reference, &file->prescan.header);
        file->watermark = nt_time_clamp(file->prescan.first + file->shift);
        first = NT_MIN(first, file->watermark);
        reader->end = NT_MAX(reader->end, end_of(file));
    }
    first = NT_MAX(first, nt_selection_range(reader->options.selection, reference->clock).from);
    header->clock = (nt_clock){first, nt_clock_to_utc(reference->clock, first)};
    for (size_t i = 0; r == 0 && i < reference->pairs.count; i++)
        if (is_shared(reader, reference, reference->pairs.items[i].key))
            r = nt_header_set(header, nt_span_of(reference->pairs.items[i].key),
                              nt_span_of(reference->pairs.items[i].value));
    qsort(reader->files.items, reader->files.count, sizeof(struct file), compare_files);
    return r < 0 ? r : count_processors(reader);
}

int nt_reader_open(nt_reader **out, const nt_paths *paths, const nt_reader_options *options,
                   nt_error *error) {
    static const nt_selection everything;
    nt_reader *reader = calloc(1, sizeof(*reader));
    nt_error cause;
    int r = 0;

    if (!reader || !(reader->data = nt_input_room())) {
        free(reader);
        return nt_fail_memory(error);
    }
    reader->options = *options;
    if (!options->selection)
        reader->options.selection = &everything;
    reader->wide = *reader->options.selection;
    if (reader->wide.with_margins) {
        reader->wide.since -= NT_SELECTION_MARGIN;
        reader->wide.until += NT_SELECTION_MARGIN;
    }
    reader->end = -NT_TIME_MAX;
    reader->filter.range.until = INT64_MAX;
    reader->header = (nt_header){
        .version = NT_V6_MAJOR,
        .frequency = NT_SECOND,
        .pointer_size = NT_LAYOUT_POINTER_SIZE,
        .clock = {.utc = reader->options.selection->since},
    };
    for (size_t i = 0; r == 0 && i < paths->count; i++)
        r = add_file(reader, paths, i, &cause);
    if (r == 0 && !reader->files.count && !reader->skipped)
        r = nt_fail(&cause, -ENODATA, "there is no trace to read");
    else if (r == 0 && reader->files.count && align_files(reader) < 0)
        r = nt_fail_memory(&cause);
    if (r < 0) {
        nt_reader_free(reader);
        return nt_fail(error, r, "%s", cause.message);
    }
    nt_merger_init(&reader->merger, (nt_merger_options){.pointer_size = reader->header.pointer_size,
                                                        .memory_limit = QUEUE_LIMIT});
    *out = reader;
    return 0;
}

void nt_reader_free(nt_reader *reader) {
    if (!reader)
        return;
    for (size_t i = 0; i < reader->files.count; i++)
        close_file(&reader->files.items[i]);
    free(reader->files.items);
    free(reader->active.items);
    free(reader->data);
    nt_filter_deinit(&reader->filter);
    nt_unmatched_deinit(&reader->unmatched);
    nt_merger_deinit(&reader->merger);
    nt_header_deinit(&reader->header);
    free(reader);
}

static int64_t align(void *context, const nt_header *header NT_UNUSED) {
    return ((const struct file *)context)->shift;
}

static int begin_pass(nt_reader *reader, struct file *file, nt_stream_source_purpose purpose,
                      nt_stream_source **source, nt_error *error) {
    *source =
        nt_stream_source_new(&reader->merger, &(nt_stream_source_options){.purpose = purpose,
                                                                          .origin = file->number,
                                                                          .file_end = end_of(file),
                                                                          .context = file,
                                                                          .align = align});
    if (!*source)
        return nt_fail_memory(error);
    return nt_input_open(&file->input, purpose == NT_STREAM_PREVIEW, error);
}

/* Returns 1 while there is more. */
static int feed(nt_reader *reader, struct file *file, nt_stream_source *source, nt_error *error) {
    size_t share = source == file->source ? READ_AHEAD / reader->active.count : SIZE_MAX;
    size_t wanted = NT_MIN(NT_MAX(share, READ_SIZE_MIN), NT_INPUT_READ_SIZE);
    ssize_t size = nt_input_read(&file->input, reader->data, wanted, error);

    if (size > 0) {
        int r = nt_stream_source_feed(source, reader->data, (size_t)size, error);
        return r < 0 ? r : 1;
    }

    int r = nt_stream_source_finish(source, size < 0 ? NULL : error);
    if (size < 0)
        return (int)size;
    return r == -ENODATA && file->input.growing ? 0 : r;
}

/* Damage ends a file, and only lack of memory ends the run. */
static int end_file(nt_reader *reader, struct file *file, int status, const nt_error *cause,
                    nt_error *error) {
    if (status < 0 && status != -ENOMEM)
        warn(reader, file, cause);
    close_file(file);
    return status == -ENOMEM ? nt_fail_memory(error) : 0;
}

static int open_next(nt_reader *reader, nt_error *error) {
    struct file *file = &reader->files.items[reader->opened++];
    nt_error cause;
    int r = begin_pass(reader, file, NT_STREAM_PREVIEW, &file->preview, &cause);

    for (bool more = r == 0; more; more = r > 0)
        r = feed(reader, file, file->preview, &cause);
    if (r != -ENOMEM)
        r = begin_pass(reader, file, NT_STREAM_EVENTS, &file->source, &cause);
    if (r == 0)
        nt_stream_source_skip(file->source, reader->filter.range.from);
    if (r == 0 && !NT_ARRAY_PUSH(&reader->active, file))
        r = -ENOMEM;
    return r < 0 ? end_file(reader, file, r, &cause, error) : 0;
}

/* Returns the earliest true time of a late event in the rest of the file. */
static int64_t late_floor(const struct file *file) {
    uint64_t offset = nt_parser_offset(nt_stream_source_parser(file->source));

    return nt_time_clamp(nt_prescan_late_floor(&file->prescan, offset) + file->shift);
}

/* Reads on in one file. No other file has anything left that is older than `others`. */
static int advance(nt_reader *reader, size_t index, int64_t others, nt_error *error) {
    struct file *file = reader->active.items[index];
    uint64_t offset = file->input.offset;
    nt_error cause;

    /* A runtime's own stream marks few events as sorted, so it has nothing to gain. */
    if (file->prescan.header.version >= NT_V6_MAJOR)
        nt_stream_source_lead(file->source, NT_MIN(others, late_floor(file)));

    int r = feed(reader, file, file->source, &cause);
    if (reader->options.progress.advance)
        reader->options.progress.advance(reader->options.progress.context,
                                         file->input.offset - offset);
    if (r <= 0) {
        reader->active.items[index] = reader->active.items[--reader->active.count];
        return end_file(reader, file, r, &cause, error);
    }

    int64_t watermark = NT_MIN(nt_stream_source_base(file->source)->watermark, late_floor(file));
    file->watermark = NT_MAX(file->watermark, watermark);
    return 0;
}

/*
 * Always reads on in the file that holds the others back, which keeps the queue short. Returns 1
 * once the selection has been passed.
 */
static int step(nt_reader *reader, nt_error *error) {
    bool can_open = reader->opened < reader->files.count;
    int64_t least = can_open ? reader->files.items[reader->opened].watermark : INT64_MAX;
    int64_t second_least = INT64_MAX;
    size_t behind = SIZE_MAX;

    for (size_t i = 0; i < reader->active.count; i++) {
        int64_t watermark = reader->active.items[i]->watermark;

        second_least = NT_MIN(second_least, NT_MAX(least, watermark));
        if (watermark <= least) {
            least = watermark;
            behind = i;
        }
    }

    int r = nt_merger_release(&reader->merger, least - 1, error);
    if (r < 0)
        return r;
    if (least > reader->filter.range.until)
        return 1;
    return behind == SIZE_MAX ? open_next(reader, error)
                              : advance(reader, behind, second_least, error);
}

static int see_and_filter(void *context, const nt_record *record, nt_error *error) {
    nt_reader *reader = context;

    if (nt_unmatched_any(&reader->unmatched) && nt_unmatched_see(&reader->unmatched, record) < 0)
        return nt_fail_memory(error);
    return reader->filtered.take(reader->filtered.context, record, error);
}

int nt_reader_run(nt_reader *reader, nt_consumer consumer, nt_error *error) {
    int r = 0;

    nt_filter_init(&reader->filter, reader->options.selection, reader->header.clock, consumer);
    reader->merger.options.consumer = reader->filtered = nt_filter_consumer(&reader->filter);
    if (reader->options.unmatched &&
        nt_unmatched_init(&reader->unmatched, reader->options.selection) < 0)
        return nt_fail_memory(error);
    if (nt_unmatched_any(&reader->unmatched))
        reader->merger.options.consumer = (nt_consumer){see_and_filter, reader};
    while (r == 0 && (reader->active.count || reader->opened < reader->files.count))
        r = step(reader, error);
    if (r >= 0)
        r = nt_merger_release(&reader->merger, INT64_MAX, error);
    if (r >= 0 && nt_unmatched_any(&reader->unmatched))
        reader->options.unmatched(reader->options.context, &reader->unmatched);
    return r;
}

const nt_header *nt_reader_header(const nt_reader *reader) {
    return &reader->header;
}

const nt_selection *nt_reader_selection(const nt_reader *reader) {
    return reader->options.selection;
}

int64_t nt_reader_end(const nt_reader *reader) {
    return NT_MIN(reader->end, reader->filter.range.until);
}

size_t nt_reader_files(const nt_reader *reader, uint64_t *bytes) {
    *bytes = reader->bytes;
    return reader->files.count;
}

bool nt_reader_damaged(const nt_reader *reader) {
    return reader->damaged;
}
