/*
 * Chromium's Trace Event format, in JSON. Slices on one track must nest, so what may overlap lies
 * apart: GC pauses on a track of the process, samples on further tracks of their thread, and
 * activities as asynchronous slices. Readers sort by time themselves.
 *
 * Each process has these tracks:
 *
 *     GC pauses                  each pause, with its collection's number, generation and reason
 *     Thread N                   lock waits, exceptions, losses, and other events as instants
 *     Thread N samples           the runtime's samples, as a flame chart
 *     Thread N CPU               CPU samples, each drawn over the CPU time that led up to it
 *     Process                    the recorder's own events, whichever events were selected
 *     (an activity's name)       Start and Stop pairs, with the fields of both
 *     GC heap, Resident memory   counters, in bytes
 *
 * What had not ended has the argument `Unfinished`, and what overlaps the selection is clipped to
 * it. Time zero is the start of the traces or of the selection, which `otherData.start` has in UTC.
 */
#include <inttypes.h>

#include "lib/base/json.h"
#include "lib/decode/layout.h"
#include "lib/decode/render.h"
#include "lib/export/chart.h"
#include "lib/export/exporter.h"

#define PHASE_METADATA 'M'
#define PHASE_INSTANT 'I' /* DevTools knows only this spelling */
#define PHASE_COUNTER 'C'
#define PHASE_COMPLETE 'X'
#define PHASE_ASYNC_BEGIN 'b'
#define PHASE_ASYNC_END 'e'

#define CATEGORY_RUNTIME "runtime"

/* The kernel's timer is late by under a tenth of its period. A longer gap is time off the CPU. */
#define CPU_JITTER_SHARE 10

/* A thread has a flame chart for each kind of sample. */
enum {
    CHART_SAMPLES,
    CHART_CPU,
    CHARTS
};

static const struct {
    const char *category;
    const char *title;
} charts[CHARTS] = {
    [CHART_SAMPLES] = {"samples", "samples"},
    [CHART_CPU] = {"cpu", "CPU"},
};

struct process {
    nt_export_process entry;
    bool named;
    uint32_t gc_track;
};

struct thread {
    nt_export_thread entry;
    bool named;
    uint32_t chart_tracks[CHARTS];
    nt_chart charts[CHARTS];
};

struct chromium {
    nt_export export;
    nt_json json;
    uint64_t activities;
};

/* Where and when an event is. */
struct place {
    uint32_t pid, tid;
    int64_t time;
};

static struct place place_of(const nt_export_thread *thread, int64_t time) {
    return (struct place){thread->process->id, thread->id, time};
}

static void put_microseconds(nt_buf *out, uint64_t nanoseconds) {
    const char fraction[] = {'.', (char)('0' + nanoseconds / 100 % 10),
                             (char)('0' + nanoseconds / 10 % 10), (char)('0' + nanoseconds % 10)};

    nt_buf_put_decimal(out, nanoseconds / NT_MICROSECOND);
    nt_buf_put(out, fraction, sizeof(fraction));
}

/* Leaves the event's object open. */
static nt_json *open_event(struct chromium *chromium, char phase, struct place place,
                           const char *category, nt_span name) {
    nt_json *json = &chromium->json;

    nt_json_break(json);
    nt_json_open(json, NULL, '{');
    nt_json_span(json, "ph", (nt_span){(const uint8_t *)&phase, 1});
    nt_json_number(json, "pid", place.pid);
    nt_json_number(json, "tid", place.tid);
    put_microseconds(nt_json_value(json, "ts"), nt_export_elapsed(&chromium->export, place.time));
    nt_json_text(json, "cat", category);
    nt_json_span(json, "name", name);
    return json;
}

/* Ends an event whose arguments are open. */
static void close_event(nt_json *json) {
    nt_json_close(json, '}');
    nt_json_close(json, '}');
}

