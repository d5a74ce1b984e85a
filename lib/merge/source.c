#include "lib/merge/source.h"

#include <inttypes.h>

#include "lib/decode/layout.h"
#include "lib/merge/rows.h"

/* What happens to the events of one type, besides being queued as they are. */
enum {
    HANDLE_IGNORE = 0x01,
    HANDLE_HIDE = 0x02,
    HANDLE_PREVIEW = 0x04,
    HANDLE_REDACT = 0x08,
    HANDLE_WIDEN = 0x10,
    HANDLE_DUPLICATES = 0x20,
};

struct nt_source {
    nt_merger *merger;
    nt_source_options options;
    nt_parser *parser;
    nt_rows rows;
    nt_source_counts counts;
    int64_t shift;
    int64_t watermark;
    nt_interval credible;
    uint64_t revision;
    bool narrow; /* its pointers are narrower than the merger's */
    nt_buf redacted, widened;

    /* The last labels whose activity ids were moved to the host's pid, and the result. */
    nt_labels *labels, *moved_labels;
    const nt_process *moved_for;
};

static int on_header(void *context, const nt_header *header, nt_error *error NT_UNUSED) {
    nt_source *source = context;

    if (source->options.align)
        source->shift = nt_time_clamp(source->options.align(source->options.context, header));
    source->narrow = header->pointer_size < source->merger->options.pointer_size;
    source->rows.header = header;
    return 0;
}

static NT_NOINLINE nt_thread *meet_thread(nt_source *source, nt_thread_row *row) {
    nt_thread *thread = row->user = nt_rows_resolve(&source->rows, row);

    if (thread && thread->local_tid && !thread->tid && source->options.unknown_thread)
        source->options.unknown_thread(source->options.context, thread);
    return thread;
}

static inline nt_thread *thread_of(nt_source *source, nt_thread_row *row) {
    return NT_LIKELY(row->user) ? row->user : meet_thread(source, row);
}

static void on_thread_ended(void *context NT_UNUSED, nt_thread_row *row) {
    nt_thread_unref(row->user);
}

static bool gives_names(const nt_metadata *metadata) {
    nt_role role = nt_role_of(metadata);
    return role != NT_ROLE_NONE && role != NT_ROLE_EXCEPTION;
}

static unsigned handling_of(const nt_source *source, const nt_metadata *metadata) {
    nt_role role = nt_role_of(metadata);
    bool names = gives_names(metadata);
    unsigned handling = 0;

    /* The runtime sends this whenever any session stops, and it holds the command line. */
    if (role == NT_ROLE_PROCESS_INFO && source->options.process)
        return HANDLE_IGNORE;
    if (source->options.purpose == NT_SOURCE_NAMES)
        return names ? HANDLE_HIDE : HANDLE_IGNORE;
    if (source->options.purpose != NT_SOURCE_EVENTS)
        return names ? HANDLE_PREVIEW | HANDLE_HIDE : HANDLE_IGNORE;
    if (role == NT_ROLE_EXCEPTION && source->options.drop_exception_messages)
        handling |= HANDLE_REDACT;
    if (source->narrow && metadata->known_provider != NT_PROVIDER_OTHER)
        handling |= HANDLE_WIDEN;
    if (metadata->intake.dropped.from < metadata->intake.dropped.until)
        handling |= HANDLE_DUPLICATES;
    return handling;
}

static NT_NOINLINE int decide(nt_source *source, nt_metadata *metadata, nt_error *error) {
    if (source->options.process && metadata->known_provider == NT_PROVIDER_NETTRACED)
        return nt_fail(error, -EPERM, "the stream poses as the provider " NT_NAME_NETTRACED);
    if (source->options.duplicated)
        metadata->intake.dropped = source->options.duplicated(source->options.context, metadata);
    metadata->intake.handling = handling_of(source, metadata);
    metadata->intake.revision = source->revision;
    return 0;
}

/* Returns 1 if the event must still be queued, to take effect at its own time. */
static int preview(nt_source *source, const nt_event *event) {
    nt_thread *thread = thread_of(source, event->thread);

    if (!thread)
        return -ENOMEM;
    if (nt_role_of(event->metadata) == NT_ROLE_PROCESS_INFO)
        return nt_process_take_info(thread->process, event->payload);

    int r = nt_symbols_preview(&thread->process->symbols, event->metadata, event->payload);
    return r > 0 && source->options.purpose == NT_SOURCE_PREVIEW ? 0 : r;
}

