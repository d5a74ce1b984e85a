#include "lib/analysis/analysis.h"

#include <assert.h>

#include "lib/analysis/process-state.h"
#include "lib/analysis/still-open.h"

#define ACTIVITIES_MEMORY_DEFAULT (4 * NT_MIB)
#define GONE_AFTER (10 * NT_MINUTE)

struct nt_analyzed {
    nt_analysis *analysis;
    nt_process *process; /* The state holds it. */
    void *states[NT_SUBSCRIBERS_MAX];
    nt_process_state state;
    nt_list link;
};

void nt_analysis_init(nt_analysis *analysis, nt_clock clock) {
    *analysis = (nt_analysis){.clock = clock,
                              .range = {INT64_MIN, INT64_MAX},
                              .activities_memory = ACTIVITIES_MEMORY_DEFAULT};
    nt_list_init(&analysis->processes);
}

static void drop(struct nt_analyzed *analyzed) {
    nt_analysis *analysis = analyzed->analysis;

    for (size_t i = 0; i < analysis->subscriber_count; i++)
        if (analyzed->states[i] && analysis->subscribers[i]->forget)
            analysis->subscribers[i]->forget(analysis->subscribers[i]->context,
                                             analyzed->states[i]);
    analysis->recent[analyzed->process->serial % NT_ANALYSIS_RECENT] = NULL;
    nt_map_remove(&analysis->by_serial, analyzed->process->serial);
    nt_list_remove(&analyzed->link);
    nt_process_state_deinit(&analyzed->state);
    free(analyzed);
}

void nt_analysis_deinit(nt_analysis *analysis) {
    if (!analysis->processes.next)
        return;
    NT_LIST_FOR_EACH (struct nt_analyzed, analyzed, &analysis->processes, link)
        drop(analyzed);
    nt_map_deinit(&analysis->by_serial);
    nt_metadata_unref(analysis->still_open);
    nt_buf_deinit(&analysis->texts);
    *analysis = (nt_analysis){0};
}

void nt_analysis_subscribe(nt_analysis *analysis, const nt_subscriber *subscriber) {
    assert(analysis->subscriber_count < NT_SUBSCRIBERS_MAX && !analysis->by_serial.count);
    analysis->subscribers[analysis->subscriber_count++] = subscriber;
}

static bool overlaps(const nt_derived *derived, nt_interval range) {
    return NT_MAX(derived->start, range.from) < NT_MIN(nt_derived_end(derived), range.until);
}

static void clip(nt_derived *derived, nt_interval range) {
    int64_t whole = derived->duration;
    int64_t start = NT_MAX(derived->start, range.from);
    int64_t end = NT_MIN(nt_derived_end(derived), range.until);

    derived->published = NT_MAX(derived->published - (start - derived->start), 0);
    derived->start = start;
    derived->duration = end - start;
    if (derived->kind == NT_COLLECTION)
        derived->gc.paused = NT_MIN(derived->gc.paused, derived->duration);
    if (derived->kind == NT_USAGE)
        nt_usage_scale(derived, derived->duration, whole);
}

static int publish(void *context, const nt_derived *derived) {
    struct nt_analyzed *analyzed = context;
    const nt_analysis *analysis = analyzed->analysis;
    nt_derived clipped;
    int r = 0;

    if (NT_UNLIKELY(!nt_interval_has(analysis->range, derived->start) ||
                    nt_derived_end(derived) > analysis->range.until)) {
        if (!overlaps(derived, analysis->range))
            return 0;
        clipped = *derived;
        clip(&clipped, analysis->range);
        derived = &clipped;
    }
    for (size_t i = 0; r >= 0 && i < analysis->subscriber_count; i++) {
        const nt_subscriber *subscriber = analysis->subscribers[i];

        if (!(subscriber->wanted & NT_WANT(derived->kind)))
            continue;
        if (subscriber->in_parts && derived->counted) {
            nt_derived part = *derived;

            part.start += NT_MIN(part.published, part.duration);
            part.duration -= NT_MIN(part.published, part.duration);
            part.repeated = true;
            r = subscriber->notice(subscriber->context, &analyzed->states[i], &part);
        } else if (subscriber->in_parts || derived->ending != NT_ONGOING) {
            r = subscriber->notice(subscriber->context, &analyzed->states[i], derived);
        }
    }
    return r;
}

