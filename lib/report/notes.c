#include "lib/report/notes.h"

#include <inttypes.h>

#include "lib/base/units.h"
#include "lib/report/wording.h"

void nt_notes_remark(nt_section *section, const nt_reported *reported, const nt_view *view) {
    for (size_t i = 0; i < NT_VIEW_COUNT; i++) {
        const nt_view *other = nt_views[i];
        const char *cause = other->things ? reported->causes[other->topic] : NULL;

        /* Only a process without stacks lacks samples, and that concerns every view. */
        if (!cause || nt_reported_recorded(reported, other->topic) != NT_RECORDED_NO)
            continue;
        if (other->topic == NT_TOPIC_SAMPLES)
            nt_section_remark(section, "stacks were not recorded, because %s", cause);
        else if (other == view || (view == &nt_view_overview && !other->by_name))
            nt_section_remark(section, "%s were not recorded, because %s", other->things, cause);
        section->explained |= other == view;
    }
    if (reported->end_missing)
        nt_section_remark(section, "the end is missing. A process that crashes or is killed does "
                                   "not send its last events, nor say whether it dropped others.");
    if (reported->loss_suspected)
        nt_section_remark(section, "events may be missing. A loss showed just after this range, "
                                   "or could not be put down to one process, or the recorder "
                                   "wrote nothing for a while.");
    if (reported->attached_late && (view == &nt_view_overview || view == &nt_view_contention ||
                                    ((view == &nt_view_activities || view == &nt_view_requests) &&
                                     section->recorded != NT_RECORDED_NO)))
        nt_section_remark(section, "it was already running when the recorder attached. A deadlock "
                                   "or a request that began before that does not show.");
    if (view == &nt_view_overview && reported->findings.omitted)
        nt_section_remark(section,
                          "only %d findings of each kind are listed: the largest, or else "
                          "the first. A shorter range shows the others.",
                          NT_FINDINGS_PER_KIND_MAX);
}

static bool shows_none(const nt_section *section) {
    return section->recorded <= NT_RECORDED_PARTLY && !section->busy;
}

static bool is_idle(const nt_section *section) {
    return shows_none(section) && !section->incomplete && !section->silent;
}

static bool is_silent(const nt_section *section) {
    return shows_none(section) && !section->incomplete && section->silent;
}

static bool is_doubtful(const nt_section *section) {
    return shows_none(section) && section->incomplete;
}

static bool is_partial(const nt_section *section) {
    return section->recorded == NT_RECORDED_PARTLY;
}

static bool is_unrecorded(const nt_section *section) {
    return section->recorded == NT_RECORDED_NO && !section->explained && !section->asked;
}

static bool is_off(const nt_section *section) {
    return section->recorded == NT_RECORDED_NO && !section->explained && section->asked;
}

static bool is_unknown(const nt_section *section) {
    return section->recorded == NT_RECORDED_UNKNOWN;
}

static void put_names(nt_buf *out, const nt_remark *remark, bool with_times) {
    char part[NT_UNITS_TEXT_SIZE];
    char whole[NT_UNITS_TEXT_SIZE];

    for (size_t i = 0; i < NT_MIN(remark->count, NT_NAMED_MAX); i++) {
        const nt_section *section = remark->sections[i];

        nt_buf_put_text(out, i ? ", " : "");
        nt_wording_process(out, section);
        if (with_times)
            nt_buf_printf(out, " for %s of %s", nt_format_duration(section->recorded_time, part),
                          nt_format_duration(section->span.until - section->span.from, whole));
    }
    if (remark->count > NT_NAMED_MAX)
        nt_buf_printf(out, " and %zu more", remark->count - NT_NAMED_MAX);
}

/* Starts a sentence with `opening` and the processes that match. Returns false if none does. */
static bool list(nt_buf *out, const nt_result *result, const char *opening,
                 bool (*matches)(const nt_section *section)) {
    nt_remark found = {0};

    for (size_t i = 0; i < result->section_count; i++)
        if (matches(&result->sections[i]) && found.count++ < NT_NAMED_MAX)
            found.sections[found.count - 1] = &result->sections[i];
    if (found.count) {
        nt_buf_printf(out, "%s ", opening);
        put_names(out, &found, matches == is_partial);
    }
    return found.count;
}

static void note_recording(nt_result *result, const nt_view *view) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    if (list(&text, result, view->none ?: "None happened in", is_idle)) {
        nt_buf_printf(&text, " while %s were being recorded.", view->things);
        nt_result_note(result, &text);
    }
    if (list(&text, result, "The providers that were recorded sent nothing for", is_silent)) {
        nt_buf_put_text(&text, ". They were idle, or the process has none of those names.");
        nt_result_note(result, &text);
    }
    if (list(&text, result, "None were kept for", is_doubtful)) {
        nt_buf_printf(&text, ", but events %s lost, so %s may have happened.",
                      result->lost ? "were" : "may have been", view->things);
        nt_result_note(result, &text);
    }
    if (list(&text, result, "Recorded only in part:", is_partial)) {
        nt_buf_put_text(&text, ". The rest was not recorded.");
        nt_result_note(result, &text);
    }
    if (list(&text, result, "Not recorded for", is_unrecorded)) {
        nt_buf_printf(&text, ". To record %s, %s.", view->things, view->cure);
        nt_result_note(result, &text);
    }
    if (list(&text, result, "Not recorded for", is_off)) {
        nt_buf_printf(&text,
                      ". The session for %s was off all that time, as when it is shed or makes way "
                      "for another tool.",
                      view->things);
        nt_result_note(result, &text);
    }
    if (list(&text, result, "Unknown for", is_unknown)) {
        nt_buf_printf(&text, ": the trace holds no %s, and does not say whether they were on.",
                      view->things);
        nt_result_note(result, &text);
    }
}

