#include "lib/nettrace/writer.h"

#include <assert.h>

/*
 * This is far enough below a block's limit for any one more row. Events are checked against it only
 * when their buffer must grow, so they can reach twice this.
 */
#define ROWS_SIZE_MAX (4 * NT_MIB)

_Static_assert(2 * ROWS_SIZE_MAX + NT_LIMIT_PAYLOAD < NT_LIMIT_BLOCK, "a block must hold its rows");

void nt_writer_deinit(nt_writer *writer) {
    nt_buf_deinit(&writer->out);
    nt_buf_deinit(&writer->metadata.rows);
    nt_buf_deinit(&writer->threads.rows);
    nt_buf_deinit(&writer->stacks.rows);
    nt_buf_deinit(&writer->labels.rows);
    nt_buf_deinit(&writer->events);
    *writer = (nt_writer){0};
}

int nt_writer_status(const nt_writer *writer) {
    bool failed = writer->out.failed || writer->events.failed || writer->metadata.rows.failed ||
                  writer->threads.rows.failed || writer->stacks.rows.failed ||
                  writer->labels.rows.failed;
    return failed ? -ENOMEM : 0;
}

static size_t begin_block(nt_writer *writer) {
    size_t start = writer->out.size;

    nt_buf_put_u32(&writer->out, 0);
    return start;
}

static void end_block(nt_writer *writer, size_t start, nt_block_kind kind) {
    if (writer->out.failed)
        return;

    size_t size = writer->out.size - start - NT_V6_BLOCK_HEADER_SIZE;
    uint32_t word = (uint32_t)size | (uint32_t)kind << NT_V6_BLOCK_SIZE_BITS;
    assert(size <= NT_LIMIT_BLOCK);
    nt_buf_patch(&writer->out, start, &word, sizeof(word));
    writer->flushed += NT_V6_BLOCK_HEADER_SIZE + size;
    writer->unsealed = kind == NT_BLOCK_EVENT || kind == NT_BLOCK_SEQUENCE_POINT;
}

void nt_writer_begin(nt_writer *writer, const nt_header *header) {
    writer->pointer_size = header->pointer_size;
    nt_buf_put_text(&writer->out, NT_MAGIC);
    nt_buf_put_u32(&writer->out, 0);
    nt_buf_put_u32(&writer->out, NT_V6_MAJOR);
    nt_buf_put_u32(&writer->out, 0);
    writer->flushed = NT_V6_STREAM_HEADER_SIZE;

    size_t start = begin_block(writer);
    nt_header_write_v6(&writer->out, header);
    end_block(writer, start, NT_BLOCK_TRACE);
}

static void flush_table(nt_writer *writer, nt_writer_table *table, nt_block_kind kind) {
    if (!table->rows.size)
        return;

    size_t start = begin_block(writer);
    if (kind == NT_BLOCK_METADATA) {
        nt_buf_put_u16(&writer->out, 0); /* This is the size of a header that has no use yet. */
    } else if (kind != NT_BLOCK_THREAD) {
        nt_buf_put_u32(&writer->out, table->flushed_id + 1);
        nt_buf_put_u32(&writer->out, table->last_id - table->flushed_id);
    }
    nt_buf_put_span(&writer->out, nt_buf_span(&table->rows));
    end_block(writer, start, kind);
    table->rows.size = 0;
    table->flushed_id = table->last_id;
}

static void flush(nt_writer *writer) {
    flush_table(writer, &writer->metadata, NT_BLOCK_METADATA);
    flush_table(writer, &writer->threads, NT_BLOCK_THREAD);
    flush_table(writer, &writer->stacks, NT_BLOCK_STACK);
    flush_table(writer, &writer->labels, NT_BLOCK_LABEL_LIST);
    writer->defined = 0;
    if (!writer->events.size)
        return;

    size_t start = begin_block(writer);
    nt_buf_put_u16(&writer->out, NT_EVENT_BLOCK_HEADER_SIZE);
    nt_buf_put_u16(&writer->out, NT_EVENT_BLOCK_COMPRESSED);
    nt_buf_put_u64(&writer->out, (uint64_t)writer->first_time);
    nt_buf_put_u64(&writer->out, (uint64_t)writer->previous.time);
    nt_buf_put_span(&writer->out, nt_buf_span(&writer->events));
    end_block(writer, start, NT_BLOCK_EVENT);
    writer->events.size = 0;
    writer->previous = (nt_writer_event){0};
}

