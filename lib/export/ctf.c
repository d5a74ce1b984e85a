/*
 * CTF 1.8: a folder with the file `metadata` and a stream for each process. ctf-schema.c declares
 * the layout of what is written here.
 *
 * A stream is named NAME-PID, and an event Provider:Event. A packet's context has its time range,
 * `packet_seq_num`, `events_discarded` and `process`. An event's context has `pid`, `tid`,
 * `activity` and `stack`, innermost frame first. GUIDs, times and decimals are strings. A field's
 * name keeps only ASCII letters, digits and underscores, and a repeated one gets a number. An array
 * inside an array is a structure with the one field `value`. An event that arrives out of order
 * takes the time of the one before it, and keeps its own in `original_timestamp`.
 *
 * Timestamps are those of CLOCK_MONOTONIC, as in a kernel trace of the same boot. babeltrace2
 * merges traces by their offsets to UTC, which dotnet-trace's files give only to a millisecond.
 */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "lib/decode/scalar.h"
#include "lib/export/ctf-schema.h"
#include "lib/export/exporter.h"

#define METADATA_FILE "metadata"
#define FILE_NAME_PREFIX_MAX 48

#define PACKET_SIZE (64 * NT_KIB)
#define PACKET_CONTEXT_OFFSET 16
#define BITS_PER_BYTE 8

/* This limits all open packets together, which matters with thousands of processes. */
#define BUFFERED_MAX (16 * NT_MIB)

/* Past this many classes of one kind, only the shapes that are declared get more. */
#define CLASSES_MAX 256

/* This struct is written into each packet byte for byte. */
struct packet_context {
    int64_t begin, end;
    uint64_t content_bits, packet_bits;
    uint64_t number;
    uint64_t discarded; /* This counts all that the stream has lost so far. */
};

struct stream {
    nt_export_process process;
    struct packet_context context; /* It is the open packet's, or else the next one's. */
    nt_buf packet;                 /* It is empty if none is open. */
};

/* Event types with the same declaration share one kind, and so their CTF event classes. */
struct kind {
    nt_map classes; /* This has the id of the class for each shape. */
};

struct ctf {
    nt_export export;
    int64_t bias; /* Timestamps have no sign, so this is added to keep them above zero. */
    nt_dict kinds;
    nt_side_table kinds_by_metadata;
    uint32_t classes;
    size_t buffered;
    nt_buf payload; /* An event's class depends on its payload, so that is encoded first, here. */
};

static int begin(nt_export *export, const nt_record *first, nt_error *error) {
    struct ctf *ctf = (struct ctf *)export;
    const nt_header *header = export->options.header;

    ctf->bias = NT_MAX(-first->time, 0);
    nt_ctf_declare_trace(
        &ctf->export.text, header,
        (nt_clock){first->time + ctf->bias, nt_clock_to_utc(header->clock, first->time)});
    return nt_export_write(export, METADATA_FILE, &ctf->export.text, error);
}

/* Moves the stream's time on, but never back: readers refuse that. */
static void advance(struct stream *stream, int64_t time) {
    nt_buf *packet = &stream->packet;

    stream->context.end = NT_MAX(stream->context.end, time);
    if (packet->size)
        return;
    stream->context.begin = stream->context.end;
    nt_buf_put_u32(packet, NT_CTF_MAGIC);
    nt_buf_put_u32(packet, 0);
    nt_buf_put_u64(packet, stream->process.id);
    nt_buf_put(packet, &stream->context, sizeof(stream->context));
    nt_buf_put(packet, stream->process.name, strlen(stream->process.name) + 1);
}

static int close_packet(struct ctf *ctf, struct stream *stream, nt_error *error) {
    char file[FILE_NAME_PREFIX_MAX + sizeof("-4294967295")];

    snprintf(file, sizeof(file), "%.*s-%" PRIu32, FILE_NAME_PREFIX_MAX, stream->process.name,
             stream->process.id);
    for (char *at = file; *at; at++)
        if ((unsigned char)*at >= 0x80 || (!isalnum(*at) && (*at != '-' || at == file)))
            *at = '_';
    stream->context.content_bits = stream->packet.size * BITS_PER_BYTE;
    stream->context.packet_bits = stream->context.content_bits;
    nt_buf_patch(&stream->packet, PACKET_CONTEXT_OFFSET, &stream->context, sizeof(stream->context));
    stream->context.number++;

    int r = nt_export_write(&ctf->export, file, &stream->packet, error);
    nt_buf_deinit(&stream->packet);
    return r;
}

static int close_packets(nt_export *export, nt_error *error) {
    struct ctf *ctf = (struct ctf *)export;
    nt_export_process *process = NULL;
    int r = 0;

    while (r == 0 && (process = nt_export_ids_next(&export->ids, process)))
        if (((struct stream *)process)->packet.size)
            r = close_packet(ctf, (struct stream *)process, error);
    ctf->buffered = 0;
    return r;
}

/*
 * Readers place a loss between the ends of two packets, and give no count for one in the first
 * packet. So the open packet ends here, and an empty one carries the loss.
 */
