#include "lib/report/report.h"

#include <strings.h>

#include "lib/report/notes.h"

/* A process that is attached and says nothing for this long may not have been there any more. */
#define QUIET_MAX (15 * NT_SECOND)

#define SUBJECTS_PER_SWEEP 16

void nt_report_init(nt_report *report, const nt_view *view, nt_clock clock, bool filtered) {
    *report = (nt_report){.setting = {.clock = clock, .filtered = filtered}};
    report->setting.views = nt_views;
    report->setting.view_count = view == &nt_view_overview ? NT_VIEW_COUNT : 1;
    while (report->setting.views[0] != view)
        report->setting.views++;
}

static void drop(nt_subject *subject) {
    if (subject)
        subject->process->user = NULL;
    nt_subject_free(subject);
}

void nt_report_deinit(nt_report *report) {
    nt_stacks_deinit(&report->setting.stacks);
    for (size_t i = 0; i < report->subjects.count; i++)
        drop(report->subjects.items[i]);
    drop(report->host);
    free(report->subjects.items);
    nt_buf_deinit(&report->setting.scratch);
    nt_buf_deinit(&report->story_texts);
    *report = (nt_report){0};
}

/* A week may hold thousands of short processes, whose methods only we would be keeping. */
static void sweep(nt_report *report) {
    for (size_t i = 0; i < report->subjects.count; i++) {
        nt_process *process = report->subjects.items[i]->process;

        if (report->subjects.items[i]->exited && process->refs == 1)
            nt_symbols_clear(&process->symbols);
    }
}

/* A foreign trace that names no process has pid 0 too. */
static bool is_host(const nt_process *process, const nt_record *first) {
    return process->identity.pid == 0 &&
           (*process->identity.boot_id || (nt_record_is_story(first)));
}

static nt_subject *admit(nt_report *report, const nt_record *record) {
    nt_process *process = nt_record_process(record);
    nt_subject *subject = nt_subject_new(&report->setting, process,
                                         nt_clock_to_utc(report->setting.clock, record->time));

    if (!subject)
        return NULL;
    if (is_host(process, record) && !report->host) {
        report->host = subject;
    } else if (!NT_ARRAY_PUSH(&report->subjects, subject)) {
        nt_subject_free(subject);
        return NULL;
    }
    if (report->subjects.count % SUBJECTS_PER_SWEEP == 0)
        sweep(report);
    return process->user = subject;
}

/* A gap of the host's is one for all of its processes. */
static int take_gap(nt_report *report, const nt_subject *about, nt_interval gap) {
    const nt_identity *identity = &about->process->identity;
    int r = 0;

    for (size_t i = 0; r >= 0 && i < report->subjects.count; i++) {
        nt_subject *subject = report->subjects.items[i];
        bool same_host = strcmp(subject->process->identity.boot_id, identity->boot_id) == 0;

        if (subject == about || (identity->pid == 0 && same_host && !subject->exited))
            r = nt_schedule_blank(&subject->schedule, gap);
    }
    return r;
}

static int take_story(nt_report *report, nt_subject *subject, const nt_record *record) {
    nt_story story;
    int r =
        nt_story_read(record->metadata, nt_record_payload(record), &report->story_texts, &story);

    if (r > 0 && story.kind == NT_STORY_GAP) {
        int64_t now = nt_subject_utc(subject, record->time);

        if (take_gap(report, subject, (nt_interval){story.since, NT_MIN(story.until, now)}) < 0)
            return -ENOMEM;
    }
    return r < 0 ? r : nt_subject_take(subject, record, r ? &story : NULL);
}

static int take(void *context, const nt_record *record, nt_error *error) {
    nt_report *report = context;
    nt_subject *subject = nt_record_process(record)->user;

    if (NT_UNLIKELY(!subject) && !(subject = admit(report, record)))
        return nt_fail_memory(error);

    int r = nt_record_is_story(record) ? take_story(report, subject, record)
                                       : nt_subject_take(subject, record, NULL);
    return r < 0 ? nt_fail_memory(error) : 0;
}

nt_consumer nt_report_consumer(nt_report *report) {
    return (nt_consumer){take, report};
}

