#include "lib/merge/stream-source.h"

#include <inttypes.h>

#include "lib/decode/layout.h"
#include "lib/decode/null-strings.h"
#include "lib/decode/redact.h"
#include "lib/merge/rows.h"
#include "lib/runtime/universal.h"

enum {
    ACTION_IGNORE = 0x01,
    ACTION_HIDE = 0x02,
    ACTION_PREVIEW = 0x04,
    ACTION_REDACT = 0x08,
    ACTION_WIDEN = 0x10,
    ACTION_DEDUPLICATE = 0x20,
    ACTION_OBSERVE = 0x40,
    ACTION_RESTORE = 0x80,
    ACTION_DESCRIBE_MAPPING = 0x100,
    ACTION_DESCRIBE_EVENT = 0x200,
    ACTION_REWRITE_REQUEST = 0x400,
    ACTION_DROP_STACK = 0x800,
};

/* A plan is for the events of a type that is not simply pushed. It has no padding. */
struct plan {
    uint32_t actions;
    uint32_t tag;
    nt_interval duplicated[2];
};

struct nt_stream_source {
    nt_source base;
    nt_stream_source_options options;
    nt_parser *parser;
    int64_t shift;
    int64_t sorted_until; /* This is the watermark, on the stream's own timeline. */
    int64_t latest;
    nt_interval credible;
    int64_t skip_until, lead_until;
    bool narrow; /* The stream's pointers are narrower than the merger's. */

    nt_rows rows;
    NT_ARRAY(nt_thread *) threads; /* Each row's thread is at its number, with a reference. */
    NT_ARRAY(nt_thread *) earlier; /* So is that of the number's previous row, in a file. */
    nt_side_table types;           /* Each type of event points to its plan, or to NULL. */
    nt_dict plans;                 /* Few plans differ, so each is kept once. */
    nt_buf restored, rewritten, redacted, widened, completed;
    nt_map described; /* This has the runtime's own metadata for events that came without it. */
    nt_dict mapping_metadata; /* One such event serves all of a file's processes. */

    nt_event_labels *moved_labels; /* These are the last that move_labels() made. */
};

static int on_header(void *context, const nt_header *header, nt_error *error NT_UNUSED) {
    nt_stream_source *source = context;

    if (source->options.align)
        source->shift = nt_time_clamp(source->options.align(source->options.context, header));
    source->narrow = header->pointer_size < source->rows.merger->options.pointer_size;
    source->rows.header = header;
    return 0;
}

static NT_NOINLINE nt_thread *meet_thread(nt_stream_source *source, const nt_thread_row *row) {
    if (!NT_ARRAY_RESERVE(&source->threads, row->number + 1) ||
        (!source->options.process && !NT_ARRAY_RESERVE(&source->earlier, row->number + 1)))
        return NULL;

    nt_thread *thread = source->threads.items[row->number] = nt_rows_resolve(&source->rows, row);
    if (thread && thread->local_tid && (!thread->tid || !thread->name) &&
        source->options.unknown_thread)
        source->options.unknown_thread(source->options.context, thread);
    return thread;
}

static NT_ALWAYS_INLINE bool has_met(const nt_stream_source *source, const nt_thread_row *row) {
    return row->number < source->threads.capacity && source->threads.items[row->number];
}

static NT_ALWAYS_INLINE nt_thread *thread_of(nt_stream_source *source, const nt_thread_row *row) {
    if (NT_LIKELY(has_met(source, row)))
        return source->threads.items[row->number];
    return meet_thread(source, row);
}

/*
 * A file ends all its rows at each sequence point, though the threads live on. They are kept a
 * while longer, so that the holder of a lock is still known before it has written again.
 */
static void on_thread_ended(void *context, const nt_thread_row *row) {
    nt_stream_source *source = context;

    if (!has_met(source, row))
        return;

    nt_thread *ended = source->threads.items[row->number];
    source->threads.items[row->number] = NULL;
    if (source->options.process) {
        nt_thread_unref(ended);
    } else {
        nt_thread_unref(source->earlier.items[row->number]);
        source->earlier.items[row->number] = ended;
    }
}

static bool gives_names(const nt_metadata *metadata) {
    return nt_role_of(metadata) != NT_ROLE_NONE;
}

static struct plan choose_plan(const nt_stream_source *source, const nt_metadata *metadata) {
    const nt_stream_source_options *options = &source->options;
    nt_handling handling =
        options->classify ? options->classify(options->context, metadata) : (nt_handling){0};
    struct plan plan = {.actions = handling.observed ? ACTION_OBSERVE : 0, .tag = handling.tag};
    nt_role role = nt_role_of(metadata);