void nt_writer_seal(nt_writer *writer) {
    flush(writer);
    if (!writer->unsealed)
        return;

    size_t start = begin_block(writer);
    nt_buf_put_u16(&writer->out, 0);
    end_block(writer, start, NT_BLOCK_METADATA);
}

static uint32_t begin_row(nt_writer *writer, nt_writer_table *table) {
    if (table->rows.size > ROWS_SIZE_MAX)
        flush(writer);
    writer->defined -= table->rows.size;
    return ++table->last_id;
}

static uint32_t end_row(nt_writer *writer, const nt_writer_table *table) {
    writer->defined += table->rows.size;
    return table->last_id;
}

static uint32_t add_row(nt_writer *writer, nt_writer_table *table, nt_span rest) {
    uint8_t encoded[NT_VARUINT_MAX_SIZE];
    size_t id_size = (size_t)(nt_store_varuint(encoded, begin_row(writer, table)) - encoded);

    assert(id_size + rest.size <= NT_V6_ROW_SIZE_MAX);
    nt_buf_put_u16(&table->rows, (uint16_t)(id_size + rest.size));
    nt_buf_put(&table->rows, encoded, id_size);
    nt_buf_put_span(&table->rows, rest);
    return end_row(writer, table);
}

uint32_t nt_writer_add_metadata(nt_writer *writer, nt_span row) {
    return add_row(writer, &writer->metadata, row);
}

uint32_t nt_writer_add_thread(nt_writer *writer, nt_span info) {
    return add_row(writer, &writer->threads, info);
}

uint32_t nt_writer_add_stack(nt_writer *writer, const nt_stack *stack) {
    nt_buf *rows = &writer->stacks.rows;

    begin_row(writer, &writer->stacks);
    nt_buf_put_u32(rows, (uint32_t)(stack->count * writer->pointer_size));
    if (writer->pointer_size == sizeof(uint64_t))
        nt_buf_put(rows, stack->frames, stack->count * sizeof(uint64_t));
    else
        for (size_t i = 0; i < stack->count; i++)
            nt_buf_put_u32(rows, (uint32_t)stack->frames[i]);
    return end_row(writer, &writer->stacks);
}

uint32_t nt_writer_add_labels(nt_writer *writer, nt_span list) {
    begin_row(writer, &writer->labels);
    nt_buf_put_span(&writer->labels.rows, list);
    return end_row(writer, &writer->labels);
}

uint8_t *nt_writer_make_room(nt_writer *writer, int64_t time, size_t size) {
    if (writer->events.size + size > ROWS_SIZE_MAX)
        flush(writer);
    if (!writer->events.size)
        writer->first_time = time;
    return nt_buf_reserve(&writer->events, size);
}

void nt_writer_sequence_point(nt_writer *writer, int64_t time,
                              const nt_writer_checkpoint *checkpoints, size_t count) {
    flush(writer);

    size_t start = begin_block(writer);
    nt_buf_put_u64(&writer->out, (uint64_t)time);
    nt_buf_put_u32(&writer->out, NT_SEQUENCE_POINT_FLUSH_THREADS);
    nt_buf_put_u32(&writer->out, (uint32_t)count);
    for (size_t i = 0; i < count; i++) {
        nt_buf_put_varuint(&writer->out, checkpoints[i].thread);
        nt_buf_put_varuint(&writer->out, checkpoints[i].sequence);
    }
    end_block(writer, start, NT_BLOCK_SEQUENCE_POINT);
    writer->threads.last_id = writer->threads.flushed_id = 0;
    writer->stacks.last_id = writer->stacks.flushed_id = 0;
    writer->labels.last_id = writer->labels.flushed_id = 0;
}

void nt_writer_end(nt_writer *writer) {
    nt_writer_seal(writer);
    end_block(writer, begin_block(writer), NT_BLOCK_END);
}