static NT_ALWAYS_INLINE int pass_on(void *context, const nt_record *record, nt_error *error) {
    struct nt_analyzed *analyzed = context;
    const nt_analysis *analysis = analyzed->analysis;
    int r = 0;

    for (size_t i = 0; r >= 0 && i < analysis->subscriber_count; i++) {
        const nt_subscriber *subscriber = analysis->subscribers[i];

        if (subscriber->take)
            r = subscriber->take(subscriber->context, &analyzed->states[i], record, error);
    }
    return r;
}

static NT_NOINLINE struct nt_analyzed *add(nt_analysis *analysis, const nt_record *record) {
    struct nt_analyzed *analyzed = calloc(1, sizeof(*analyzed));

    if (!analyzed)
        return NULL;

    nt_map_entry *entry =
        nt_process_state_init(&analyzed->state, record, &analysis->clock) < 0
            ? NULL
            : nt_map_insert(&analysis->by_serial, nt_record_process(record)->serial);
    if (!entry) {
        nt_process_state_deinit(&analyzed->state);
        free(analyzed);
        return NULL;
    }

    unsigned wanted = analysis->follows;
    for (size_t i = 0; i < analysis->subscriber_count; i++)
        wanted |= analysis->subscribers[i]->wanted;
    nt_tracker_init(&analyzed->state.tracker, wanted, (nt_observer){publish, analyzed},
                    analysis->activities_memory);
    analyzed->state.tracker.range_from = analysis->range.from;
    analyzed->analysis = analysis;
    analyzed->process = nt_record_process(record);
    nt_list_append(&analysis->processes, &analyzed->link);
    return entry->pointer = analyzed;
}

static int restate_open(struct nt_analyzed *analyzed, int64_t time, nt_consumer consumer,
                        nt_error *error) {
    nt_analysis *analysis = analyzed->analysis;

    if (!analysis->still_open)
        analysis->still_open = nt_recorder_event_metadata(NT_RECORDER_STILL_OPEN);
    if (!analysis->still_open)
        return -ENOMEM;
    return nt_still_open_write(&analyzed->state.tracker, analysis->still_open, time,
                               analysis->clock, consumer, error);
}

int nt_analysis_restate_open(nt_analysis *analysis, const nt_process *process, int64_t time,
                             nt_consumer consumer, nt_error *error) {
    struct nt_analyzed *only = process ? nt_map_get(&analysis->by_serial, process->serial) : NULL;
    int r = 0;

    if (process)
        return only && only->state.attached ? restate_open(only, time, consumer, error) : 0;
    NT_LIST_FOR_EACH (struct nt_analyzed, analyzed, &analysis->processes, link)
        if (r >= 0 && analyzed->state.attached)
            r = restate_open(analyzed, time, consumer, error);
    return r;
}

/*
 * Gives subscribers that have seen nothing of the process what is in force at `time`. If the stage
 * has seen nothing of it either, `is_new` is set.
 */
static int introduce(struct nt_analyzed *analyzed, int64_t time, bool is_new, nt_error *error) {
    nt_analysis *analysis = analyzed->analysis;
    const nt_process *process = analyzed->process;
    bool restates = analysis->restates && time >= analysis->range.from;
    NT_CLEANUP(nt_buf_deinit) nt_buf texts = {0};
    int r = 0;

    for (size_t i = 0; r >= 0 && i < process->active_states.count; i++) {
        const nt_active_state *state = &process->active_states.items[i];
        const nt_record record = {.time = time,
                                  .metadata = state->metadata,
                                  .thread = analyzed->state.own,
                                  .capture = analyzed->state.own,
                                  .payload = state->payload.data,
                                  .size = (uint32_t)state->payload.size};
        nt_derived derived = nt_derived_until(NT_RECORDER, time, &record);
        nt_recorder_event event;

        r = nt_recorder_event_read(record.metadata, nt_record_payload(&record), &texts, &event);
        if (r <= 0)
            continue;
        derived.recorder = &event;
        r = restates ? pass_on(analyzed, &record, error) : 0;
        if (r >= 0 && is_new)
            r = nt_process_state_take(&analyzed->state, &record, &event);
        if (r >= 0)
            r = publish(analyzed, &derived);
    }
    if (r < 0 || !restates)
        return r;
    return restate_open(analyzed, time, (nt_consumer){pass_on, analyzed}, error);
}