static int by_service(const void *a, const void *b) {
    const nt_subject *first = *(nt_subject *const *)a;
    const nt_subject *second = *(nt_subject *const *)b;
    int order = strcasecmp(nt_process_name(first->process), nt_process_name(second->process));

    if (order)
        return order;
    if (first->span.from != second->span.from)
        return first->span.from < second->span.from ? -1 : 1;
    return first->process->serial < second->process->serial ? -1 : 1;
}

static void widen(nt_interval *span, const nt_subject *subject) {
    if (subject) {
        span->from = NT_MIN(span->from, subject->span.from);
        span->until = NT_MAX(span->until, subject->span.until);
    }
}

static int review(nt_subject *subject) {
    int r = 0;

    for (size_t i = 0; subject && r >= 0 && i < subject->setting->view_count; i++) {
        const nt_view *view = subject->setting->views[i];

        if (view->review)
            r = view->review(subject, subject->states[i]);
    }
    return r;
}

int nt_report_finish(nt_report *report) {
    int r = review(report->host);

    if (!report->subjects.count)
        return r;
    qsort(report->subjects.items, report->subjects.count, sizeof(nt_subject *), by_service);
    report->span = report->subjects.items[0]->span;
    widen(&report->span, report->host);
    for (size_t i = 0; i < report->subjects.count; i++)
        widen(&report->span, report->subjects.items[i]);
    for (size_t i = 0; r >= 0 && i < report->subjects.count; i++) {
        nt_subject *subject = report->subjects.items[i];

        if (subject->schedule.attached && report->span.until - subject->span.until < QUIET_MAX)
            subject->span.until = report->span.until;
        r = review(subject);
    }
    return r;
}

static void describe(nt_section *section, const nt_subject *subject, const nt_view *view) {
    section->pid = subject->process->identity.pid;
    section->span = subject->span;
    section->events = subject->events;
    section->lost = subject->tracks[NT_TRACK_LOSS].total.sum;
    section->truncated = subject->truncated;
    if (view->things) {
        section->recorded = nt_subject_recorded(subject, view->topic);
        section->recorded_time = (int64_t)nt_subject_time(subject, view->topic);
    }
    for (size_t i = 0; i < NT_FLAMES; i++) {
        section->frames += subject->flames[i].frames;
        section->unnamed_frames += subject->flames[i].unnamed_frames;
    }
    section->sheet->lost += section->lost;
    section->sheet->truncated += section->truncated;
    section->sheet->frames += section->frames;
    section->sheet->unnamed_frames += section->unnamed_frames;
}

static void fill(nt_section *section, const nt_subject *subject, const nt_view *view,
                 size_t limit) {
    size_t index = 0;

    while (subject->setting->views[index] != view)
        index++;
    describe(section, subject, view);
    view->tabulate(subject, subject->states[index], section);
    nt_section_finish(section, limit);
    if (!view->things || section->sheet->failed)
        return;

    nt_cell *figures = section->rows[0].items[0]->cells;
    for (size_t i = 0; i < nt_form_width(&view->forms[0]); i++)
        figures[i] = nt_cell_as_recorded(section->recorded, figures[i]);
}

int nt_report_sheet(const nt_report *report, const nt_view *view, size_t limit, nt_sheet *sheet) {
    *sheet = (nt_sheet){
        .name = view->name,
        .forms = view->forms,
        .form_count = view->form_count,
        .has_topic = view->things,
        .stacks = &report->setting.stacks,
        .span = report->span,
        .host = {.sheet = sheet, .name = "[host]"},
        .sections = calloc(report->subjects.count + 1, sizeof(nt_section)),
    };
    if (!sheet->sections)
        return -ENOMEM;
    if (report->host)
        fill(&sheet->host, report->host, view, limit);
    for (; sheet->section_count < report->subjects.count; sheet->section_count++) {
        const nt_subject *subject = report->subjects.items[sheet->section_count];
        nt_section *section = &sheet->sections[sheet->section_count];

        *section = (nt_section){.sheet = sheet, .name = nt_process_name(subject->process)};
        fill(section, subject, view, limit);
    }
    if (!sheet->failed)
        nt_notes_add(sheet, view, report->setting.filtered);
    return sheet->failed ? -ENOMEM : 0;
}