static void put_name(struct chromium *chromium, struct place place, const char *key, nt_span name) {
    nt_json *json = open_event(chromium, PHASE_METADATA, place, "__metadata", nt_span_of(key));

    nt_json_open(json, "args", '{');
    nt_json_span(json, "name", name);
    close_event(json);
}

static void name_process(struct chromium *chromium, struct place place, struct process *process) {
    if (!process->named)
        put_name(chromium, place, "process_name", nt_span_of(process->entry.name));
    process->named = true;
}

/* A thread has a track only once there is something on it. */
static struct place on_thread(struct chromium *chromium, nt_export_thread *entry, int64_t time) {
    struct thread *thread = (struct thread *)entry;
    struct place place = place_of(entry, time);

    if (!thread->named) {
        name_process(chromium, place, (struct process *)entry->process);
        nt_export_ids_put_thread(&chromium->export.text, entry);
        put_name(chromium, place, "thread_name", nt_export_take_text(&chromium->export));
    }
    thread->named = true;
    return place;
}

/* Adds a track with the name that is in the export's `text`, and returns its thread id. */
static uint32_t add_track(struct chromium *chromium, nt_export_process *process) {
    struct place place = {process->id, nt_export_ids_spare(&chromium->export.ids),
                          chromium->export.origin.time};

    name_process(chromium, place, (struct process *)process);
    put_name(chromium, place, "thread_name", nt_export_take_text(&chromium->export));
    return place.tid;
}

static void put_stack(struct chromium *chromium, const nt_process *process, const nt_stack *stack) {
    nt_json_open(&chromium->json, "stack", '[');
    for (size_t i = 0; i < nt_stack_depth(&process->symbols, stack); i++) {
        nt_symbols_put_frame(&chromium->export.text, &process->symbols, stack, i);
        nt_json_drain(&chromium->json, NULL, &chromium->export.text);
    }
    nt_json_close(&chromium->json, ']');
}

/* Writes the payload as the arguments of the open event, and ends that event. */
static void put_fields(nt_json *json, const nt_metadata *metadata, nt_span payload) {
    nt_render_json(nt_json_value(json, "args"), nt_layout_of(metadata).fields, payload);
    nt_json_close(json, '}');
}

static void put_counter(struct chromium *chromium, struct place place, const char *name,
                        uint64_t bytes) {
    nt_json *json = open_event(chromium, PHASE_COUNTER, place, CATEGORY_RUNTIME, nt_span_of(name));

    nt_json_open(json, "args", '{');
    nt_json_number(json, "bytes", bytes);
    close_event(json);
}

static int put_usage(struct chromium *chromium, struct place place, const nt_record *record) {
    nt_recorder_event event;
    int r = nt_recorder_event_read(record->metadata, nt_record_payload(record),
                                   &chromium->export.text, &event);

    nt_buf_clear(&chromium->export.text);
    if (r > 0 && event.kind == NT_RECORDER_USAGE && event.rss >= 0)
        put_counter(chromium, place, "Resident memory", (uint64_t)event.rss);
    return NT_MIN(r, 0);
}

/*
 * Whether the event is drawn as an instant. Those left out are drawn in another way, only name
 * code, or are suspensions, of which the sampler makes 1,000 a second.
 */
static bool is_instant(const nt_metadata *metadata) {
    uint32_t id = metadata->event_id;

    if (metadata->known_provider == NT_PROVIDER_RUNTIME)
        return id != NT_CLR_GC_SUSPEND_START && id != NT_CLR_GC_SUSPEND_STOP &&
               id != NT_CLR_GC_RESTART_START && id != NT_CLR_GC_RESTART_STOP &&
               id != NT_CLR_EXCEPTION_THROWN;
    return metadata->known_provider != NT_PROVIDER_SAMPLER &&
           metadata->known_provider != NT_PROVIDER_UNIVERSAL_CPU &&
           metadata->known_provider != NT_PROVIDER_UNIVERSAL_SYSTEM &&
           metadata->known_provider != NT_PROVIDER_RUNDOWN &&
           metadata->known_provider != NT_PROVIDER_EVENTPIPE;
}