    if (role == NT_ROLE_MAPPING || role == NT_ROLE_MAPPING_METADATA)
        plan.actions |= ACTION_DESCRIBE_MAPPING;
    if (options->process && role == NT_ROLE_PROCESS_INFO) {
        /* The runtime sends this whenever any session stops, and it holds the command line. */
        plan.actions |= ACTION_IGNORE;
    } else if (options->purpose == NT_STREAM_RUNDOWN || options->purpose == NT_STREAM_PREVIEW) {
        plan.actions |= gives_names(metadata) ? ACTION_PREVIEW | ACTION_HIDE : ACTION_IGNORE;
    } else if (options->purpose == NT_STREAM_NAMES || handling.hidden) {
        plan.actions |= gives_names(metadata) ? ACTION_HIDE : ACTION_IGNORE;
    } else {
        if (!options->process && nt_layout_is_undescribed(metadata))
            plan.actions |= ACTION_DESCRIBE_EVENT;
        if (nt_null_strings_apply(metadata))
            plan.actions |= ACTION_RESTORE;
        if (nt_request_text_applies(metadata, options->request_privacy))
            plan.actions |= ACTION_REWRITE_REQUEST;
        if (handling.stackless)
            plan.actions |= ACTION_DROP_STACK;
        if (options->drop_exception_messages && nt_redact_applies(metadata))
            plan.actions |= ACTION_REDACT;
        if (source->narrow && metadata->known_provider != NT_PROVIDER_OTHER)
            plan.actions |= ACTION_WIDEN;
        for (size_t i = 0; i < NT_COUNT(plan.duplicated); i++) {
            plan.duplicated[i] = handling.duplicated[i];
            if (plan.duplicated[i].from < plan.duplicated[i].until)
                plan.actions |= ACTION_DEDUPLICATE;
        }
    }
    return plan;
}

/* Returns the provider's name if only the recorder may write this event, and otherwise NULL. */
static const char *reserved_name(const nt_metadata *metadata) {
    switch (metadata->known_provider) {
    case NT_PROVIDER_NETTRACED:
        return NT_NAME_NETTRACED;
    case NT_PROVIDER_UNIVERSAL_SYSTEM:
        return NT_NAME_UNIVERSAL_SYSTEM;
    case NT_PROVIDER_UNIVERSAL_CPU:
        return NT_NAME_UNIVERSAL_EVENTS;
    default:
        return NULL;
    }
}

static NT_NOINLINE int meet_type(nt_stream_source *source, nt_metadata *metadata, nt_error *error) {
    const char *reserved = source->options.process ? reserved_name(metadata) : NULL;

    if (reserved)
        return nt_fail(error, -EPERM, "the stream poses as the provider %s", reserved);

    struct plan plan = choose_plan(source, metadata);
    struct plan *kept = NULL;
    if (plan.actions) {
        kept = nt_dict_insert(&source->plans, (nt_span){(const uint8_t *)&plan, sizeof(plan)},
                              sizeof(plan));
        if (!kept)
            return nt_fail_memory(error);
        *kept = plan;
    }

    nt_side_entry *entry = nt_metadata_entry(&source->types, metadata);
    if (!entry)
        return nt_fail_memory(error);
    entry->pointer = kept;
    return 0;
}

/* Activity ids are checksummed with the pid that the stream shows, which may not be the host's. */
static NT_NOINLINE nt_event_labels *move_labels(nt_stream_source *source, const nt_event *event,
                                                const nt_process *process) {
    nt_event_labels *last = source->moved_labels;
    const nt_event_labels *given = event->labels;
    nt_activity_ids ids = {given->activity, given->related_activity};

    nt_guid_change_pid(&ids.activity, event->thread->pid, process->identity.pid);
    nt_guid_change_pid(&ids.related_activity, event->thread->pid, process->identity.pid);

    /* Nearly all labels are ids alone. The last ones serve again if they are equal, or not kept. */
    bool are_alike = last && nt_event_labels_are_ids(last) && nt_event_labels_are_ids(given);
    if (are_alike && last->refs > 1 && nt_guid_equal(&last->activity, &ids.activity) &&
        nt_guid_equal(&last->related_activity, &ids.related_activity))
        return last;
    if (!are_alike || last->refs > 1) {
        nt_event_labels_unref(last);
        if (!(last = source->moved_labels = nt_event_labels_clone(given)))
            return NULL;
    }
    last->activity = ids.activity;
    last->related_activity = ids.related_activity;
    return last;
}

