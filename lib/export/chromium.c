/*
 * Chromium's Trace Event format, in JSON. Slices on one track must nest, so what may overlap lies
 * apart: GC pauses on a track of the process, samples on a second track of their thread, and
 * activities as asynchronous slices. Readers sort by time themselves.
 */
#include <inttypes.h>

#include "lib/base/text.h"
#include "lib/decode/layout.h"
#include "lib/decode/render.h"
#include "lib/decode/scalar.h"
#include "lib/export/chart.h"
#include "lib/export/exporter.h"

#define PHASE_METADATA 'M'
#define PHASE_INSTANT 'I' /* DevTools knows only this spelling */
#define PHASE_COUNTER 'C'
#define PHASE_COMPLETE 'X'
#define PHASE_ASYNC_BEGIN 'b'
#define PHASE_ASYNC_END 'e'

#define CATEGORY_RUNTIME "runtime"
#define CATEGORY_SAMPLES "samples"

struct process {
    nt_roster_process entry;
    bool named;
    uint32_t gc_track;
};

struct thread {
    nt_roster_thread entry;
    bool named;
    uint32_t sample_track;
    nt_chart chart;
};

struct chromium {
    nt_export export;
    uint64_t events;
    uint64_t activities;
};

/* Where and when an event is. */
struct place {
    uint32_t pid, tid;
    int64_t time;
};

static struct place place_of(const nt_roster_thread *thread, int64_t time) {
    return (struct place){thread->process->id, thread->id, time};
}

static void put_microseconds(nt_buf *out, uint64_t nanoseconds) {
    const char fraction[] = {'.', (char)('0' + nanoseconds / 100 % 10),
                             (char)('0' + nanoseconds / 10 % 10), (char)('0' + nanoseconds % 10)};

    nt_scalar_put_unsigned(out, nanoseconds / NT_MICROSECOND);
    nt_buf_put(out, fraction, sizeof(fraction));
}

/* Leaves the event's object open. */
static nt_buf *open_event(struct chromium *chromium, char phase, struct place place,
                          const char *category, nt_span name) {
    nt_buf *out = &chromium->export.out;

    nt_buf_put_text(out, chromium->events++ ? ",\n{\"ph\":\"" : "\n{\"ph\":\"");
    nt_buf_put_u8(out, (uint8_t)phase);
    nt_buf_put_text(out, "\",\"pid\":");
    nt_scalar_put_unsigned(out, place.pid);
    nt_buf_put_text(out, ",\"tid\":");
    nt_scalar_put_unsigned(out, place.tid);
    nt_buf_put_text(out, ",\"ts\":");
    put_microseconds(out, nt_export_elapsed(&chromium->export, place.time));
    nt_buf_put_text(out, ",\"cat\":");
    nt_text_json(out, nt_span_of(category));
    nt_buf_put_text(out, ",\"name\":");
    nt_text_json(out, name);
    return out;
}

static void put_name(struct chromium *chromium, struct place place, const char *key, nt_span name) {
    nt_buf *out = open_event(chromium, PHASE_METADATA, place, "__metadata", nt_span_of(key));

    nt_buf_put_text(out, ",\"args\":{\"name\":");
    nt_text_json(out, name);
    nt_buf_put_text(out, "}}");
}

static void name_process(struct chromium *chromium, struct place place, struct process *process) {
    if (!process->named)
        put_name(chromium, place, "process_name", nt_span_of(process->entry.name));
    process->named = true;
}

/* A thread has a track only once there is something on it. */
static struct place on_thread(struct chromium *chromium, nt_roster_thread *entry, int64_t time) {
    struct thread *thread = (struct thread *)entry;
    struct place place = place_of(entry, time);

    if (!thread->named) {
        name_process(chromium, place, (struct process *)entry->process);
        nt_roster_put_thread(&chromium->export.text, entry);
        put_name(chromium, place, "thread_name", nt_export_take_text(&chromium->export));
    }
    thread->named = true;
    return place;
}

