#include <inttypes.h>

#include "lib/base/text.h"
#include "lib/nettrace/metadata-codec.h"
#include "lib/nettrace/parser-private.h"

/* The allocator and the table add about this much to each entry. */
#define ENTRY_OVERHEAD 48

/* This is about what a row takes, with its slot in the table and a handler's data for it. */
#define THREAD_MEMORY 256

/* The array of activity ids grows by doubling, and has its size checked after so many. */
#define ACTIVITY_IDS_MEMORY (2 * sizeof(nt_activity_ids))
#define ACTIVITY_IDS_AT_ONCE 256

static void release_metadata(void *metadata, void *context NT_UNUSED) {
    nt_metadata_unref(metadata);
}

static void release_nothing(void *value NT_UNUSED, void *context NT_UNUSED) {
}

static void release_stack(void *stack, void *context NT_UNUSED) {
    nt_stack_unref(stack);
}

static void release_labels(void *labels, void *context NT_UNUSED) {
    nt_event_labels_unref(labels);
}

static void release_thread(void *value, void *context) {
    nt_thread_row *row = value;
    nt_parser *parser = context;

    if (parser->handler->thread_ended)
        parser->handler->thread_ended(parser->context, row);
    parser->recent_threads[row->tid % NT_PARSER_RECENT_THREADS] = NULL;
    parser->free_numbers.items[parser->free_numbers.count++] = row->number;
    parser->thread_memory -= THREAD_MEMORY + row->info.size;
    free(row);
}

static void flush_tables(nt_parser *parser, uint32_t flags) {
    nt_idmap_clear(&parser->stacks, release_stack, NULL);
    nt_idmap_clear(&parser->labels, release_labels, NULL);
    parser->activity_ids.count = 0;
    parser->window_memory = 0;
    if (flags & NT_SEQUENCE_POINT_FLUSH_THREADS)
        nt_idmap_clear(&parser->threads, release_thread, parser);
    if (flags & NT_SEQUENCE_POINT_FLUSH_METADATA) {
        nt_idmap_clear(&parser->unpicked, release_nothing, NULL);
        nt_idmap_clear(&parser->metadata, release_metadata, NULL);
        for (nt_metadata **variant = NULL; (variant = nt_dict_next(&parser->variants, variant));)
            nt_metadata_unref(*variant);
        nt_dict_deinit(&parser->variants);
        parser->metadata_memory = 0;
    }
}

void nt_parser_clear_tables(nt_parser *parser) {
    flush_tables(parser, NT_SEQUENCE_POINT_FLUSH_THREADS | NT_SEQUENCE_POINT_FLUSH_METADATA);
    free(parser->activity_ids.items);
    free(parser->free_numbers.items);
}

static int check_memory(nt_parser *parser, const uint8_t *at) {
    size_t tables = parser->metadata_memory + parser->window_memory + parser->thread_memory;

    if (tables <= parser->options.memory_limit)
        return 0;
    return nt_parser_fail(parser, -E2BIG, at,
                          "the stream's metadata, stacks and threads are past the limit of %zu KiB",
                          parser->options.memory_limit / NT_KIB);
}

static int fail_defined_twice(nt_parser *parser, const uint8_t *at, const char *what, uint64_t id) {
    return nt_parser_fail(parser, -EBADMSG, at, "%s %" PRIu64 " is defined twice", what, id);
}

int nt_parser_read_trace(nt_parser *parser, nt_cursor *block) {
    int r = nt_header_read(&parser->header, block);

    if (r < 0)
        return nt_parser_fail_row(parser, r, parser->unit, "the Trace block");
    parser->has_header = true;
    parser->last_time = parser->header.clock.time;
    if (!parser->handler->header)
        return 0;
    return parser->handler->header(parser->context, &parser->header, parser->error);
}

/*
 * `dotnet-trace collect-linux` gives each sample the Value 1, and the nanoseconds between two in
 * its Trace block. Our own rows state their unit, so that it outlasts a merge.
 */
