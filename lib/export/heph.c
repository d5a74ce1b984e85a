/*
 * Heph's trace format. Every event is a packet without length, and a span follows the event that
 * ends it. A Start is not held back for its span, so a request that never ended still shows.
 *
 * The `epoch` option comes first, and is the start of the traces or of the selection. Each thread
 * is a stream. Events with one activity id share a substream, and the others have substream 0.
 *
 *     Provider:Event     an event, with its fields and `_stack`
 *     Provider:Request   from RequestStart to RequestStop; the Stop's fields begin with `stop.`
 *     GC pause           with `Count`, `Depth`, `Reason` and `Type`
 *     Lock wait          with `_stack`
 *     Lost events        with `Count`
 *
 * Every packet also has `_pid`, `_tid` and `_process`, and `_activity` if there is one. A span that
 * had not ended has `Unfinished`. Booleans are 0 and 1.
 */
#include <xxhash.h>

#include "lib/decode/layout.h"
#include "lib/decode/scalar.h"
#include "lib/export/exporter.h"
#include "lib/export/heph-attributes.h"
#include "lib/export/heph-packet.h"

struct stream {
    nt_export_thread thread;
    uint32_t counter;
};

struct heph {
    nt_export export;
    nt_heph_attributes attributes;
};

/* Every packet begins with these, and with the description that is in the export's `text`. */
struct heading {
    nt_export_thread *thread;
    const nt_guid *activity; /* NULL or zero for none */
    int64_t start, end;
};

static int begin(nt_export *export, const nt_record *first NT_UNUSED, nt_error *error NT_UNUSED) {
    nt_heph_put_epoch(&export->out, (uint64_t)(export->origin.utc));
    return 0;
}

static void put_number(nt_buf *out, const char *name, uint64_t number) {
    nt_heph_begin_attribute(out, nt_span_of(name), NT_HEPH_UNSIGNED);
    nt_heph_put_number(out, number);
}

static void put_string(nt_buf *out, const char *name, nt_span text) {
    nt_heph_begin_attribute(out, nt_span_of(name), NT_HEPH_STRING);
    nt_heph_put_string(out, text);
}

static size_t begin_packet(struct heph *heph, struct heading heading) {
    const nt_export_process *process = heading.thread->process;
    bool has_activity = heading.activity && !nt_guid_is_zero(heading.activity);
    nt_buf *out = &heph->export.out;
    nt_heph_event event = {
        .stream = heading.thread->id,
        .counter = ((struct stream *)heading.thread)->counter++,
        .substream = has_activity ? XXH3_64bits(heading.activity, sizeof(nt_guid)) | 1 : 0,
        .start = nt_export_elapsed(&heph->export, heading.start),
        .end = nt_export_elapsed(&heph->export, heading.end),
        .description = nt_export_take_text(&heph->export),
    };
    size_t start = nt_heph_begin_event(out, &event);

    put_number(out, "_pid", process->pid);
    put_number(out, "_tid", heading.thread->tid);
    put_string(out, "_process", nt_span_of(process->name));
    if (has_activity) {
        nt_scalar_put_activity(&heph->export.text, heading.activity, process->pid);
        put_string(out, "_activity", nt_export_take_text(&heph->export));
    }
    return start;
}

static void put_stack(struct heph *heph, const nt_process *process, const nt_stack *stack) {
    if (!stack)
        return;
    nt_heph_begin_array(&heph->export.out, nt_span_of("_stack"), NT_HEPH_STRING,
                        (uint16_t)nt_stack_depth(&process->symbols, stack));
    for (size_t i = 0; i < nt_stack_depth(&process->symbols, stack); i++) {
        nt_symbols_put_frame(&heph->export.text, &process->symbols, stack, i);
        nt_heph_put_string(&heph->export.out, nt_export_take_text(&heph->export));
    }
}

/* The stream's counter skips the lost events. A packet follows, so the gap shows at its end too. */
static void put_loss(struct heph *heph, nt_export_thread *thread, const nt_record *record) {
    ((struct stream *)thread)->counter += record->lost;
    nt_buf_put_text(&heph->export.text, NT_EXPORT_LOSS);

    size_t start = begin_packet(heph, (struct heading){thread, NULL, record->time, record->time});
    put_number(&heph->export.out, "Count", record->lost);
    nt_heph_end(&heph->export.out, start);
}