/* Makes the track at its first use, named by `text`. */
static uint32_t add_track(struct chromium *chromium, nt_roster_process *process) {
    struct place place = {process->id, nt_roster_spare_id(&chromium->export.roster),
                          chromium->export.origin.time};

    name_process(chromium, place, (struct process *)process);
    put_name(chromium, place, "thread_name", nt_export_take_text(&chromium->export));
    return place.tid;
}

static void put_stack(struct chromium *chromium, const nt_process *process, const nt_stack *stack) {
    nt_buf *out = &chromium->export.out;

    nt_buf_put_text(out, "\"stack\":[");
    for (size_t i = 0; stack && i < stack->count; i++) {
        nt_buf_put(out, ",", i > 0);
        nt_symbols_put_frame(&chromium->export.text, &process->symbols, stack->frames[i]);
        nt_text_json(out, nt_export_take_text(&chromium->export));
    }
    nt_buf_put_u8(out, ']');
}

/* Ends the event. */
static void put_fields(nt_buf *out, const nt_metadata *metadata, nt_span payload) {
    nt_buf_put_text(out, ",\"args\":");
    nt_render_json(out, nt_layout_of(metadata).fields, payload);
    nt_buf_put_u8(out, '}');
}

static void put_counter(struct chromium *chromium, struct place place, const char *name,
                        uint64_t bytes) {
    nt_buf_printf(open_event(chromium, PHASE_COUNTER, place, CATEGORY_RUNTIME, nt_span_of(name)),
                  ",\"args\":{\"bytes\":%" PRIu64 "}}", bytes);
}

static int put_usage(struct chromium *chromium, struct place place, const nt_record *record) {
    nt_story story;
    int r =
        nt_story_read(record->metadata, nt_record_payload(record), &chromium->export.text, &story);

    nt_buf_clear(&chromium->export.text);
    if (r > 0 && story.kind == NT_STORY_USAGE && story.rss >= 0)
        put_counter(chromium, place, "Resident memory", (uint64_t)story.rss);
    return NT_MIN(r, 0);
}

/* The others are shown as slices, or only name code. The sampler suspends 1,000 times a second. */
static bool is_instant(const nt_metadata *metadata) {
    uint32_t id = metadata->event_id;

    if (metadata->known_provider == NT_PROVIDER_RUNTIME)
        return id != NT_CLR_GC_SUSPEND_START && id != NT_CLR_GC_SUSPEND_STOP &&
               id != NT_CLR_GC_RESTART_START && id != NT_CLR_GC_RESTART_STOP &&
               id != NT_CLR_EXCEPTION_THROWN;
    return metadata->known_provider != NT_PROVIDER_SAMPLER &&
           metadata->known_provider != NT_PROVIDER_RUNDOWN &&
           metadata->known_provider != NT_PROVIDER_EVENTPIPE;
}

static int take(nt_export *export, const nt_record *record, nt_error *error NT_UNUSED) {
    struct chromium *chromium = (struct chromium *)export;
    const nt_metadata *metadata = record->metadata;
    nt_roster_thread *thread = nt_roster_find(&export->roster, record->thread);

    if (!thread || (metadata && !is_instant(metadata)))
        return thread ? 0 : -ENOMEM;

    struct place place = on_thread(chromium, thread, record->time);
    if (!metadata) {
        open_event(chromium, PHASE_INSTANT, place, NT_NAME_NETTRACED, nt_span_of(NT_EXPORT_LOSS));
        nt_buf_printf(&export->out, ",\"s\":\"t\",\"args\":{\"Count\":%" PRIu32 "}}", record->lost);
        return 0;
    }
    export->counts.moved += record->time < export->origin.time;
    nt_layout_put_name(&chromium->export.text, metadata);
    open_event(chromium, PHASE_INSTANT, place, metadata->provider,
               nt_export_take_text(&chromium->export));
    nt_buf_put_text(&export->out, ",\"s\":\"t\"");
    put_fields(&export->out, metadata, nt_record_payload(record));
    return metadata->known_provider == NT_PROVIDER_NETTRACED ? put_usage(chromium, place, record)
                                                             : 0;
}