static uint32_t sampling_interval(const nt_header *header) {
    const char *text = nt_header_get(header, NT_KEY_SAMPLING_RATE);
    uint64_t interval;

    if (text && nt_text_to_number(nt_span_of(text), &interval) && interval && interval <= NT_SECOND)
        return (uint32_t)interval;
    return NT_MILLISECOND;
}

int nt_parser_add_metadata(nt_parser *parser, nt_cursor row) {
    nt_metadata *metadata;
    uint32_t id;
    int r = nt_metadata_read(row, parser->v6, &id, &metadata);

    if (r < 0)
        return nt_parser_fail_row(parser, r, row.at, "a metadata row");
    if (nt_idmap_get(&parser->metadata, id))
        r = fail_defined_twice(parser, row.at, "metadata id", id);
    else if (!nt_idmap_add(&parser->metadata, id, metadata))
        r = nt_fail_memory(parser->error);
    if (r < 0) {
        nt_metadata_unref(metadata);
        return r;
    }
    if (metadata->known_provider == NT_PROVIDER_UNIVERSAL_CPU && !metadata->value_unit)
        metadata->value_unit = sampling_interval(&parser->header);
    if (parser->options.picks && !parser->options.picks(metadata) &&
        !nt_idmap_add(&parser->unpicked, id, metadata))
        return nt_fail_memory(parser->error);
    parser->metadata_memory += nt_metadata_memory(metadata);
    return check_memory(parser, row.at);
}

int nt_parser_read_metadata_v6(nt_parser *parser, nt_cursor *block) {
    int r = 0;

    nt_cursor_take(block, nt_cursor_u16(block));
    while (r == 0 && nt_cursor_left(block)) {
        nt_cursor row = nt_cursor_child(block, nt_cursor_u16(block));
        r = nt_parser_add_metadata(parser, row);
    }
    if (r == 0 && block->failed)
        return nt_parser_fail_row(parser, -EBADMSG, parser->unit, "a metadata block");
    return r;
}

int nt_parser_apply_overrides(nt_parser *parser, nt_metadata **metadata,
                              const nt_overrides *overrides, const uint8_t *at) {
    const nt_metadata *base = *metadata;
    uint64_t keywords = overrides->has_keywords ? overrides->keywords : base->keywords;
    int opcode = overrides->has_opcode ? overrides->opcode : base->opcode;
    uint8_t level = overrides->has_level ? overrides->level : base->level;
    uint8_t version = overrides->has_version ? overrides->version : base->version;
    const uint64_t key[] = {(uintptr_t)base, keywords, (uint64_t)opcode, level, version};
    nt_metadata **variant = nt_dict_insert(
        &parser->variants, (nt_span){(const uint8_t *)key, sizeof(key)}, sizeof(nt_metadata *));

    if (variant && !*variant && (*variant = nt_metadata_clone(base))) {
        (*variant)->keywords = keywords;
        (*variant)->opcode = opcode;
        (*variant)->level = level;
        (*variant)->version = version;
        parser->metadata_memory += nt_metadata_memory(base);
    }
    if (!variant || !*variant)
        return nt_fail_memory(parser->error);
    *metadata = *variant;
    return check_memory(parser, at);
}

static int read_stack(nt_parser *parser, nt_cursor *block, uint32_t id) {
    const uint8_t *at = block->at;
    size_t width = parser->header.pointer_size;
    nt_cursor frames = nt_cursor_child(block, nt_cursor_u32(block));
    size_t count = nt_cursor_left(&frames) / width;

    if (frames.failed || nt_cursor_left(&frames) % width)
        return nt_parser_fail_row(parser, -EBADMSG, at, "a stack");
    if (count > NT_LIMIT_FRAMES)
        return nt_parser_fail_row(parser, -E2BIG, at, "a stack");
    if (parser->options.strict && parser->v6 && nt_idmap_get(&parser->stacks, id))
        return fail_defined_twice(parser, at, "stack id", id);
    nt_stack_unref(nt_idmap_take(&parser->stacks, id));

    nt_stack *stack = nt_stack_new(count);
    if (!stack || !nt_idmap_add(&parser->stacks, id, stack)) {
        nt_stack_unref(stack);
        return nt_fail_memory(parser->error);
    }
    if (width == sizeof(uint64_t))
        nt_cursor_copy(&frames, stack->frames, count * width);
    else
        for (size_t i = 0; i < count; i++)
            stack->frames[i] = nt_cursor_u32(&frames);
    parser->window_memory += ENTRY_OVERHEAD + nt_stack_memory(stack);
    if (parser->handler->stack)
        parser->handler->stack(parser->context, stack);
    return check_memory(parser, at);
}