/* Returns 1 if the event is to be queued, with `payload` as it should be stored. */
static int handle(nt_source *source, const nt_event *event, int64_t time, nt_span *payload) {
    const nt_metadata *metadata = event->metadata;
    unsigned handling = metadata->intake.handling;

    if (handling & HANDLE_IGNORE)
        return 0;
    if (handling & HANDLE_PREVIEW)
        return preview(source, event);
    if ((handling & HANDLE_HIDE) && nt_role_of(metadata) == NT_ROLE_MODULE_LOAD)
        source->counts.modules++;
    if (time >= metadata->intake.dropped.from && time < metadata->intake.dropped.until &&
        (handling & HANDLE_DUPLICATES)) {
        source->counts.duplicates++;
        return 0;
    }
    if ((handling & HANDLE_REDACT) && payload->size) {
        nt_buf_clear(&source->redacted);
        nt_exception_event_redact(&source->redacted, *payload);
        *payload = nt_buf_span(&source->redacted);
        payload->size = NT_MIN(payload->size, NT_LIMIT_PAYLOAD);
    }
    if (handling & HANDLE_WIDEN) {
        nt_buf_clear(&source->widened);
        if (nt_layout_widen(metadata, *payload, &source->widened) > 0 &&
            source->widened.size <= NT_LIMIT_PAYLOAD)
            *payload = nt_buf_span(&source->widened);
    }
    return source->redacted.failed || source->widened.failed ? -ENOMEM : 1;
}

/* Activity ids are checksummed with the pid that the stream shows, which may not be the host's. */
static NT_NOINLINE nt_labels *move_labels(nt_source *source, const nt_event *event,
                                          const nt_process *process) {
    if (source->labels == event->labels && source->moved_for == process)
        return source->moved_labels;

    nt_labels *moved = nt_labels_clone(event->labels);
    if (!moved)
        return NULL;
    nt_labels_change_pid(moved, event->thread->pid, process->identity.pid);
    nt_labels_unref(source->labels);
    nt_labels_unref(source->moved_labels);
    source->labels = nt_labels_ref(event->labels);
    source->moved_labels = moved;
    source->moved_for = process;
    return moved;
}

static NT_ALWAYS_INLINE int enqueue(nt_source *source, const nt_event *event, int64_t time,
                                    nt_span payload, bool hidden) {
    nt_thread *thread = thread_of(source, event->thread);
    nt_thread *capture = thread_of(source, event->capture);
    nt_labels *labels = event->labels;

    if (NT_UNLIKELY(!thread || !capture))
        return -ENOMEM;
    if (labels && event->thread->pid != thread->process->identity.pid &&
        !(labels = move_labels(source, event, thread->process)))
        return -ENOMEM;
    return nt_queue_push(&source->merger->queue, &(nt_record){.time = time,
                                                              .metadata = event->metadata,
                                                              .thread = thread,
                                                              .capture = capture,
                                                              .stack = event->stack,
                                                              .labels = labels,
                                                              .payload = payload.data,
                                                              .size = (uint32_t)payload.size,
                                                              .processor = event->processor,
                                                              .hidden = hidden});
}

static NT_NOINLINE int handle_and_enqueue(nt_source *source, const nt_event *event, int64_t time) {
    nt_span payload = event->payload;
    int r = handle(source, event, time, &payload);

    if (r <= 0)
        return r;
    return enqueue(source, event, time, payload, event->metadata->intake.handling & HANDLE_HIDE);
}

static NT_NOINLINE int fail_incredible(const nt_source *source, int64_t time, nt_error *error) {
    bool future = time >= source->credible.until;
    int64_t distance = future ? time - source->credible.until : source->credible.from - time;

    return nt_fail(error, -ERANGE, "an event's time is more than %" PRId64 " s %s",
                   distance / NT_SECOND, future ? "in the future" : "before its session began");
}