/* Leaves the slice's arguments open. */
static nt_buf *open_slice(struct chromium *chromium, struct place place, nt_span name,
                          const nt_happening *happening) {
    nt_buf *out = open_event(chromium, PHASE_COMPLETE, place, CATEGORY_RUNTIME, name);

    nt_buf_put_text(out, ",\"dur\":");
    put_microseconds(out, nt_export_elapsed(&chromium->export, nt_happening_end(happening)) -
                              nt_export_elapsed(&chromium->export, happening->start));
    nt_buf_put_text(out, ",\"args\":{");
    return out;
}

static const char *style_name(nt_style style, uint32_t value) {
    return nt_style_name(style, value) ? nt_style_name(style, value) : "Unknown";
}

static int on_pause(struct chromium *chromium, nt_roster_thread *thread,
                    const nt_happening *pause) {
    struct process *process = (struct process *)thread->process;
    const nt_gc *gc = &pause->gc;

    if (!process->gc_track) {
        nt_buf_put_text(&chromium->export.text, "GC pauses");
        process->gc_track = add_track(chromium, thread->process);
    }

    struct place place = {thread->process->id, process->gc_track, pause->start};
    nt_buf *out = open_slice(chromium, place, nt_span_of(NT_EXPORT_GC_PAUSE), pause);
    if (gc->known)
        nt_buf_printf(
            out, "\"Count\":%" PRIu32 ",\"Depth\":%" PRIu32 ",\"Reason\":\"%s\",\"Type\":\"%s\"",
            gc->number, gc->generation, style_name(NT_STYLE_GC_REASON, gc->reason),
            style_name(NT_STYLE_GC_TYPE, gc->type));
    nt_buf_put_text(out, "}}");
    return 0;
}

static int on_heap(struct chromium *chromium, nt_roster_thread *thread, const nt_happening *heap) {
    put_counter(chromium, on_thread(chromium, thread, heap->start), "GC heap", heap->heap.bytes);
    return 0;
}

static int on_wait(struct chromium *chromium, nt_roster_thread *thread, const nt_happening *wait) {
    nt_buf *out = open_slice(chromium, on_thread(chromium, thread, wait->start),
                             nt_span_of(NT_EXPORT_LOCK_WAIT), wait);

    put_stack(chromium, wait->thread->process, wait->stack);
    nt_buf_put_text(out, "}}");
    return 0;
}

static int on_exception(struct chromium *chromium, nt_roster_thread *thread,
                        const nt_happening *thrown) {
    nt_buf *out = open_event(chromium, PHASE_INSTANT, on_thread(chromium, thread, thrown->start),
                             "exception", thrown->exception.type);

    nt_buf_put_text(out, ",\"s\":\"t\",\"args\":{\"message\":");
    nt_text_json(out, thrown->exception.message);
    nt_buf_put_u8(out, ',');
    put_stack(chromium, thrown->thread->process, thrown->stack);
    nt_buf_put_text(out, "}}");
    return 0;
}

static void put_activity_end(struct chromium *chromium, char phase, struct place place,
                             const nt_happening *activity) {
    nt_buf *out = open_event(chromium, phase, place, activity->activity.metadata->provider,
                             activity->activity.name);

    nt_buf_printf(out, ",\"id2\":{\"local\":\"0x%" PRIx64 "\"}", chromium->activities);
}

static int on_activity(struct chromium *chromium, nt_roster_thread *thread,
                       const nt_happening *activity) {
    const nt_record *stop = chromium->export.record;
    struct place place = on_thread(chromium, thread, activity->start);

    chromium->activities++;
    put_activity_end(chromium, PHASE_ASYNC_BEGIN, place, activity);
    put_fields(&chromium->export.out, activity->activity.metadata, activity->activity.payload);
    place.time = nt_happening_end(activity);
    put_activity_end(chromium, PHASE_ASYNC_END, place, activity);
    put_fields(&chromium->export.out, stop->metadata, nt_record_payload(stop));
    return 0;
}

struct sample_track {
    struct chromium *chromium;
    const struct thread *thread;
};