static int read_label_list(nt_parser *parser, nt_cursor *block, uint32_t id) {
    const uint8_t *at = block->at;

    if (id == 0)
        return nt_parser_fail(parser, -EBADMSG, at, "label list ids start at 1");
    if (id <= parser->activity_ids.count || nt_idmap_get(&parser->labels, id))
        return fail_defined_twice(parser, at, "label list", id);
    if (id == parser->activity_ids.count + 1) {
        if (!NT_ARRAY_PUSH(&parser->activity_ids, (nt_activity_ids){0}))
            return nt_fail_memory(parser->error);
        parser->window_memory += ACTIVITY_IDS_MEMORY;
    }

    nt_event_labels *labels = nt_event_labels_new();
    if (!labels || !nt_idmap_add(&parser->labels, id, labels)) {
        nt_event_labels_unref(labels);
        return nt_fail_memory(parser->error);
    }

    int r = nt_event_labels_read(block, parser->header.frequency, labels);
    if (r < 0)
        return nt_parser_fail_row(parser, r, at, "a label list");
    parser->window_memory += ENTRY_OVERHEAD + nt_event_labels_memory(labels);
    r = check_memory(parser, at);
    if (r == 0 && parser->handler->labels)
        r = parser->handler->labels(parser->context, labels, parser->error);
    return NT_MIN(r, 0);
}

/*
 * Reads up to `count` label lists from `id` on, for as long as they hold only activity ids and
 * continue that array. Returns how many it has read, or an error.
 */
static int read_activity_ids(nt_parser *parser, nt_cursor *block, uint32_t id, uint32_t count) {
    const uint8_t *at = block->at;
    nt_cursor lists = *block;
    size_t room = NT_MIN(count, NT_MIN(nt_cursor_left(block) / NT_GUID_SIZE, ACTIVITY_IDS_AT_ONCE));
    uint32_t done = 0;

    if (id != parser->activity_ids.count + 1)
        return 0;
    if (!NT_ARRAY_RESERVE(&parser->activity_ids, parser->activity_ids.count + room))
        return nt_fail_memory(parser->error);

    const nt_idmap others = parser->labels;
    nt_activity_ids *ids = parser->activity_ids.items;
    while (done < room && !(others.count && nt_idmap_get(&others, id + done)) &&
           nt_event_labels_read_ids(&lists, &ids[id - 1 + done]))
        done++;
    *block = lists;
    parser->activity_ids.count += done;
    parser->window_memory += done * ACTIVITY_IDS_MEMORY;
    return check_memory(parser, at) ?: (int)done;
}

static int check_block_end(nt_parser *parser, const nt_cursor *block) {
    if (block->failed || (parser->options.strict && nt_cursor_left(block)))
        return nt_parser_fail_row(parser, -EBADMSG, parser->unit, "the size of a block");
    return 0;
}

int nt_parser_read_stacks(nt_parser *parser, nt_cursor *block) {
    uint32_t id = nt_cursor_u32(block);
    uint32_t count = nt_cursor_u32(block);
    int r = 0;

    if (!parser->handler->event || parser->options.picks)
        return 0;
    for (; r == 0 && count; count--)
        r = read_stack(parser, block, id++);
    return r < 0 ? r : check_block_end(parser, block);
}