static int take(nt_export *export, const nt_record *record, nt_error *error NT_UNUSED) {
    struct chromium *chromium = (struct chromium *)export;
    const nt_metadata *metadata = record->metadata;
    nt_export_thread *thread = nt_export_ids_find(&export->ids, record->thread);

    if (!thread || (metadata && !is_instant(metadata)))
        return thread ? 0 : -ENOMEM;

    struct place place = on_thread(chromium, thread, record->time);
    if (!metadata) {
        open_event(chromium, PHASE_INSTANT, place, NT_NAME_NETTRACED, nt_span_of(NT_EXPORT_LOSS));
        nt_json_text(&chromium->json, "s", "t");
        nt_json_open(&chromium->json, "args", '{');
        nt_json_number(&chromium->json, "Count", record->lost);
        close_event(&chromium->json);
        return 0;
    }
    export->counts.moved += record->time < export->origin.time;
    nt_layout_put_name(&chromium->export.text, metadata);
    open_event(chromium, PHASE_INSTANT, place, metadata->provider,
               nt_export_take_text(&chromium->export));
    nt_json_text(&chromium->json, "s", "t");
    put_fields(&chromium->json, metadata, nt_record_payload(record));
    return metadata->known_provider == NT_PROVIDER_NETTRACED ? put_usage(chromium, place, record)
                                                             : 0;
}

static void open_arguments(nt_json *json, const nt_derived *derived) {
    nt_json_open(json, "args", '{');
    if (derived->ending != NT_ENDED)
        nt_json_bool(json, NT_EXPORT_UNFINISHED, true);
}

/* Leaves the slice's arguments open. */
static nt_json *open_slice(struct chromium *chromium, struct place place, nt_span name,
                           const nt_derived *derived) {
    nt_json *json = open_event(chromium, PHASE_COMPLETE, place, CATEGORY_RUNTIME, name);

    put_microseconds(nt_json_value(json, "dur"),
                     nt_export_elapsed(&chromium->export, nt_derived_end(derived)) -
                         nt_export_elapsed(&chromium->export, derived->start));
    open_arguments(json, derived);
    return json;
}

static const char *style_name(nt_style style, uint32_t value) {
    return nt_style_name(style, value) ? nt_style_name(style, value) : "Unknown";
}

static int on_pause(struct chromium *chromium, nt_export_thread *thread, const nt_derived *pause) {
    struct process *process = (struct process *)thread->process;
    const nt_gc *gc = &pause->gc;

    if (!process->gc_track) {
        nt_buf_put_text(&chromium->export.text, "GC pauses");
        process->gc_track = add_track(chromium, thread->process);
    }

    struct place place = {thread->process->id, process->gc_track, pause->start};
    nt_json *json = open_slice(chromium, place, nt_span_of(NT_EXPORT_GC_PAUSE), pause);
    if (gc->known) {
        nt_json_number(json, "Count", gc->number);
        nt_json_number(json, "Depth", gc->generation);
        nt_json_text(json, "Reason", style_name(NT_STYLE_GC_REASON, gc->reason));
        nt_json_text(json, "Type", style_name(NT_STYLE_GC_TYPE, gc->type));
    }
    close_event(json);
    return 0;
}

static int on_heap(struct chromium *chromium, nt_export_thread *thread, const nt_derived *heap) {
    put_counter(chromium, on_thread(chromium, thread, heap->start), "GC heap", heap->heap.bytes);
    return 0;
}

static int on_wait(struct chromium *chromium, nt_export_thread *thread, const nt_derived *wait) {
    nt_json *json = open_slice(chromium, on_thread(chromium, thread, wait->start),
                               nt_span_of(NT_EXPORT_LOCK_WAIT), wait);

    put_stack(chromium, wait->thread->process, wait->stack);
    close_event(json);
    return 0;
}