static int lose(struct ctf *ctf, struct stream *stream, const nt_record *record, nt_error *error) {
    int64_t time = record->time + ctf->bias;
    int r = 0;

    if (stream->context.number == 0 && !stream->packet.size)
        advance(stream, time);
    if (stream->packet.size || stream->packet.failed)
        r = close_packet(ctf, stream, error);
    if (r < 0)
        return r;
    stream->context.discarded += record->lost;
    advance(stream, time);
    return close_packet(ctf, stream, error);
}

/* Each file and process has its own metadata objects, so kinds are found by their contents. */
static struct kind *find_kind(struct ctf *ctf, nt_metadata *metadata) {
    nt_side_entry *entry = nt_metadata_entry(&ctf->kinds_by_metadata, metadata);
    nt_buf *text = &ctf->export.text;

    if (NT_UNLIKELY(entry && !entry->pointer)) {
        nt_ctf_declare_event(text, metadata, 0, 0);
        if (!text->failed)
            entry->pointer = nt_dict_insert(&ctf->kinds, nt_buf_span(text), sizeof(struct kind));
        nt_buf_clear(text);
    }
    return entry ? entry->pointer : NULL;
}

static int find_class(struct ctf *ctf, nt_metadata *metadata, uint64_t shape, uint32_t *id,
                      nt_error *error) {
    struct kind *kind = find_kind(ctf, metadata);

    if (!kind)
        return -ENOMEM;
    if (kind->classes.count >= CLASSES_MAX && !nt_map_find(&kind->classes, shape))
        shape &= NT_CTF_DECLARED;

    nt_map_entry *class = nt_map_insert(&kind->classes, shape);
    if (!class)
        return -ENOMEM;
    *id = (uint32_t) class->number;
    if (*id)
        return 0;
    class->number = *id = ++ctf->classes;
    nt_ctf_declare_event(&ctf->export.text, metadata, shape, *id);
    return nt_export_write(&ctf->export, METADATA_FILE, &ctf->export.text, error);
}

static bool has_activity(const nt_record *record) {
    return record->labels && !nt_guid_is_zero(&record->labels->activity);
}

static void put_context(nt_buf *packet, const nt_record *record) {
    const nt_process *process = nt_record_process(record);
    size_t frames = nt_stack_depth(&process->symbols, record->stack);

    nt_buf_put_u64(packet, process->identity.pid);
    nt_buf_put_u64(packet, nt_thread_id(record->thread));
    if (has_activity(record))
        nt_scalar_put_activity(packet, &record->labels->activity, process->identity.pid);
    nt_buf_put_u8(packet, 0);
    nt_buf_put_u32(packet, (uint32_t)frames);
    for (size_t i = 0; i < frames; i++) {
        size_t start = packet->size;

        nt_symbols_put_frame(packet, &process->symbols, record->stack, i);
        nt_ctf_end_string(packet, start);
    }
}

static int add_event(struct ctf *ctf, struct stream *stream, const nt_record *record,
                     nt_error *error) {
    nt_buf *packet = &stream->packet;
    int64_t time = record->time + ctf->bias;
    size_t start = packet->size;
    uint32_t id;

    ctf->payload.size = 0;
    advance(stream, time);

    uint64_t shape = time < stream->context.end ? NT_CTF_LATE : 0;
    shape |= has_activity(record) ? 0 : NT_CTF_NO_ACTIVITY;
    shape |= nt_ctf_put_payload(&ctf->payload, record->metadata, nt_record_payload(record));

    int r = find_class(ctf, record->metadata, shape, &id, error);
    if (r < 0)
        return r;
    nt_buf_put_u32(packet, id);
    nt_buf_put_u64(packet, (uint64_t)stream->context.end);
    put_context(packet, record);
    if (shape & NT_CTF_LATE) {
        nt_buf_put_u64(packet, (uint64_t)time);
        ctf->export.counts.moved++;
    }
    nt_buf_put_span(packet, nt_buf_span(&ctf->payload));
    ctf->buffered += packet->size - start;
    return packet->failed || ctf->payload.failed ? -ENOMEM : 0;
}

static int take(nt_export *export, const nt_record *record, nt_error *error) {
    struct ctf *ctf = (struct ctf *)export;
    nt_export_thread *thread = nt_export_ids_find(&export->ids, record->thread);

    if (!thread)
        return -ENOMEM;

    struct stream *stream = (struct stream *)thread->process;
    if (!record->metadata)
        return lose(ctf, stream, record, error);

    int r = add_event(ctf, stream, record, error);
    if (r == 0 && stream->packet.size >= PACKET_SIZE)
        r = close_packet(ctf, stream, error);
    return r == 0 && ctf->buffered >= BUFFERED_MAX ? close_packets(export, error) : r;
}

static void deinit(nt_export *export) {
    struct ctf *ctf = (struct ctf *)export;

    for (nt_export_process *process = NULL; (process = nt_export_ids_next(&export->ids, process));)
        nt_buf_deinit(&((struct stream *)process)->packet);
    for (struct kind *kind = NULL; (kind = nt_dict_next(&ctf->kinds, kind));)
        nt_map_deinit(&kind->classes);
    nt_dict_deinit(&ctf->kinds);
    nt_side_table_deinit(&ctf->kinds_by_metadata);
    nt_buf_deinit(&ctf->payload);
}

const nt_exporter nt_exporter_ctf = {
    .size = sizeof(struct ctf),
    .process_size = sizeof(struct stream),
    .begin = begin,
    .take = take,
    .finish = close_packets,
    .deinit = deinit,
};