int nt_parser_read_labels(nt_parser *parser, nt_cursor *block) {
    uint32_t id = nt_cursor_u32(block);

    for (uint32_t count = nt_cursor_u32(block); count;) {
        int done = read_activity_ids(parser, block, id, count);

        if (done == 0)
            done = read_label_list(parser, block, id) ?: 1;
        if (done < 0)
            return done;
        id += (uint32_t)done;
        count -= (uint32_t)done;
    }
    return check_block_end(parser, block);
}

struct thread_info {
    uint8_t kind;
    nt_span key;
    nt_span text;
    uint64_t number;
};

/* An entry of an unknown kind has no size, so the rest of the row goes with it. */
static bool next_thread_info(nt_cursor *row, struct thread_info *info) {
    if (!nt_cursor_left(row))
        return false;
    *info = (struct thread_info){.kind = nt_cursor_u8(row)};
    if (info->kind == NT_THREAD_INFO_KEY_VALUE)
        info->key = nt_cursor_string(row);
    if (info->kind == NT_THREAD_INFO_KEY_VALUE || info->kind == NT_THREAD_INFO_NAME)
        info->text = nt_cursor_string(row);
    else if (info->kind == NT_THREAD_INFO_PID || info->kind == NT_THREAD_INFO_TID)
        info->number = nt_cursor_varuint(row);
    else
        return false;
    return !row->failed;
}

nt_span nt_thread_row_get(const nt_thread_row *row, const char *key) {
    nt_cursor cursor = nt_cursor_over(row->info.data, row->info.size);

    for (struct thread_info info; next_thread_info(&cursor, &info);)
        if (key ? info.kind == NT_THREAD_INFO_KEY_VALUE && nt_span_is(info.key, key)
                : info.kind == NT_THREAD_INFO_NAME)
            return info.text;
    return nt_span_of("");
}

static int add_thread(nt_parser *parser, uint64_t key, nt_span info, nt_thread_row **result) {
    nt_thread_row *row = malloc(sizeof(*row) + info.size);

    /* With room for every number to be free at once, releasing a row cannot fail. */
    if (!row || !NT_ARRAY_RESERVE(&parser->free_numbers, parser->thread_numbers + 1) ||
        !nt_idmap_add(&parser->threads, key, row)) {
        free(row);
        nt_fail_memory(parser->error);
        return -ENOMEM;
    }
    *row = (nt_thread_row){.pid = parser->header.pid, .info = {(uint8_t *)(row + 1), info.size}};
    row->number = parser->free_numbers.count
                      ? parser->free_numbers.items[--parser->free_numbers.count]
                      : parser->thread_numbers++;
    if (info.size)
        memcpy(row + 1, info.data, info.size);
    parser->thread_memory += THREAD_MEMORY + info.size;
    *result = row;
    return 0;
}

int nt_parser_find_thread(nt_parser *parser, uint64_t key, const uint8_t *at, nt_thread_row **row) {
    *row = nt_idmap_get(&parser->threads, key);
    if (*row)
        return 0;
    if (parser->v6) {
        nt_parser_fail(parser, -EBADMSG, at, "thread index %" PRIu64 " is not defined", key);
        return -EBADMSG;
    }

    int r = add_thread(parser, key, (nt_span){0}, row);
    if (r < 0)
        return r;
    (*row)->tid = key;
    return check_memory(parser, at);
}

static int read_thread(nt_parser *parser, nt_cursor *block) {
    const uint8_t *at = block->at;
    nt_cursor cursor = nt_cursor_child(block, nt_cursor_u16(block));
    uint64_t index = nt_cursor_varuint(&cursor);
    nt_thread_row *row;

    if (nt_idmap_get(&parser->threads, index) && !cursor.failed)
        return fail_defined_twice(parser, at, "thread index", index);

    int r = cursor.failed
                ? -EBADMSG
                : add_thread(parser, index, (nt_span){cursor.at, nt_cursor_left(&cursor)}, &row);
    for (struct thread_info info; r == 0 && next_thread_info(&cursor, &info);) {
        if (info.kind == NT_THREAD_INFO_PID)
            row->pid = info.number;
        else if (info.kind == NT_THREAD_INFO_TID)
            row->tid = info.number;
    }
    if (r < 0 || cursor.failed)
        return nt_parser_fail_row(parser, r < 0 ? r : -EBADMSG, at, "a thread row");
    return check_memory(parser, at);
}