static int on_exception(struct chromium *chromium, nt_export_thread *thread,
                        const nt_derived *thrown) {
    nt_json *json = open_event(chromium, PHASE_INSTANT, on_thread(chromium, thread, thrown->start),
                               "exception", thrown->exception.type);

    nt_json_text(json, "s", "t");
    nt_json_open(json, "args", '{');
    nt_json_span(json, "message", thrown->exception.message);
    put_stack(chromium, thrown->thread->process, thrown->stack);
    close_event(json);
    return 0;
}

static void put_activity_end(struct chromium *chromium, char phase, struct place place,
                             const nt_derived *activity) {
    nt_json *json =
        open_event(chromium, phase, place, activity->activity.provider, activity->activity.name);

    nt_json_open(json, "id2", '{');
    nt_buf_printf(nt_json_value(json, "local"), "\"0x%" PRIx64 "\"", chromium->activities);
    nt_json_close(json, '}');
}

static int on_activity(struct chromium *chromium, nt_export_thread *thread,
                       const nt_derived *activity) {
    const nt_record *stop = activity->record;
    struct place place = on_thread(chromium, thread, activity->start);

    chromium->activities++;
    put_activity_end(chromium, PHASE_ASYNC_BEGIN, place, activity);
    put_fields(&chromium->json, activity->activity.metadata, activity->activity.payload);
    place.time = nt_derived_end(activity);
    put_activity_end(chromium, PHASE_ASYNC_END, place, activity);
    if (stop) {
        put_fields(&chromium->json, stop->metadata, nt_record_payload(stop));
    } else {
        open_arguments(&chromium->json, activity);
        close_event(&chromium->json);
    }
    return 0;
}

struct sample_track {
    struct chromium *chromium;
    const struct thread *thread;
    size_t chart;
};

/* Of two slices with the same times, readers take the first in the file for the caller. */
static void put_frame(void *context, uint32_t frame, nt_interval span) {
    const struct sample_track *track = context;
    const char *name = track->chromium->export.stacks.frames.items[frame]->name;
    struct place place = {track->thread->entry.process->id,
                          track->thread->chart_tracks[track->chart], span.from};
    nt_json *json = open_event(track->chromium, PHASE_COMPLETE, place,
                               charts[track->chart].category, nt_span_of(name));

    put_microseconds(nt_json_value(json, "dur"), (uint64_t)(span.until - span.from));
    nt_json_close(json, '}');
}

/* Readers add `dur` to `ts` in floating point, so only whole numbers keep equal ends equal. */
static int64_t whole_microseconds(const nt_export *export, int64_t time) {
    uint64_t elapsed = nt_export_elapsed(export, time);
    return export->origin.time + (int64_t)(elapsed - elapsed % NT_MICROSECOND);
}

static int on_sample(struct chromium *chromium, nt_export_thread *entry, const nt_derived *sample) {
    struct thread *thread = (struct thread *)entry;
    size_t chart = sample->kind == NT_CPU_SAMPLE ? CHART_CPU : CHART_SAMPLES;
    int64_t time = chart == CHART_CPU ? (int64_t)sample->cpu.time : sample->duration;
    nt_interval span = {whole_microseconds(&chromium->export, nt_derived_end(sample) - time),
                        whole_microseconds(&chromium->export, nt_derived_end(sample))};
    const nt_named_stack *stack =
        nt_stacks_name(&chromium->export.stacks, sample->thread->process, sample->stack);

    if (!stack)
        return -ENOMEM;
    if (!thread->chart_tracks[chart]) {
        nt_export_ids_put_thread(&chromium->export.text, entry);
        nt_buf_printf(&chromium->export.text, " %s", charts[chart].title);
        thread->chart_tracks[chart] = add_track(chromium, entry->process);
    }
    return nt_chart_add(
        &thread->charts[chart], stack, span, chart == CHART_CPU ? time / CPU_JITTER_SHARE : time,
        (nt_chart_sink){put_frame, &(struct sample_track){chromium, thread, chart}});
}

