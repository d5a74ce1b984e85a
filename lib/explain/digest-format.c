/*
 * The bytes of a digest. Numbers are varuints, times are varints that count from an earlier time,
 * and figures are 32-bit floats. Each list begins with its length. A text is its place in the list
 * of texts, from 1, or zero for none. The functions that write give the order of the members.
 */
#include <math.h>

#include "lib/base/text.h"
#include "lib/explain/digest.h"

/* Times stay within this, so that margins can be added to them and to their differences. */
#define TIME_MAX (NT_TIME_MAX - NT_DAY)

/* Figures stay within this, so that no sum of them overflows. */
#define FIGURE_MAX 1e24F

_Static_assert(NT_FIGURES == 32 && NT_SUBJECTS == 19, "raise NT_DIGEST_VERSION, then mend this");

/* One byte says how a process ended. */
enum {
    STILL_RUNNING,
    EXITED,
    EXITED_WITH_ERROR,
};

struct writer {
    nt_buf body, texts;
    nt_map places; /* This has the place of each text, by its address. */
};

struct reader {
    nt_cursor cursor;
    NT_ARRAY(const char *) texts;
    bool lacks_memory;
};

static void put_text(struct writer *writer, const char *text) {
    nt_map_entry *place = text ? nt_map_insert(&writer->places, (uintptr_t)text) : NULL;

    if (place && !place->number) {
        place->number = writer->places.count;
        nt_buf_put_string(&writer->texts, nt_span_of(text));
    }
    writer->body.failed |= text && !place;
    nt_buf_put_varuint(&writer->body, place ? place->number : 0);
}

static const char *get_text(struct reader *reader) {
    uint64_t place = nt_cursor_varuint(&reader->cursor);

    if (place > reader->texts.count)
        nt_cursor_fail(&reader->cursor);
    return place && !reader->cursor.failed ? reader->texts.items[place - 1] : NULL;
}

static void put_float(nt_buf *out, double figure, float least) {
    float bounded = fmaxf(fminf((float)figure, FIGURE_MAX), least);

    nt_buf_put(out, &bounded, sizeof(bounded));
}

static NT_ALWAYS_INLINE float get_float(nt_cursor *cursor, float least) {
    float figure;

    nt_cursor_copy(cursor, &figure, sizeof(figure));
    if (!(figure >= least && figure <= FIGURE_MAX))
        nt_cursor_fail(cursor);
    return figure;
}

static int64_t bounded_time(int64_t time) {
    return NT_MIN(NT_MAX(time, 0), TIME_MAX);
}

static void put_span(nt_buf *out, nt_interval span, int64_t base) {
    int64_t from = bounded_time(span.from);

    nt_buf_put_varint(out, from - bounded_time(base));
    nt_buf_put_varint(out, NT_MAX(bounded_time(span.until) - from, 0));
}

static nt_interval get_span(nt_cursor *cursor, int64_t base) {
    int64_t from = nt_time_clamp(base + nt_time_clamp(nt_cursor_varint(cursor)));
    int64_t until = from + nt_time_clamp(nt_cursor_varint(cursor));

    if (from >= 0 && until >= from && until <= TIME_MAX)
        return (nt_interval){from, until};
    nt_cursor_fail(cursor);
    return (nt_interval){0};
}

/* Each item of a list takes at least `item_size` bytes, which bounds the memory for it. */
static size_t get_length(nt_cursor *cursor, size_t item_size) {
    uint64_t length = nt_cursor_varuint(cursor);

    if (length > nt_cursor_left(cursor) / item_size)
        nt_cursor_fail(cursor);
    return cursor->failed ? 0 : length;
}

static void fail_memory(struct reader *reader) {
    reader->lacks_memory = true;
    nt_cursor_fail(&reader->cursor);
}

/* The time of the JIT is taken off the CPU time, which can leave less than none. */
static float least_of(nt_figure figure) {
    return figure == NT_USED ? -FIGURE_MAX : 0;
}

static void put_sum(struct writer *writer, const nt_sum *sum) {
    nt_buf *out = &writer->body;
    uint32_t present = 0;

    for (nt_figure figure = 0; figure < NT_FIGURES; figure++)
        present |= (uint32_t)(sum->figures[figure] != 0) << figure;
    nt_buf_put_u32(out, present);
    for (nt_figure figure = 0; figure < NT_FIGURES; figure++)
        if (present & (1U << figure))
            put_float(out, sum->figures[figure], least_of(figure));
    nt_buf_put_varuint(out, sum->count);
    for (size_t i = 0; i < sum->count; i++) {
        const nt_tally *tally = &sum->tallies[i];
        const float figures[] = {tally->count, tally->amount,  tally->squares,
                                 tally->most,  tally->flagged, tally->votes};

        nt_buf_put_u8(out, (uint8_t)tally->subject);
        put_text(writer, tally->name);
        put_text(writer, tally->route);
        for (size_t j = 0; j < NT_COUNT(figures); j++)
            put_float(out, figures[j], 0);
    }
}