/* Of two slices with the same times, readers take the first in the file for the caller. */
static void put_frame(void *context, uint32_t frame, nt_interval span) {
    const struct sample_track *track = context;
    const char *name = track->chromium->export.stacks.frames.items[frame]->name;
    struct place place = {track->thread->entry.process->id, track->thread->sample_track, span.from};
    nt_buf *out =
        open_event(track->chromium, PHASE_COMPLETE, place, CATEGORY_SAMPLES, nt_span_of(name));

    nt_buf_put_text(out, ",\"dur\":");
    put_microseconds(out, (uint64_t)(span.until - span.from));
    nt_buf_put_u8(out, '}');
}

/* Readers add `dur` to `ts` in floating point, so only whole numbers keep equal ends equal. */
static int64_t whole_microseconds(const nt_export *export, int64_t time) {
    uint64_t elapsed = nt_export_elapsed(export, time);
    return export->origin.time + (int64_t)(elapsed - elapsed % NT_MICROSECOND);
}

static int on_sample(struct chromium *chromium, nt_roster_thread *entry,
                     const nt_happening *sample) {
    struct thread *thread = (struct thread *)entry;
    nt_interval span = {whole_microseconds(&chromium->export, sample->start),
                        whole_microseconds(&chromium->export, nt_happening_end(sample))};
    const nt_named_stack *stack =
        nt_stacks_name(&chromium->export.stacks, sample->thread->process, sample->stack);

    if (!stack)
        return -ENOMEM;
    if (!thread->sample_track) {
        nt_roster_put_thread(&chromium->export.text, entry);
        nt_buf_put_text(&chromium->export.text, " samples");
        thread->sample_track = add_track(chromium, entry->process);
    }
    return nt_chart_add(&thread->chart, stack, span, sample->duration,
                        (nt_chart_sink){put_frame, &(struct sample_track){chromium, thread}});
}

static int (*const handlers[NT_HAPPENING_KINDS])(struct chromium *chromium,
                                                 nt_roster_thread *thread,
                                                 const nt_happening *happening) = {
    [NT_GC_PAUSE] = on_pause,      [NT_HEAP] = on_heap,         [NT_LOCK_WAIT] = on_wait,
    [NT_EXCEPTION] = on_exception, [NT_ACTIVITY] = on_activity, [NT_SAMPLE] = on_sample,
};

static int notice(nt_export *export, nt_roster_thread *thread, const nt_happening *happening) {
    return handlers[happening->kind]((struct chromium *)export, thread, happening);
}

static int begin(nt_export *export, const nt_record *first NT_UNUSED, nt_error *error NT_UNUSED) {
    nt_buf_put_text(&export->out, "{\"traceEvents\":[");
    return 0;
}

static int finish(nt_export *export, nt_error *error) {
    char start[NT_RFC3339_SIZE];
    int r = 0;

    for (size_t i = 0; r == 0 && i < export->roster.threads.count; i++) {
        struct thread *thread = (struct thread *)export->roster.threads.items[i];
        struct sample_track track = {(struct chromium *)export, thread};

        nt_chart_close(&thread->chart, (nt_chart_sink){put_frame, &track});
        r = nt_export_relieve(export, error);
    }
    nt_buf_printf(&export->out, "],\n\"otherData\":{\"start\":\"%s\",\"lost\":%" PRIu64 "}}\n",
                  nt_time_rfc3339(export->origin.utc, start), export->counts.lost);
    return r;
}

static void deinit(nt_export *export) {
    for (size_t i = 0; i < export->roster.threads.count; i++)
        nt_chart_deinit(&((struct thread *)export->roster.threads.items[i])->chart);
}

const nt_exporter nt_exporter_chromium = {
    .size = sizeof(struct chromium),
    .process_size = sizeof(struct process),
    .thread_size = sizeof(struct thread),
    .begin = begin,
    .take = take,
    .wanted = NT_WANT(NT_GC_PAUSE) | NT_WANT(NT_HEAP) | NT_WANT(NT_LOCK_WAIT) |
              NT_WANT(NT_EXCEPTION) | NT_WANT(NT_ACTIVITY) | NT_WANT(NT_SAMPLE),
    .notice = notice,
    .finish = finish,
    .deinit = deinit,
};
