#include "lib/report/process.h"

#include <inttypes.h>

#include "lib/analysis/request-events.h"
#include "lib/base/units.h"
#include "lib/report/history.h"

/* The daemon finds a new process at once. After this long, it has missed some of its work. */
#define START_MISSED (2 * NT_SECOND)

#define TEXTS_MEMORY_MAX (4 * NT_MIB)
#define OTHER_TEXTS "[others]"

nt_reported *nt_reported_new(nt_report_shared *shared, nt_process *process, int64_t utc) {
    nt_reported *reported = calloc(1, sizeof(*reported));

    if (!reported)
        return NULL;
    reported->shared = shared;
    reported->process = nt_process_ref(process);
    reported->span = (nt_interval){utc, utc};
    for (size_t i = 0; i < shared->view_count; i++) {
        const nt_view *view = shared->views[i];

        if (view->state_size && !(reported->states[i] = calloc(1, view->state_size))) {
            nt_reported_free(reported);
            return NULL;
        }
    }
    return reported;
}

void nt_reported_free(nt_reported *reported) {
    if (!reported)
        return;
    for (size_t i = 0; i < reported->shared->view_count; i++) {
        if (reported->states[i] && reported->shared->views[i]->release)
            reported->shared->views[i]->release(reported->states[i]);
        free(reported->states[i]);
    }
    for (size_t i = 0; i < NT_TRACKS; i++)
        nt_series_deinit(&reported->tracks[i]);
    for (size_t i = 0; i < NT_FLAMES; i++)
        nt_profile_deinit(&reported->flames[i]);
    nt_dict_deinit(&reported->slice_rows.by_key);
    nt_findings_deinit(&reported->findings);
    nt_dict_deinit(&reported->texts);
    for (size_t i = 0; i < NT_NOTED_TYPES; i++)
        nt_metadata_unref(reported->noted[i].metadata);
    nt_coverage_deinit(&reported->coverage);
    for (size_t i = 0; i < NT_TOPICS; i++)
        free(reported->causes[i]);
    nt_process_unref(reported->process);
    free(reported);
}

static void widen(nt_reported *reported, nt_interval span) {
    reported->span.from = NT_MIN(reported->span.from, span.from);
    reported->span.until = NT_MAX(reported->span.until, span.until);
}

int nt_reported_take(nt_reported *reported, const nt_record *record) {
    const nt_metadata *metadata = record->metadata;
    int64_t time = nt_reported_utc(reported, record->time);
    int r = 0;

    /* A file's names of methods, or a trigger that has fired, can follow a process's end. */
    if (!reported->exited &&
        (!reported->coverage.stated || !metadata || !nt_event_names_code(metadata)))
        widen(reported, (nt_interval){time, time});
    if (!metadata)
        return 0;

    /* These only repeat earlier events, and how many begin a range depends on what is wanted. */
    reported->events +=
        !nt_record_is_from_recorder(record) || metadata->event_id != NT_RECORDER_STILL_OPEN;

    nt_noted_type *noted = &reported->noted[metadata->event_id % NT_NOTED_TYPES];
    if (metadata != noted->metadata) {
        const nt_origin *origin = nt_origin_find(nt_span_of(metadata->provider));
        unsigned topics = nt_topics_of_event(metadata);

        /* The default has these providers anyway, so the view says whether they gave activities. */
        if (origin && !origin->is_general && reported->coverage.stated)
            topics &= ~NT_TOPIC(NT_TOPIC_ACTIVITIES);
        reported->coverage.seen |= topics;
        nt_metadata_unref(noted->metadata);
        *noted = (nt_noted_type){nt_metadata_ref(record->metadata),
                                 topics & NT_TOPIC(NT_TOPIC_COUNTERS)};
    }
    if (!noted->is_counter)
        return 0;
    for (size_t i = 0; r >= 0 && i < reported->shared->view_count; i++) {
        const nt_view *view = reported->shared->views[i];

        if (view->take)
            r = view->take(reported, reported->states[i], record);
    }
    return r;
}

static int note_recorder_event(nt_reported *reported, const nt_recorder_event *event) {
    nt_buf *text = &reported->shared->scratch;

    if (event->kind == NT_RECORDER_ATTACH) {
        reported->coverage.stated = true;
        reported->started = event->started;
        reported->asked |= nt_topics_of_providers(event->providers);
        reported->attached_late |=
            event->started > 0 && event->since > event->started + START_MISSED;
    }
    reported->exited |= event->kind == NT_RECORDER_EXIT;
    reported->exited_cleanly |= nt_history_is_clean_exit(event);
    if (event->kind == NT_RECORDER_SHED)
        reported->coverage.broken |=
            nt_topics_of_session(nt_span_of(event->session), event->providers);
    if (event->kind != NT_RECORDER_UNSUPPORTED)
        return 0;
    nt_buf_clear(text);
    nt_buf_printf(text, "%s.%s%s", event->reason, *event->action ? " " : "", event->action);
    for (nt_topic topic = 0; topic < NT_TOPICS; topic++)
        if ((nt_topics_of_feature(event->feature) & NT_TOPIC(topic)) &&
            (text->failed || nt_process_set(&reported->causes[topic], nt_buf_span(text)) < 0))
            return -ENOMEM;
    return 0;
}