static void get_sum(struct reader *reader, nt_sum *sum) {
    nt_cursor *cursor = &reader->cursor;
    uint32_t present = nt_cursor_u32(cursor);

    for (nt_figure figure = 0; figure < NT_FIGURES; figure++)
        if (present & (1U << figure))
            sum->figures[figure] = get_float(cursor, least_of(figure));

    size_t count = get_length(cursor, 6 * sizeof(float));
    if (count > (size_t)NT_SUBJECTS * NT_NAMES_IN_SLOT) {
        nt_cursor_fail(cursor);
        return;
    }
    if (count && !(sum->tallies = calloc(count, sizeof(*sum->tallies)))) {
        fail_memory(reader);
        return;
    }
    sum->count = sum->capacity = (uint32_t)count;
    for (size_t i = 0; i < count; i++) {
        nt_tally *tally = &sum->tallies[i];

        tally->subject = nt_cursor_u8(cursor);
        tally->name = get_text(reader);
        tally->route = get_text(reader);
        tally->count = get_float(cursor, 0);
        tally->amount = get_float(cursor, 0);
        tally->squares = get_float(cursor, 0);
        tally->most = get_float(cursor, 0);
        tally->flagged = get_float(cursor, 0);
        tally->votes = get_float(cursor, 0);
        if (tally->subject >= NT_SUBJECTS || !tally->name)
            nt_cursor_fail(cursor);
    }
}

static void put_reading(nt_buf *out, const nt_reading *reading, int64_t base) {
    size_t count = NT_READING_VALUES;

    while (count && !reading->values[count - 1])
        count--;
    nt_buf_put_u8(out, (uint8_t)reading->kind);
    put_span(out, reading->span, base);
    nt_buf_put_varuint(out, count);
    for (size_t i = 0; i < count; i++)
        nt_buf_put_varuint(out, reading->values[i]);
}

static nt_reading get_reading(nt_cursor *cursor, int64_t base) {
    nt_reading reading = {.kind = nt_cursor_u8(cursor)};

    reading.span = get_span(cursor, base);

    size_t count = get_length(cursor, 1);
    if (count > NT_READING_VALUES || reading.kind >= NT_DERIVED_KINDS ||
        !(NT_READING_KINDS & NT_WANT(reading.kind)))
        nt_cursor_fail(cursor);
    for (size_t i = 0; i < count && !cursor->failed; i++)
        reading.values[i] = nt_cursor_varuint(cursor);
    return reading;
}

static void put_process(struct writer *writer, const nt_digest_process *process) {
    nt_buf *out = &writer->body;
    int64_t base = process->span.from;

    put_text(writer, process->identity.boot_id);
    nt_buf_put_varuint(out, process->identity.pid);
    nt_buf_put_varuint(out, process->identity.start_time);
    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++)
        put_text(writer, process->labels[label]);
    put_span(out, process->span, 0);
    nt_buf_put_varuint(out, process->seen);
    nt_buf_put_u8(out, process->exited_with_error ? EXITED_WITH_ERROR
                       : process->exited          ? EXITED
                                                  : STILL_RUNNING);
    nt_buf_put_u8(out, process->has_served);
    nt_buf_put_varuint(out, process->peak_memory);
    nt_buf_put_varuint(out, process->memory_limit);
    nt_buf_put_varuint(out, process->suspects.count);
    for (size_t i = 0; i < process->suspects.count; i++) {
        put_span(out, process->suspects.items[i].span, base);
        nt_buf_put_u8(out, process->suspects.items[i].is_steady);
    }
    nt_buf_put_varuint(out, process->readings.list.count);
    for (size_t i = 0; i < process->readings.list.count; i++)
        put_reading(out, &process->readings.list.items[i], base);
    nt_buf_put_varuint(out, process->timeline.slots.count);
    for (size_t i = 0; i < process->timeline.slots.count; i++) {
        put_span(out, process->timeline.slots.items[i].span, base);
        put_sum(writer, &process->timeline.slots.items[i].sum);
    }
}