static void note_text(nt_result *result, const char *sentence) {
    result->failed |= nt_strings_add(&result->notes, nt_span_of(sentence)) < 0;
}

/* Sections are in the order of their names, so those of one service are neighbours. */
static void note_folded(nt_result *result, const nt_view *view, const nt_report *report) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf services = {0};
    char paused[NT_UNITS_TEXT_SIZE];
    char waited[NT_UNITS_TEXT_SIZE];
    uint64_t sums[NT_TRACKS] = {0};
    size_t count = 0;
    size_t in_service = 0;
    size_t service_count = 0;

    for (size_t i = 0; i < result->section_count; i++) {
        const nt_section *section = &result->sections[i];

        count += section->folded;
        in_service += section->folded;
        for (nt_track track = 0; section->folded && track < NT_TRACKS; track++)
            sums[track] += report->processes.items[i]->tracks[track].total.sum;
        if (!in_service ||
            (i + 1 < result->section_count && strcmp(section->name, section[1].name) == 0))
            continue;
        if (service_count++ < NT_NAMED_MAX) {
            nt_buf_printf(&services, "%s%zu of ", services.size ? ", " : "", in_service);
            nt_wording_name(&services, &(nt_section){.name = section->name});
        }
        in_service = 0;
    }
    if (!count)
        return;
    nt_buf_printf(&text, "%zu %s cleanly with nothing that stands out: %s%s.", count,
                  nt_plural(count, "process ended", "processes ended"), nt_buf_text(&services),
                  service_count > NT_NAMED_MAX ? ", and others" : "");
    if (view == &nt_view_overview)
        nt_buf_printf(
            &text, " Together they recorded %s of GC pauses, %" PRIu64 " %s and %s of lock waits.",
            nt_format_duration((int64_t)sums[NT_TRACK_PAUSES], paused), sums[NT_TRACK_EXCEPTIONS],
            nt_plural(sums[NT_TRACK_EXCEPTIONS], "exception", "exceptions"),
            nt_format_duration((int64_t)sums[NT_TRACK_LOCKS], waited));
    nt_buf_put_text(&text, " --limit all lists them.");
    text.failed |= services.failed;
    nt_result_note(result, &text);
}

/* A sample without frames has no unnamed ones either, so their share alone would hide it. */
static void put_frameless(nt_buf *text, const nt_report *report) {
    uint64_t sampled = 0;
    uint64_t frameless = 0;

    for (size_t i = 0; i < report->processes.count; i++) {
        const nt_reported *reported = report->processes.items[i];
        const nt_profile *profile = &reported->flames[NT_FLAME_CPU];

        sampled += profile->weight;
        for (const nt_profile_entry *entry = NULL; (entry = nt_profile_next(profile, entry));)
            if (nt_stacks_is_frameless(&reported->shared->stacks, entry->stack))
                frameless += entry->weight;
    }
    if (!frameless)
        return;
    nt_buf_put_text(text, " CPU samples with no frame at all: ");
    nt_wording_share(text, (double)frameless / (double)sampled);
    nt_buf_put_text(text, " of the sampled time.");
}

static void note_quality(nt_result *result, const nt_report *report) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    nt_buf_printf(&text, "Lost events: %" PRIu64 "%s.", result->lost,
                  result->incomplete ? " or more, so these figures may be too low" : "");
    if (result->truncated)
        nt_buf_printf(&text, " What %" PRIu64 " truncated %s lost is not counted.",
                      result->truncated, nt_plural(result->truncated, "session", "sessions"));
    if (result->frames) {
        nt_buf_put_text(&text, " Unnamed frames: ");
        nt_wording_share(&text, (double)result->unnamed_frames / (double)result->frames);
        nt_buf_put_u8(&text, '.');
    }
    put_frameless(&text, report);
    nt_result_note(result, &text);
}

static bool has_figures(const nt_result *result, const nt_view *view) {
    for (size_t i = 0; i < result->section_count; i++)
        if ((!result->has_topic && !view->empty) || result->sections[i].busy)
            return true;
    return false;
}

void nt_notes_add_remarks(nt_result *result) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    for (const nt_remark *remark = NULL; (remark = nt_dict_next(&result->remarks, remark));) {
        put_names(&text, remark, false);
        nt_buf_printf(&text, ": %s", (const char *)nt_dict_key(remark).data);
        nt_result_note(result, &text);
    }
}

void nt_notes_add(nt_result *result, const nt_view *view, const nt_report *report) {
    if (!result->section_count)
        note_text(result, "Nothing was recorded: there is no process in these traces or times.");
    note_folded(result, view, report);
    if (view->things)
        note_recording(result, view);
    nt_notes_add_remarks(result);
    if (view == &nt_view_overview && result->section_count)
        note_text(result,
                  "What stands out may be only a symptom. 'nettrace explain' looks for the cause.");
    if (view == &nt_view_overview && result->section_count)
        note_text(result, result->incomplete
                              ? "0 means that none was kept, - not recorded, and ? that the trace "
                                "does not say which."
                              : "0 means that none happened, - not recorded, and ? that the trace "
                                "does not say which.");
    if (view->caveat && has_figures(result, view))
        note_text(result, view->caveat);
    if (view->empty && !has_figures(result, view))
        note_text(result, view->empty);
    if (report->shared.filtered)
        note_text(result, "Only some providers or events were selected; others may have happened.");
    note_quality(result, report);
}
