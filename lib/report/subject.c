#include "lib/report/subject.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/base/text.h"

#define FINDINGS_MAX 1000
#define FINDING_SIZE_MAX 512

/* Usage comes every 10 s, so a longer silence before a file's start means missing files. */
#define SILENCE_MAX (35 * NT_SECOND)

static int notice(void *context, const nt_happening *happening) {
    nt_subject *subject = context;
    int r = 0;

    for (size_t i = 0; r >= 0 && i < subject->setting->view_count; i++) {
        const nt_view *view = subject->setting->views[i];

        if (view->wanted & NT_WANT(happening->kind))
            r = view->notice(subject, subject->states[i], happening);
    }
    return r;
}

nt_subject *nt_subject_new(nt_setting *setting, nt_process *process, int64_t utc) {
    nt_subject *subject = calloc(1, sizeof(*subject));

    if (!subject)
        return NULL;
    subject->setting = setting;
    subject->process = nt_process_ref(process);
    subject->span = (nt_interval){utc, utc};
    subject->tracker.observer = (nt_observer){notice, subject};
    for (size_t i = 0; i < subject->setting->view_count; i++) {
        const nt_view *view = setting->views[i];

        subject->tracker.wanted |= view->wanted;
        if (view->state_size && !(subject->states[i] = calloc(1, view->state_size))) {
            nt_subject_free(subject);
            return NULL;
        }
    }
    return subject;
}

void nt_subject_free(nt_subject *subject) {
    if (!subject)
        return;
    for (size_t i = 0; i < subject->setting->view_count; i++) {
        if (subject->states[i] && subject->setting->views[i]->release)
            subject->setting->views[i]->release(subject->states[i]);
        free(subject->states[i]);
    }
    for (size_t i = 0; i < NT_TRACKS; i++)
        nt_series_deinit(&subject->tracks[i]);
    for (size_t i = 0; i < NT_FLAMES; i++)
        nt_profile_deinit(&subject->flames[i]);
    for (size_t i = 0; i < subject->findings.count; i++)
        free(subject->findings.items[i].text);
    free(subject->findings.items);
    nt_schedule_deinit(&subject->schedule);
    nt_tracker_deinit(&subject->tracker);
    nt_process_unref(subject->process);
    free(subject);
}

/* A recorder that was killed never said so. All that is known is when it last wrote. */
static int note_silence(nt_subject *subject, bool repeated, int64_t time) {
    nt_interval silence = {subject->span.until, time};

    if (!subject->schedule.attached ||
        (repeated && (!subject->has_heartbeat || silence.until - silence.from < SILENCE_MAX)))
        return 0;
    nt_tracker_deinit(&subject->tracker);
    return nt_schedule_blank(&subject->schedule, silence);
}

static int take_story(nt_subject *subject, const nt_record *record, const nt_story *story,
                      int64_t time) {
    /* Where a selection begins, what stands is news to us. */
    bool repeated =
        time > subject->span.from &&
        nt_process_is_standing(subject->process, record->metadata, nt_record_payload(record));
    int r = story->kind == NT_STORY_ATTACH ? note_silence(subject, repeated, time) : 0;

    if (r < 0 || repeated)
        return r;
    subject->has_heartbeat |= story->kind == NT_STORY_USAGE;
    subject->truncated += story->kind == NT_STORY_TRUNCATED;
    subject->exited |= story->kind == NT_STORY_EXIT;
    r = nt_schedule_tell(&subject->schedule, story, time);
    for (size_t i = 0; r >= 0 && i < subject->setting->view_count; i++) {
        const nt_view *view = subject->setting->views[i];

        if (view->tell)
            r = view->tell(subject, subject->states[i], story, time);
    }
    return r;
}

static int take_event(nt_subject *subject, const nt_record *record) {
    int r = 0;

    subject->schedule.seen |= nt_topics_of_event(record->metadata);
    if (record->metadata->known_provider != NT_PROVIDER_OTHER)
        return 0;
    for (size_t i = 0; r >= 0 && i < subject->setting->view_count; i++) {
        const nt_view *view = subject->setting->views[i];

        if (view->take)
            r = view->take(subject, subject->states[i], record);
    }
    return r;
}

int nt_subject_take(nt_subject *subject, const nt_record *record, const nt_story *story) {
    int64_t time = nt_subject_utc(subject, record->time);
    int r;

    if (!record->metadata)
        r = nt_series_add(&subject->tracks[NT_TRACK_LOSS], time, record->lost);
    else
        r = story ? take_story(subject, record, story, time) : take_event(subject, record);
    subject->events += record->metadata != NULL;

    /* A file ends with the names of its methods, also for a process that has long gone. */
    if (!subject->schedule.told || !record->metadata ||
        record->metadata->known_provider != NT_PROVIDER_RUNDOWN) {
        subject->span.from = NT_MIN(subject->span.from, time);
        subject->span.until = NT_MAX(subject->span.until, time);
    }
    return r < 0 ? r : nt_tracker_take(&subject->tracker, record);
}

int nt_subject_plot(nt_subject *subject, nt_track track, const nt_happening *happening,
                    uint64_t value) {
    return nt_series_add(&subject->tracks[track], nt_subject_utc(subject, happening->start), value);
}

int nt_subject_profile(nt_subject *subject, nt_flame flame, const nt_happening *happening) {
    return nt_profile_add(&subject->flames[flame], &subject->setting->stacks, 0, happening);
}

int nt_subject_add_finding(nt_subject *subject, int64_t time, const char *kind, const char *format,
                           ...) {
    char text[FINDING_SIZE_MAX];
    va_list arguments;

    if (subject->findings.count == FINDINGS_MAX)
        return 0;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);

    nt_finding finding = {time, kind, nt_text_copy(nt_span_of(text))};
    if (finding.text && NT_ARRAY_PUSH(&subject->findings, finding))
        return 0;
    free(finding.text);
    return -ENOMEM;
}

nt_recorded nt_subject_recorded(const nt_subject *subject, nt_topic topic) {
    nt_recorded recorded = nt_schedule_verdict(&subject->schedule, topic, subject->span);

    if (subject->setting->filtered && recorded != NT_RECORDED_NO &&
        !(subject->schedule.seen & NT_TOPIC(topic)))
        return NT_RECORDED_UNKNOWN;
    return recorded;
}