static void get_process(struct reader *reader, nt_digest_process *process) {
    nt_cursor *cursor = &reader->cursor;
    const char *boot_id = get_text(reader) ?: "";
    typeof(process->timeline.slots) *slots = &process->timeline.slots;

    if (*boot_id && strlen(boot_id) < NT_BOOT_ID_SIZE)
        memcpy(process->identity.boot_id, boot_id, strlen(boot_id));
    else
        nt_cursor_fail(cursor);
    process->identity.pid = nt_cursor_varuint(cursor);
    process->identity.start_time = nt_cursor_varuint(cursor);
    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++)
        process->labels[label] = get_text(reader);
    process->span = get_span(cursor, 0);
    process->seen = nt_cursor_varuint32(cursor);

    uint8_t end = nt_cursor_u8(cursor);
    process->exited = end != STILL_RUNNING;
    process->exited_with_error = end == EXITED_WITH_ERROR;
    process->has_served = nt_cursor_u8(cursor);
    process->peak_memory = nt_cursor_varuint(cursor);
    process->memory_limit = nt_cursor_varuint(cursor);

    int64_t base = process->span.from;
    for (size_t left = get_length(cursor, 1); left && !cursor->failed; left--) {
        nt_suspect suspect = {.span = get_span(cursor, base)};

        suspect.is_steady = nt_cursor_u8(cursor);
        if (!NT_ARRAY_PUSH(&process->suspects, suspect))
            fail_memory(reader);
    }
    for (size_t left = get_length(cursor, 1); left && !cursor->failed; left--)
        if (!NT_ARRAY_PUSH(&process->readings.list, get_reading(cursor, base)))
            fail_memory(reader);
    for (size_t left = get_length(cursor, 1); left && !cursor->failed; left--) {
        if (NT_ARRAY_PUSH(slots, (nt_slot){.span = get_span(cursor, base)}))
            get_sum(reader, &slots->items[slots->count - 1].sum);
        else
            fail_memory(reader);
    }
}

int nt_digest_write(const nt_digest *digest, nt_buf *out) {
    struct writer writer = {0};
    int64_t end = 0;

    nt_buf_put_varuint(&writer.body, digest->processes.count);
    for (size_t i = 0; i < digest->processes.count; i++) {
        put_process(&writer, &digest->processes.items[i]);
        end = NT_MAX(end, digest->processes.items[i].span.until);
    }
    nt_buf_put_varuint(out, NT_DIGEST_VERSION);
    nt_buf_put_varint(out, end);
    nt_buf_put_u8(out, digest->is_partial);
    nt_buf_put_u8(out, digest->filtered);
    nt_buf_put_varuint(out, writer.places.count);
    nt_buf_put_span(out, nt_buf_span(&writer.texts));
    nt_buf_put_span(out, nt_buf_span(&writer.body));
    out->failed |= writer.texts.failed || writer.body.failed;
    nt_buf_deinit(&writer.body);
    nt_buf_deinit(&writer.texts);
    nt_map_deinit(&writer.places);
    return nt_buf_status(out);
}

bool nt_digest_is_current(nt_span bytes) {
    nt_cursor cursor = nt_cursor_over(bytes.data, bytes.size);

    return nt_cursor_varuint(&cursor) == NT_DIGEST_VERSION;
}

bool nt_digest_ends_before(nt_span bytes, int64_t time) {
    nt_cursor cursor = nt_cursor_over(bytes.data, bytes.size);

    return nt_cursor_varuint(&cursor) == NT_DIGEST_VERSION && nt_cursor_varint(&cursor) < time;
}

static void get_texts(struct reader *reader, nt_host *host) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    for (size_t left = get_length(&reader->cursor, 1); left && !reader->cursor.failed; left--) {
        nt_buf_clear(&text);
        nt_text_clean(&text, nt_cursor_string(&reader->cursor));

        const char *kept = nt_host_keep(host, nt_buf_text(&text));
        if (!kept || text.failed || !NT_ARRAY_PUSH(&reader->texts, kept))
            fail_memory(reader);
    }
}

int nt_digest_read(nt_digest *digest, nt_span bytes, nt_host *host) {
    struct reader reader = {.cursor = nt_cursor_over(bytes.data, bytes.size)};
    nt_cursor *cursor = &reader.cursor;

    if (nt_cursor_varuint(cursor) != NT_DIGEST_VERSION)
        return cursor->failed ? -EBADMSG : -ESTALE;
    nt_cursor_varint(cursor); /* Only nt_digest_ends_before() needs the end. */
    digest->is_partial = nt_cursor_u8(cursor);
    digest->filtered = nt_cursor_u8(cursor);
    get_texts(&reader, host);
    for (size_t left = get_length(cursor, 1); left && !cursor->failed; left--) {
        if (NT_ARRAY_PUSH(&digest->processes, (nt_digest_process){0}))
            get_process(&reader, &digest->processes.items[digest->processes.count - 1]);
        else
            fail_memory(&reader);
    }
    free(reader.texts.items);
    if (reader.lacks_memory)
        return -ENOMEM;
    return cursor->failed || nt_cursor_left(cursor) ? -EBADMSG : 0;
}