static NT_NOINLINE int begin_range(nt_analysis *analysis, nt_error *error) {
    int r = 0;

    analysis->in_range = true;
    NT_LIST_FOR_EACH (struct nt_analyzed, analyzed, &analysis->processes, link)
        if (r >= 0 && nt_process_state_is_recorded(&analyzed->state, analysis->range.from))
            r = introduce(analyzed, analysis->range.from, false, error);
    return r;
}

/*
 * Two events concern all processes of a host. A daemon that starts says since when none was
 * running, which leaves out processes that another daemon has heard from meanwhile. One that has
 * discarded the events of very many processes counts the rest for the host itself.
 */
static int take_for_host(nt_analysis *analysis, const nt_record *record,
                         const nt_recorder_event *event) {
    const nt_identity *identity = &nt_record_process(record)->identity;
    bool is_gap = event->kind == NT_RECORDER_GAP;
    int r = 0;

    if (!is_gap && (event->kind != NT_RECORDER_DISCARDED || identity->pid))
        return 0;
    NT_LIST_FOR_EACH (struct nt_analyzed, analyzed, &analysis->processes, link) {
        if (r < 0 || !analyzed->state.attached ||
            strcmp(analyzed->process->identity.boot_id, identity->boot_id) != 0)
            continue;
        if (!is_gap)
            r = nt_process_state_doubt(&analyzed->state,
                                       NT_MIN(record->time, analysis->range.until - 1));
        else if (analyzed->state.since < event->since &&
                 nt_clock_to_utc(analysis->clock, analyzed->state.heard) < event->since + NT_SECOND)
            r = nt_process_state_cut_off(&analyzed->state);
    }
    return r;
}

static int take_any(nt_analysis *analysis, struct nt_analyzed *analyzed, const nt_record *record,
                    nt_error *error) {
    nt_recorder_event decoded;
    int r = nt_record_is_from_recorder(record)
                ? nt_recorder_event_read(record->metadata, nt_record_payload(record),
                                         &analysis->texts, &decoded)
                : 0;
    const nt_recorder_event *event = r > 0 ? &decoded : NULL;

    if (event)
        r = take_for_host(analysis, record, event);
    if (r < 0)
        return r;
    if (record->time >= analysis->range.until)
        return analyzed ? nt_process_state_look_ahead(&analyzed->state, record, event,
                                                      analysis->range.until)
                        : 0;
    if (!analyzed) {
        analyzed = add(analysis, record);
        if (!analyzed)
            return -ENOMEM;

        /* A process that is renamed into a selection was left out until now. */
        if (event && event->kind == NT_RECORDER_RELABEL)
            r = introduce(analyzed, record->time, true, error);
    }

    /* Processes are introduced in the order of their attaches, whatever was seen of them before. */
    if (event && event->kind == NT_RECORDER_ATTACH && !analyzed->state.attached) {
        nt_list_remove(&analyzed->link);
        nt_list_append(&analysis->processes, &analyzed->link);
    }

    /* A file's StillOpen events would only repeat what subscribers have been given before. */
    bool is_repeat = analysis->restates && event && event->kind == NT_RECORDER_STILL_OPEN &&
                     record->time > analyzed->state.adopt_until;
    if (r >= 0 && record->time >= analysis->range.from && !is_repeat)
        r = pass_on(analyzed, record, error);
    if (r >= 0)
        r = nt_process_state_take(&analyzed->state, record, event);
    if (!analyzed->state.attached && !analyzed->state.has_events)
        drop(analyzed);
    return r;
}

static int explain(int r, nt_error *error) {
    return r == -ENOMEM ? nt_fail_memory(error) : NT_MIN(r, 0);
}

static NT_NOINLINE int take_slowly(nt_analysis *analysis, const nt_record *record,
                                   nt_error *error) {
    uint64_t serial = nt_record_process(record)->serial;
    struct nt_analyzed *analyzed = nt_map_get(&analysis->by_serial, serial);
    int r = !analysis->in_range && record->time >= analysis->range.from
                ? begin_range(analysis, error)
                : 0;

    analysis->recent[serial % NT_ANALYSIS_RECENT] = analyzed;
    return explain(r < 0 ? r : take_any(analysis, analyzed, record, error), error);
}