static int on_event(void *context, const nt_event *event, nt_error *error) {
    nt_source *source = context;
    int64_t time = nt_time_clamp(nt_event_true_time(event) + source->shift);

    if (NT_UNLIKELY(time < source->credible.from || time >= source->credible.until))
        return fail_incredible(source, time, error);
    if (NT_UNLIKELY(event->metadata->intake.revision != source->revision) &&
        decide(source, event->metadata, error) < 0)
        return -EPERM;
    source->counts.events++;
    if (event->sorted)
        source->watermark = NT_MAX(source->watermark, event->time);

    int r = NT_UNLIKELY(event->metadata->intake.handling)
                ? handle_and_enqueue(source, event, time)
                : enqueue(source, event, time, event->payload, false);
    return NT_UNLIKELY(r < 0) ? nt_fail_memory(error) : 0;
}

static int on_loss(void *context, nt_thread_row *row, int64_t time, uint32_t count,
                   nt_error *error) {
    nt_source *source = context;

    source->counts.lost += count;
    if (source->options.purpose != NT_SOURCE_EVENTS)
        return 0;
    time = NT_MAX(nt_time_clamp(time + source->shift), source->credible.from);

    nt_record record = {.time = NT_MIN(time, source->credible.until), .lost = count};
    record.thread = record.capture = thread_of(source, row);
    if (!record.thread || nt_queue_push(&source->merger->queue, &record) < 0)
        return nt_fail_memory(error);
    return 0;
}

static int on_sequence_point(void *context, int64_t time, nt_error *error NT_UNUSED) {
    nt_source *source = context;

    source->watermark = NT_MAX(source->watermark, time);
    return 0;
}

static const nt_parser_handler handler = {
    .header = on_header,
    .event = on_event,
    .loss = on_loss,
    .sequence_point = on_sequence_point,
    .thread_ended = on_thread_ended,
};

nt_source *nt_source_new(nt_merger *merger, const nt_source_options *options) {
    const nt_parser_options limits = {
        .memory_limit = options->memory_limit,
        .event_block_limit = options->process ? NT_LIMIT_LIVE_EVENT_BLOCK : 0,
        /* A runtime's stream often has no names before its rundown. */
        .awaited = options->purpose == NT_SOURCE_PREVIEW ? gives_names : NULL,
    };
    nt_source *source = malloc(sizeof(*source));

    if (!source)
        return NULL;
    *source = (nt_source){
        .merger = merger,
        .options = *options,
        .watermark = -NT_TIME_MAX,
        .credible = {-NT_TIME_MAX, NT_TIME_MAX + 1},
        .revision = 1,
    };
    nt_rows_init(&source->rows, merger, options->process, options->origin);
    source->parser = nt_parser_new(&handler, source, limits);
    if (!source->parser) {
        nt_source_free(source);
        return NULL;
    }
    return source;
}

void nt_source_free(nt_source *source) {
    if (!source)
        return;
    nt_parser_free(source->parser);
    nt_rows_deinit(&source->rows);
    nt_labels_unref(source->labels);
    nt_labels_unref(source->moved_labels);
    nt_buf_deinit(&source->redacted);
    nt_buf_deinit(&source->widened);
    free(source);
}

int nt_source_feed(nt_source *source, const void *data, size_t size, nt_error *error) {
    source->counts.bytes += size;
    return nt_parser_feed(source->parser, data, size, error);
}

int nt_source_finish(nt_source *source, nt_error *error) {
    int r = nt_parser_finish(source->parser, error);

    nt_parser_free(source->parser);
    source->parser = NULL;
    return r;
}

void nt_source_expect(nt_source *source, nt_interval credible) {
    source->credible = credible;
}

void nt_source_drop_exception_messages(nt_source *source, bool drop) {
    source->options.drop_exception_messages = drop;
    nt_source_revise(source);
}

void nt_source_revise(nt_source *source) {
    source->revision++;
}

int64_t nt_source_watermark(const nt_source *source) {
    if (source->watermark == -NT_TIME_MAX)
        return -NT_TIME_MAX;
    return nt_time_clamp(source->watermark + source->shift);
}

const nt_source_counts *nt_source_count(const nt_source *source) {
    return &source->counts;
}

const nt_parser *nt_source_parser(const nt_source *source) {
    return source->parser;
}