static NT_ALWAYS_INLINE int push(nt_stream_source *source, const nt_event *event, int64_t time,
                                 nt_span payload, bool hidden) {
    nt_thread *thread = thread_of(source, event->thread);
    nt_thread *capture = thread;
    nt_event_labels *labels = event->labels;

    if (NT_UNLIKELY(!thread))
        return -ENOMEM;

    /* The events of `dotnet-trace collect-linux` are all captured by a thread of no process. */
    if (NT_UNLIKELY(event->capture != event->thread) &&
        (event->capture->pid || event->capture->tid) &&
        !(capture = thread_of(source, event->capture)))
        return -ENOMEM;
    if (labels && event->thread->pid != thread->process->identity.pid &&
        !(labels = move_labels(source, event, thread->process)))
        return -ENOMEM;

    const nt_record record = {.time = time,
                              .metadata = event->metadata,
                              .thread = thread,
                              .capture = capture,
                              .stack = event->stack,
                              .labels = labels,
                              .payload = payload.data,
                              .size = (uint32_t)payload.size,
                              .processor = event->processor,
                              .hidden = hidden};
    if (time >= source->lead_until || !event->sorted)
        return nt_source_push(&source->base, &record);

    /* Taking the address of a copy lets the compiler keep the above in registers. */
    const nt_record passed = record;
    source->base.events += !hidden;
    return nt_merger_pass(source->rows.merger, &passed);
}

/* Keeps a ProcessMappingMetadata event, or puts what one has said into a mapping's payload. */
static int describe_mapping(nt_stream_source *source, nt_role role, nt_span *payload) {
    if (role == NT_ROLE_MAPPING_METADATA)
        return nt_mapping_metadata_keep(&source->mapping_metadata, *payload);
    nt_buf_clear(&source->completed);
    if (nt_mapping_event_complete(&source->completed, *payload, &source->mapping_metadata))
        *payload = nt_buf_span(&source->completed);
    return nt_buf_status(&source->completed);
}

/* Returns the metadata that the runtime itself would have sent, or NULL when out of memory. */
static nt_metadata *describe_event(nt_stream_source *source, const nt_event *event) {
    const nt_metadata *given = event->metadata;
    uint8_t version = nt_layout_find_version(given, event->payload);
    nt_map_entry *entry = nt_map_insert(
        &source->described, (uint64_t)given->event_id << 16 | given->known_provider << 8 | version);

    if (!entry || entry->pointer)
        return entry ? entry->pointer : NULL;

    nt_metadata *metadata = nt_metadata_new(given->provider, given->event_id, "", (nt_fields){0});
    if (metadata) {
        metadata->keywords = given->keywords;
        metadata->level = given->level;
        metadata->version = version;
    }
    return entry->pointer = metadata;
}