static int note(nt_reported *reported, const nt_derived *derived) {
    switch (derived->kind) {
    case NT_COVERAGE:
        widen(reported, nt_reported_span(reported, derived));
        reported->coverage.stated |= derived->coverage.stated;
        reported->coverage.unavailable |= derived->coverage.unavailable;
        return nt_coverage_add(&reported->coverage, nt_reported_span(reported, derived),
                               derived->coverage.topics);
    case NT_LOSS:
        reported->end_missing |= derived->loss.kind == NT_LOSS_END_MISSING;
        reported->loss_suspected |= derived->loss.kind == NT_LOSS_SUSPECTED;
        reported->truncated += derived->loss.kind == NT_LOSS_TRUNCATED;
        return derived->loss.count
                   ? nt_reported_plot(reported, NT_TRACK_LOSS, derived, derived->loss.count)
                   : 0;
    case NT_RECORDER:
        return note_recorder_event(reported, derived->recorder);
    case NT_CPU_LOSS:
        reported->lost_samples += derived->loss.count;
        return 0;
    case NT_CPU_SAMPLE:
        return nt_reported_profile(reported, NT_FLAME_CPU, derived);
    default:
        return 0;
    }
}

int nt_reported_notice(nt_reported *reported, const nt_derived *derived) {
    int r = note(reported, derived);

    for (size_t i = 0; r >= 0 && i < reported->shared->view_count; i++) {
        const nt_view *view = reported->shared->views[i];

        if (view->wanted & NT_WANT(derived->kind))
            r = view->notice(reported, reported->states[i], derived);
    }
    return r;
}

const char *nt_reported_keep(nt_reported *reported, const char *text) {
    const void *kept = reported->texts.bytes > TEXTS_MEMORY_MAX
                           ? nt_dict_find(&reported->texts, nt_span_of(text))
                           : nt_dict_insert(&reported->texts, nt_span_of(text), 1);

    if (kept)
        return (const char *)nt_dict_key(kept).data;
    return reported->texts.bytes > TEXTS_MEMORY_MAX ? OTHER_TEXTS : NULL;
}

/*
 * A loss is suspected if one showed soon after the range, or if readings of usage are missing
 * before an event of the recorder, as while the disk is out.
 */
bool nt_reported_is_incomplete(const nt_reported *reported) {
    return reported->tracks[NT_TRACK_LOSS].total.sum || reported->truncated ||
           reported->end_missing || reported->loss_suspected || reported->shared->damaged;
}

void nt_reported_remark_lost_samples(const nt_reported *reported, nt_section *section) {
    if (!reported->lost_samples)
        return;
    section->incomplete = true;
    nt_section_remark(section, "%" PRIu64 " CPU %s lost, in this range or close to it.",
                      reported->lost_samples,
                      nt_plural(reported->lost_samples, "sample was", "samples were"));
}

bool nt_reported_is_uneventful(const nt_reported *reported) {
    for (size_t i = 0; i < reported->findings.list.count; i++)
        if (!reported->findings.list.items[i].routine)
            return false;
    return reported->exited_cleanly;
}

int nt_reported_plot(nt_reported *reported, nt_track track, const nt_derived *derived,
                     uint64_t value) {
    return nt_series_add(&reported->tracks[track], nt_reported_utc(reported, derived->start),
                         value);
}

int nt_reported_profile(nt_reported *reported, nt_flame flame, const nt_derived *derived) {
    nt_report_shared *shared = reported->shared;
    nt_profile *profile = &reported->flames[flame];
    uint64_t before = profile->weight;
    int r = nt_profile_add(profile, &shared->stacks, flame == NT_FLAME_CPU ? derived->cpu.part : 0,
                           derived);

    if (r < 0 || !shared->sliced)
        return r;

    uint64_t weight = profile->weight - before;
    nt_slice_row *row =
        nt_slices_row(&shared->slices, &reported->slice_rows, flame, profile->latest, NULL);
    return row ? nt_slices_add(&shared->slices, row, nt_reported_span(reported, derived),
                               (nt_amount){weight, weight, .count = !derived->repeated})
               : -ENOMEM;
}

int nt_reported_slice(nt_reported *reported, nt_slice_kind kind, const char *name,
                      const nt_derived *derived, nt_amount amount) {
    nt_slices *slices = &reported->shared->slices;
    int64_t start = nt_reported_utc(reported, derived->start);

    if (!reported->shared->sliced)
        return 0;

    nt_slice_row *row = nt_slices_row(slices, &reported->slice_rows, kind, NULL, name);
    return row ? nt_slices_add(slices, row, (nt_interval){start, start}, amount) : -ENOMEM;
}

nt_recorded nt_reported_recorded(const nt_reported *reported, nt_topic topic) {
    nt_recorded recorded = nt_coverage_verdict(&reported->coverage, topic, reported->span);

    if (reported->shared->filtered && recorded != NT_RECORDED_NO &&
        !(reported->coverage.seen & NT_TOPIC(topic)))
        return NT_RECORDED_UNKNOWN;
    return recorded;
}