int nt_analysis_take(nt_analysis *analysis, const nt_record *record, nt_error *error) {
    const nt_process *process = nt_record_process(record);
    struct nt_analyzed *analyzed = analysis->recent[process->serial % NT_ANALYSIS_RECENT];
    bool is_early = record->time < analysis->range.from;

    if (NT_UNLIKELY(!analyzed || analyzed->process != process ||
                    nt_record_is_from_recorder(record) || record->time >= analysis->range.until ||
                    (!is_early && !analysis->in_range)))
        return take_slowly(analysis, record, error);

    int r = is_early ? 0 : pass_on(analyzed, record, error);
    if (NT_LIKELY(r >= 0) && !nt_process_state_skim(&analyzed->state, record))
        r = nt_process_state_take(&analyzed->state, record, NULL);
    return NT_LIKELY(r >= 0) ? 0 : explain(r, error);
}

static int take(void *context, const nt_record *record, nt_error *error) {
    return nt_analysis_take(context, record, error);
}

nt_consumer nt_analysis_consumer(nt_analysis *analysis) {
    return (nt_consumer){take, analysis};
}

int nt_analysis_advance(nt_analysis *analysis, int64_t time) {
    int r = 0;

    NT_LIST_FOR_EACH (struct nt_analyzed, analyzed, &analysis->processes, link) {
        /* A late event can come after its process's Detach, and no second Detach will. */
        if (!analyzed->state.attached)
            drop(analyzed);
        else if (r >= 0)
            r = nt_process_state_advance(&analyzed->state, time);
    }
    return r;
}

void nt_analysis_forget_gone(nt_analysis *analysis, int64_t time) {
    NT_LIST_FOR_EACH (struct nt_analyzed, analyzed, &analysis->processes, link)
        if (time - analyzed->state.heard > GONE_AFTER &&
            !nt_process_state_is_recorded(&analyzed->state, time))
            drop(analyzed);
}

static int show_open(void *context, const nt_derived *open) {
    struct nt_analyzed *analyzed = context;
    const nt_analysis *analysis = analyzed->analysis;
    nt_derived ongoing = *open;
    int r = 0;

    ongoing.ending = NT_ONGOING;
    for (size_t i = 0; r >= 0 && i < analysis->subscriber_count; i++) {
        const nt_subscriber *subscriber = analysis->subscribers[i];

        if (subscriber->peeks && (subscriber->wanted & NT_WANT(open->kind)))
            r = subscriber->notice(subscriber->context, &analyzed->states[i], &ongoing);
    }
    return r;
}

int nt_analysis_peek(nt_analysis *analysis, int64_t time) {
    int r = 0;

    NT_LIST_FOR_EACH (struct nt_analyzed, analyzed, &analysis->processes, link) {
        const nt_sweep sweep = {
            NT_WANT(NT_LOCK_WAIT) | NT_WANT(NT_REQUEST), NT_STILL_OPEN, time, .keeps = true,
            .observer = {show_open, analyzed},           .peeks = true};

        if (r >= 0 && analyzed->state.attached)
            r = nt_waits_sweep(&analyzed->state.tracker.waits, &sweep);
        if (r >= 0 && analyzed->state.attached)
            r = nt_requests_sweep(&analyzed->state.tracker.requests, &sweep, NULL);
    }
    return r;
}

int nt_analysis_finish(nt_analysis *analysis, int64_t end, nt_error *error) {
    int r = !analysis->in_range && end > analysis->range.from ? begin_range(analysis, error) : 0;

    NT_LIST_FOR_EACH (struct nt_analyzed, analyzed, &analysis->processes, link) {
        nt_process_state *state = &analyzed->state;

        if (r < 0 || state->closed)
            continue;

        /* The files of another host, or of a later daemon, say nothing of this process. */
        int64_t own_end = NT_MIN(end, analyzed->process->files_end ?: end);
        int64_t until = NT_MIN(own_end, analysis->range.until);
        r = nt_process_state_is_recorded(state, own_end)
                ? nt_process_state_close(state, NT_MAX(until, state->heard))
                : nt_process_state_cut_off(state);
    }
    return explain(r, error);
}

int nt_analysis_read(nt_analysis *analysis, nt_reader *reader, nt_error *error) {
    const nt_selection *selection = nt_reader_selection(reader);

    analysis->clock = nt_reader_header(reader)->clock;
    analysis->range = nt_selection_range(selection, analysis->clock);
    analysis->restates = selection->with_context;
    for (size_t i = 0; i < analysis->subscriber_count; i++)
        if (analysis->subscribers[i]->copies && selection->with_context && selection->has_since)
            analysis->follows |= NT_WANT_OPEN;

    int r = nt_reader_run(reader, nt_analysis_consumer(analysis), error);
    return r < 0 ? r : nt_analysis_finish(analysis, nt_reader_end(reader), error);
}