/* The plan is copied, because `observe` may lead to nt_stream_source_revise(), which frees it. */
static NT_NOINLINE int follow_plan(nt_stream_source *source, const nt_event *event, int64_t time,
                                   const struct plan *kept) {
    const struct plan plan = *kept;
    nt_event described = *event;

    if ((plan.actions & ACTION_DESCRIBE_EVENT) &&
        !(described.metadata = describe_event(source, event)))
        return -ENOMEM;

    const nt_metadata *metadata = described.metadata;
    nt_span payload = event->payload;
    if ((plan.actions & ACTION_OBSERVE) &&
        !source->options.observe(source->options.context, event, time, plan.tag))
        return 0;
    if (plan.actions & ACTION_IGNORE)
        return 0;
    if ((plan.actions & ACTION_DEDUPLICATE) &&
        (nt_interval_has(plan.duplicated[0], time) || nt_interval_has(plan.duplicated[1], time)))
        return 0;
    if ((plan.actions & ACTION_DESCRIBE_MAPPING) &&
        describe_mapping(source, nt_role_of(metadata), &payload) < 0)
        return -ENOMEM;
    if (plan.actions & ACTION_PREVIEW) {
        nt_thread *thread = thread_of(source, event->thread);

        if (!thread)
            return -ENOMEM;
        if (nt_role_names_process(nt_role_of(metadata)))
            return nt_process_take_info(thread->process, nt_role_of(metadata), payload);

        /* A name that contradicts a known one is queued, to take effect at its own time. */
        int r = nt_symbols_preview(&thread->process->symbols, metadata, payload);
        if (r <= 0 || source->options.purpose == NT_STREAM_PREVIEW)
            return r;
    }
    if (plan.actions & ACTION_RESTORE) {
        nt_buf_clear(&source->restored);

        int r = nt_null_strings_restore(metadata, payload, &source->restored);
        if (r < 0)
            return r;
        if (r > 0 && source->restored.size <= NT_LIMIT_PAYLOAD)
            payload = nt_buf_span(&source->restored);
    }
    if ((plan.actions & ACTION_REWRITE_REQUEST) && payload.size) {
        nt_buf_clear(&source->rewritten);
        nt_request_text_apply(&source->rewritten, metadata, payload,
                              source->options.request_privacy);
        if (source->rewritten.failed)
            return -ENOMEM;
        payload =
            (nt_span){source->rewritten.data, NT_MIN(source->rewritten.size, NT_LIMIT_PAYLOAD)};
    }
    if (plan.actions & ACTION_DROP_STACK)
        described.stack = NULL;
    if ((plan.actions & ACTION_REDACT) && payload.size) {
        nt_buf_clear(&source->redacted);
        nt_redact(&source->redacted, metadata, payload);
        payload = (nt_span){source->redacted.data, NT_MIN(source->redacted.size, NT_LIMIT_PAYLOAD)};
    }
    if (plan.actions & ACTION_WIDEN) {
        nt_buf_clear(&source->widened);
        if (nt_layout_widen(metadata, payload, &source->widened) > 0 &&
            source->widened.size <= NT_LIMIT_PAYLOAD)
            payload = nt_buf_span(&source->widened);
    }
    if (source->redacted.failed || source->widened.failed)
        return -ENOMEM;
    return push(source, &described, time, payload, plan.actions & ACTION_HIDE);
}

static NT_NOINLINE int fail_incredible(const nt_stream_source *source, int64_t time,
                                       nt_error *error) {
    bool future = time >= source->credible.until;
    int64_t distance = future ? time - source->credible.until : source->credible.from - time;

    return nt_fail(error, -ERANGE, "an event's time is more than %" PRId64 " s %s",
                   distance / NT_SECOND, future ? "in the future" : "before its session began");
}

/* Returns whether the merger would learn nothing from an event whose type it has seen. */
static bool tells_nothing(const nt_stream_source *source, const nt_event *event) {
    return event->metadata->known_provider != NT_PROVIDER_NETTRACED &&
           !gives_names(event->metadata) && has_met(source, event->thread) &&
           has_met(source, event->capture);
}

static int on_event(void *context, const nt_event *event, nt_error *error) {
    nt_stream_source *source = context;
    int64_t time = nt_event_true_time(event) + source->shift;
    const nt_side_entry *type;
    bool is_first = false;
    int r;

    if (NT_UNLIKELY(!nt_interval_has(source->credible, time))) {
        time = nt_time_clamp(time);
        if (!nt_interval_has(source->credible, time))
            return fail_incredible(source, time, error);
    }
    while (NT_UNLIKELY(!(type = nt_side_table_find(&source->types, event->metadata)))) {
        if ((r = meet_type(source, event->metadata, error)) < 0)
            return r;
        is_first = true;
    }
    source->latest = NT_MAX(source->latest, time);
    if (event->sorted)
        source->sorted_until = NT_MAX(source->sorted_until, event->time);
    if (NT_UNLIKELY(time < source->skip_until) && !is_first && tells_nothing(source, event))
        return 0;

    const struct plan *plan = type->pointer;
    if (NT_LIKELY(!plan))
        r = push(source, event, time, event->payload, false);
    else
        r = plan->actions == ACTION_IGNORE ? 0 : follow_plan(source, event, time, plan);
    return NT_UNLIKELY(r < 0) ? nt_fail_memory(error) : 0;
}

static int on_loss(void *context, const nt_thread_row *row, int64_t time, uint32_t count,
                   nt_error *error) {
    nt_stream_source *source = context;

    /* The loss of events that would not have been shown is only counted. */
    if (source->options.purpose != NT_STREAM_EVENTS) {
        source->base.lost += count;
        return 0;
    }
    time = NT_MAX(nt_time_clamp(time + source->shift), source->credible.from);
    time = NT_MIN(time, source->credible.until);

    nt_thread *thread = thread_of(source, row);
    if (!thread || nt_source_lose(&source->base, thread, time, count) < 0)
        return nt_fail_memory(error);
    return 0;
}