static void put_event(struct heph *heph, nt_export_thread *thread, const nt_record *record) {
    const nt_guid *activity = record->labels ? &record->labels->activity : NULL;

    nt_buf_put_text(&heph->export.text, record->metadata->provider);
    nt_buf_put_u8(&heph->export.text, ':');
    nt_layout_put_name(&heph->export.text, record->metadata);

    size_t start =
        begin_packet(heph, (struct heading){thread, activity, record->time, record->time});
    nt_heph_attributes_put(&heph->attributes, &heph->export.out, "", record->metadata,
                           nt_record_payload(record));
    put_stack(heph, nt_record_process(record), record->stack);
    nt_heph_end(&heph->export.out, start);
    heph->export.counts.moved += record->time < heph->export.origin.time;
}

static int take(nt_export *export, const nt_record *record, nt_error *error NT_UNUSED) {
    nt_export_thread *thread = nt_export_ids_find(&export->ids, record->thread);

    if (!thread)
        return -ENOMEM;
    if (record->metadata)
        put_event((struct heph *)export, thread, record);
    else
        put_loss((struct heph *)export, thread, record);
    return 0;
}

static size_t put_activity(struct heph *heph, struct heading heading, const nt_derived *span) {
    const nt_record *stop = span->record;

    nt_buf_printf(&heph->export.text, "%s:", span->activity.provider);
    nt_buf_put_span(&heph->export.text, span->activity.name);
    heading.activity = &span->activity.id;

    size_t start = begin_packet(heph, heading);
    nt_heph_attributes_put(&heph->attributes, &heph->export.out, "", span->activity.metadata,
                           span->activity.payload);
    if (stop)
        nt_heph_attributes_put(&heph->attributes, &heph->export.out, "stop.", stop->metadata,
                               nt_record_payload(stop));
    return start;
}

static size_t put_pause(struct heph *heph, struct heading heading, const nt_gc *gc) {
    nt_buf_put_text(&heph->export.text, NT_EXPORT_GC_PAUSE);

    size_t start = begin_packet(heph, heading);
    if (gc->known) {
        put_number(&heph->export.out, "Count", gc->number);
        put_number(&heph->export.out, "Depth", gc->generation);
        put_number(&heph->export.out, "Reason", gc->reason);
        put_number(&heph->export.out, "Type", gc->type);
    }
    return start;
}

static size_t put_wait(struct heph *heph, struct heading heading, const nt_derived *wait) {
    nt_buf_put_text(&heph->export.text, NT_EXPORT_LOCK_WAIT);

    size_t start = begin_packet(heph, heading);
    put_stack(heph, wait->thread->process, wait->stack);
    return start;
}

static int notice(nt_export *export, nt_export_thread *thread, const nt_derived *span) {
    struct heph *heph = (struct heph *)export;
    struct heading heading = {thread, NULL, span->start, nt_derived_end(span)};
    size_t start;

    if (span->kind == NT_ACTIVITY)
        start = put_activity(heph, heading, span);
    else if (span->kind == NT_GC_PAUSE)
        start = put_pause(heph, heading, &span->gc);
    else
        start = put_wait(heph, heading, span);
    if (span->ending != NT_ENDED)
        put_number(&export->out, NT_EXPORT_UNFINISHED, 1);
    nt_heph_end(&export->out, start);
    return 0;
}

static void deinit(nt_export *export) {
    nt_heph_attributes_deinit(&((struct heph *)export)->attributes);
}

const nt_exporter nt_exporter_heph = {
    .size = sizeof(struct heph),
    .thread_size = sizeof(struct stream),
    .begin = begin,
    .take = take,
    .wanted = NT_WANT(NT_ACTIVITY) | NT_WANT(NT_GC_PAUSE) | NT_WANT(NT_LOCK_WAIT),
    .notice = notice,
    .deinit = deinit,
};