static int (*const handlers[NT_DERIVED_KINDS])(struct chromium *chromium, nt_export_thread *thread,
                                               const nt_derived *derived) = {
    [NT_GC_PAUSE] = on_pause,      [NT_HEAP] = on_heap,         [NT_LOCK_WAIT] = on_wait,
    [NT_EXCEPTION] = on_exception, [NT_ACTIVITY] = on_activity, [NT_SAMPLE] = on_sample,
    [NT_CPU_SAMPLE] = on_sample,
};

static int notice(nt_export *export, nt_export_thread *thread, const nt_derived *derived) {
    return handlers[derived->kind]((struct chromium *)export, thread, derived);
}

static int begin(nt_export *export, const nt_record *first NT_UNUSED, nt_error *error NT_UNUSED) {
    nt_json *json = &((struct chromium *)export)->json;

    json->out = &export->out;
    nt_json_open(json, NULL, '{');
    nt_json_open(json, "traceEvents", '[');
    return 0;
}

/* Only now is it known which processes share a name. A viewer takes the last that it is given. */
static void rename_namesakes(struct chromium *chromium) {
    NT_CLEANUP(nt_buf_deinit) nt_buf name = {0};
    const nt_export_ids *ids = &chromium->export.ids;

    for (nt_export_process *each = NULL; (each = nt_export_ids_next(ids, each));) {
        if (!each->place || !((struct process *)each)->named)
            continue;
        nt_buf_clear(&name);
        nt_export_ids_put_process(&name, each);
        put_name(chromium, place_of(ids->threads.items[each->first_thread], chromium->export.end),
                 "process_name", nt_buf_span(&name));
        chromium->export.out.failed |= name.failed;
    }
}

static int finish(nt_export *export, nt_error *error) {
    nt_json *json = &((struct chromium *)export)->json;
    int r = 0;

    for (size_t i = 0; r == 0 && i < export->ids.threads.count; i++) {
        struct thread *thread = (struct thread *)export->ids.threads.items[i];
        struct sample_track track = {(struct chromium *)export, thread, 0};

        for (; track.chart < CHARTS; track.chart++)
            nt_chart_close(&thread->charts[track.chart], (nt_chart_sink){put_frame, &track});
        r = nt_export_write_if_large(export, error);
    }
    rename_namesakes((struct chromium *)export);
    nt_json_close(json, ']');
    nt_json_break(json);
    nt_json_open(json, "otherData", '{');
    nt_json_time(json, "start", export->origin.utc);
    nt_json_number(json, "lost", export->counts.lost);
    nt_json_close(json, '}');
    nt_json_close(json, '}');
    nt_buf_put_u8(&export->out, '\n');
    return r;
}

static void deinit(nt_export *export) {
    for (size_t i = 0; i < export->ids.threads.count; i++)
        for (size_t chart = 0; chart < CHARTS; chart++)
            nt_chart_deinit(&((struct thread *)export->ids.threads.items[i])->charts[chart]);
}

const nt_exporter nt_exporter_chromium = {
    .size = sizeof(struct chromium),
    .process_size = sizeof(struct process),
    .thread_size = sizeof(struct thread),
    .begin = begin,
    .take = take,
    .wanted = NT_WANT(NT_GC_PAUSE) | NT_WANT(NT_HEAP) | NT_WANT(NT_LOCK_WAIT) |
              NT_WANT(NT_EXCEPTION) | NT_WANT(NT_ACTIVITY) | NT_WANT(NT_SAMPLE) |
              NT_WANT(NT_CPU_SAMPLE),
    .notice = notice,
    .finish = finish,
    .deinit = deinit,
};