static int on_sequence_point(void *context, int64_t time, nt_error *error NT_UNUSED) {
    nt_stream_source *source = context;

    source->sorted_until = NT_MAX(source->sorted_until, time);
    return 0;
}

static void on_stack(void *context, const nt_stack *stack) {
    const nt_stream_source *source = context;

    if (source->options.stack)
        source->options.stack(source->options.context, stack);
}

nt_stream_source *nt_stream_source_new(nt_merger *merger, const nt_stream_source_options *options) {
    static const nt_parser_handler handler = {
        .header = on_header,
        .event = on_event,
        .stack = on_stack,
        .loss = on_loss,
        .sequence_point = on_sequence_point,
        .thread_ended = on_thread_ended,
    };
    const nt_parser_options limits = {
        .memory_limit = options->memory_limit,
        .event_block_limit = options->process ? NT_LIMIT_LIVE_EVENT_BLOCK : 0,
        .picks = options->purpose == NT_STREAM_PREVIEW ? gives_names : NULL,
    };
    nt_stream_source *source = malloc(sizeof(*source));

    if (!source)
        return NULL;
    *source = (nt_stream_source){
        .base = nt_merger_source(merger),
        .options = *options,
        .parser = nt_parser_new(&handler, source, limits),
        .sorted_until = -NT_TIME_MAX,
        .latest = -NT_TIME_MAX,
        .skip_until = INT64_MIN,
        .lead_until = INT64_MIN,
        .credible = {-NT_TIME_MAX, NT_TIME_MAX + 1},
    };
    nt_rows_init(&source->rows, merger, options->process, options->origin);
    source->rows.file_end = options->file_end;
    if (!source->parser) {
        nt_stream_source_free(source);
        return NULL;
    }
    return source;
}

static void forget_plans(nt_stream_source *source) {
    nt_side_table_deinit(&source->types);
    nt_dict_deinit(&source->plans);
}

void nt_stream_source_free(nt_stream_source *source) {
    if (!source)
        return;
    nt_parser_free(source->parser);
    forget_plans(source);
    free(source->threads.items);
    for (size_t i = 0; i < source->earlier.capacity; i++)
        nt_thread_unref(source->earlier.items[i]);
    free(source->earlier.items);
    nt_rows_deinit(&source->rows);
    nt_event_labels_unref(source->moved_labels);
    nt_buf_deinit(&source->restored);
    nt_buf_deinit(&source->rewritten);
    nt_buf_deinit(&source->redacted);
    nt_buf_deinit(&source->widened);
    nt_buf_deinit(&source->completed);
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&source->described, entry));)
        nt_metadata_unref(entry->pointer);
    nt_map_deinit(&source->described);
    nt_dict_deinit(&source->mapping_metadata);
    free(source);
}

static void pass_on_watermark(nt_stream_source *source) {
    if (source->sorted_until > -NT_TIME_MAX)
        nt_source_promise(&source->base, nt_time_clamp(source->sorted_until + source->shift));
}

int nt_stream_source_feed(nt_stream_source *source, const void *data, size_t size,
                          nt_error *error) {
    int r = nt_parser_feed(source->parser, data, size, error);

    source->base.bytes += size;
    pass_on_watermark(source);
    return r;
}

int nt_stream_source_finish(nt_stream_source *source, nt_error *error) {
    int r = nt_parser_finish(source->parser, error);

    pass_on_watermark(source);
    nt_parser_free(source->parser);
    source->parser = NULL;
    nt_dict_deinit(&source->mapping_metadata);
    forget_plans(source);
    return r;
}

void nt_stream_source_expect(nt_stream_source *source, nt_interval credible) {
    source->credible = credible;
}

void nt_stream_source_skip(nt_stream_source *source, int64_t until) {
    source->skip_until = until;
}

void nt_stream_source_lead(nt_stream_source *source, int64_t until) {
    source->lead_until = until;
}

void nt_stream_source_revise(nt_stream_source *source, bool drop_exception_messages,
                             nt_request_privacy request_privacy) {
    source->options.request_privacy = request_privacy;
    source->options.drop_exception_messages = drop_exception_messages;
    forget_plans(source);
}

int64_t nt_stream_source_latest(const nt_stream_source *source) {
    return source->latest;
}

const nt_source *nt_stream_source_base(const nt_stream_source *source) {
    return &source->base;
}

const nt_parser *nt_stream_source_parser(const nt_stream_source *source) {
    return source->parser;
}