int nt_parser_read_threads(nt_parser *parser, nt_cursor *block) {
    int r = 0;

    while (r == 0 && nt_cursor_left(block))
        r = read_thread(parser, block);
    return r;
}

int nt_parser_checkpoint(nt_parser *parser, nt_thread_row *thread, uint32_t sequence,
                         int64_t time) {
    uint32_t gap = sequence - thread->sequence;

    /* A number that steps back is a lower bound already passed, or a reused thread id. */
    if (gap == 0 || gap > INT32_MAX)
        return 0;
    thread->sequence = sequence;
    if (!parser->handler->event || !parser->handler->loss || parser->options.picks)
        return 0;
    return parser->handler->loss(parser->context, thread, time, gap, parser->error);
}

static int read_checkpoint(nt_parser *parser, nt_cursor *block, int64_t time, uint64_t *key) {
    const uint8_t *at = block->at;
    nt_thread_row *row;

    *key = parser->v6 ? nt_cursor_varuint(block) : nt_cursor_u64(block);
    uint32_t sequence = parser->v6 ? nt_cursor_varuint32(block) : nt_cursor_u32(block);
    if (block->failed)
        return nt_parser_fail_row(parser, -EBADMSG, at, "a thread's sequence number");

    int r = nt_parser_find_thread(parser, *key, at, &row);
    if (r < 0)
        return r;
    row->active = true;
    return nt_parser_checkpoint(parser, row, sequence, time);
}

int nt_parser_read_removed_threads(nt_parser *parser, nt_cursor *block) {
    while (nt_cursor_left(block)) {
        uint64_t index;
        int r = read_checkpoint(parser, block, parser->last_time, &index);

        if (r < 0)
            return r;
        release_thread(nt_idmap_take(&parser->threads, index), parser);
    }
    return 0;
}

static void keep_if_active(void *value, void *context) {
    nt_thread_row *row = value;
    nt_parser *parser = context;
    bool active = row->active;

    row->active = false;
    if (!active || !nt_idmap_add(&parser->threads, row->tid, row)) {
        /* Forgetting a live thread would make its next event look like a loss. */
        if (active)
            parser->status = -ENOMEM;
        release_thread(row, parser);
    }
}

int nt_parser_read_sequence_point(nt_parser *parser, nt_cursor *block) {
    int64_t time = nt_time_from_ticks((int64_t)nt_cursor_u64(block), parser->header.frequency);
    uint32_t flags = parser->v6 ? nt_cursor_u32(block) : 0;
    uint32_t count = nt_cursor_u32(block);
    bool lists_threads = count > 0;
    int r = 0;

    if (block->failed)
        return nt_parser_fail_row(parser, -EBADMSG, parser->unit, "a sequence point");
    for (uint64_t key; r == 0 && count; count--)
        r = read_checkpoint(parser, block, time, &key);
    if (r < 0)
        return r;

    /*
     * v4 never says that a thread has ended, but its sequence points list all that are alive. One
     * that is not listed, and has not written since the last, is gone.
     */
    if (!parser->v6 && lists_threads) {
        nt_idmap threads = parser->threads;

        parser->threads = (nt_idmap){0};
        nt_idmap_clear(&threads, keep_if_active, parser);
        if (parser->status < 0)
            return nt_fail_memory(parser->error);
    }
    flush_tables(parser, flags);
    if (!parser->handler->sequence_point)
        return 0;
    return parser->handler->sequence_point(parser->context, time, parser->error);
}
