#include "lib/report/report.h"

#include <strings.h>

#include "lib/report/notes.h"

#define PROCESSES_PER_SWEEP 16

/* Frees the method tables of processes that have ended, of which a week may hold thousands. */
static void sweep(nt_report *report) {
    nt_reported **items = report->processes.items;

    for (size_t i = report->swept; i < report->processes.count; i++) {
        nt_reported *reported = items[i];

        if (reported->exited && reported->process->refs == 1) {
            nt_symbols_clear(&reported->process->symbols);
            items[i] = items[report->swept];
            items[report->swept++] = reported;
        }
    }
}

/* Returns the place for all processes with this one's pid and name, or NULL when out of memory. */
static nt_reported **namesakes_of(nt_report *report, const nt_process *process) {
    nt_buf *key = &report->shared.scratch;

    nt_buf_clear(key);
    nt_buf_put_u64(key, process->identity.pid);
    nt_buf_put_text(key, nt_process_name(process));
    return key->failed
               ? NULL
               : nt_dict_insert(&report->namesakes, nt_buf_span(key), sizeof(nt_reported *));
}

/* The stage lets go of a process at its Detach, but a report goes on with it if it comes back. */
static NT_NOINLINE nt_reported *find(nt_report *report, nt_process *process, int64_t time) {
    nt_map_entry *entry = nt_map_insert(&report->by_serial, process->serial);

    if (!entry || entry->pointer)
        return entry ? entry->pointer : NULL;

    /* Another tool's trace that names no process has pid 0 too, but no boot id. */
    bool is_host = process->identity.pid == 0 && *process->identity.boot_id;
    if (is_host && report->host)
        return entry->pointer = report->host;

    nt_reported **joined = NULL;
    if (report->shared.views[0]->joins_traces && !*process->identity.boot_id) {
        joined = namesakes_of(report, process);
        if (!joined || *joined)
            return entry->pointer = joined ? *joined : NULL;
    }

    nt_reported *reported =
        nt_reported_new(&report->shared, process, nt_clock_to_utc(report->shared.clock, time));
    if (!reported)
        return NULL;
    if (is_host) {
        report->host = reported;
    } else if (!NT_ARRAY_PUSH(&report->processes, reported)) {
        nt_reported_free(reported);
        return NULL;
    }
    if (joined)
        *joined = reported;
    if (report->processes.count % PROCESSES_PER_SWEEP == 0)
        sweep(report);
    return entry->pointer = reported;
}

static int take(void *context, void **state, const nt_record *record, nt_error *error NT_UNUSED) {
    if (NT_UNLIKELY(!*state) && !(*state = find(context, nt_record_process(record), record->time)))
        return -ENOMEM;
    return nt_reported_take(*state, record);
}

static int notice(void *context, void **state, const nt_derived *derived) {
    if (NT_UNLIKELY(!*state) &&
        !(*state = find(context, nt_derived_process(derived), derived->start)))
        return -ENOMEM;
    return nt_reported_notice(*state, derived);
}

void nt_report_init(nt_report *report, const nt_view *view, nt_clock clock, bool filtered) {
    *report = (nt_report){
        .subscriber = {.wanted = NT_WANT(NT_COVERAGE) | NT_WANT(NT_LOSS) | NT_WANT(NT_RECORDER),
                       .context = report,
                       .take = take,
                       .notice = notice},
        .shared = {.clock = clock,
                   .filtered = filtered,
                   .views = nt_views,
                   .view_count = view == &nt_view_overview ? NT_VIEW_COUNT : 1},
    };
    while (report->shared.views[0] != view)
        report->shared.views++;
    for (size_t i = 0; i < report->shared.view_count; i++)
        if (!report->shared.views[i]->costly || report->shared.views[i] == view)
            report->subscriber.wanted |= report->shared.views[i]->wanted;
    nt_analysis_init(&report->analysis, clock);
    nt_analysis_subscribe(&report->analysis, &report->subscriber);
}

void nt_report_run_costly(nt_report *report) {
    for (size_t i = 0; i < report->shared.view_count; i++)
        report->subscriber.wanted |= report->shared.views[i]->wanted;
}

void nt_report_init_like(nt_report *report, const nt_report *model) {
    nt_report_init(report, model->shared.views[0], model->shared.clock, model->shared.filtered);
    report->shared.stacks.fold = model->shared.stacks.fold;
    report->shared.stacks.locate = model->shared.stacks.locate;
}

int nt_report_absorb(nt_report *report, nt_report *other) {
    for (; other->processes.count; other->processes.count--)
        if (!NT_ARRAY_PUSH(&report->processes, other->processes.items[other->processes.count - 1]))
            return -ENOMEM;
    return 0;
}

void nt_report_deinit(nt_report *report) {
    nt_analysis_deinit(&report->analysis);
    nt_stacks_deinit(&report->shared.stacks);
    nt_slices_deinit(&report->shared.slices);
    for (size_t i = 0; i < report->processes.count; i++)
        nt_reported_free(report->processes.items[i]);
    nt_reported_free(report->host);
    free(report->processes.items);
    nt_map_deinit(&report->by_serial);
    nt_dict_deinit(&report->namesakes);
    nt_buf_deinit(&report->shared.scratch);
    *report = (nt_report){0};
}

static int by_service(const void *a, const void *b) {
    const nt_reported *first = *(nt_reported *const *)a;
    const nt_reported *second = *(nt_reported *const *)b;
    int order = strcasecmp(nt_process_name(first->process), nt_process_name(second->process));

    if (order)
        return order;
    if (first->span.from != second->span.from)
        return first->span.from < second->span.from ? -1 : 1;
    if (first->process->identity.pid != second->process->identity.pid)
        return first->process->identity.pid < second->process->identity.pid ? -1 : 1;
    return first->process->serial < second->process->serial ? -1 : 1;
}

static void widen(nt_interval *span, const nt_reported *reported) {
    if (reported) {
        span->from = NT_MIN(span->from, reported->span.from);
        span->until = NT_MAX(span->until, reported->span.until);
    }
}

static int review(nt_reported *reported) {
    int r = 0;

    for (size_t i = 0; reported && r >= 0 && i < reported->shared->view_count; i++) {
        const nt_view *view = reported->shared->views[i];

        if (view->review)
            r = view->review(reported, reported->states[i]);
    }
    return r;
}

static int tell_apart(const nt_report *report) {
    NT_CLEANUP(nt_namesakes_deinit) nt_namesakes namesakes = {.scope = NT_PLACE_OF_PROCESS};
    int r = 0;

    for (size_t i = 0; i < report->processes.count; i++)
        nt_namesakes_add(&namesakes, &report->processes.items[i]->process->labels);
    for (size_t i = 0; r >= 0 && i < report->processes.count; i++) {
        nt_process *process = report->processes.items[i]->process;

        r = nt_namesakes_set_place(&namesakes, &process->place, &process->labels);
    }
    return r;
}

int nt_report_finish(nt_report *report, bool damaged) {
    int r = tell_apart(report) ?: review(report->host);

    report->shared.damaged = damaged;
    nt_slices_finish(&report->shared.slices);
    if (!report->processes.count)
        return r;
    qsort(report->processes.items, report->processes.count, sizeof(nt_reported *), by_service);
    report->span = report->processes.items[0]->span;
    widen(&report->span, report->host);
    for (size_t i = 0; r >= 0 && i < report->processes.count; i++) {
        report->processes.items[i]->shared->damaged = damaged;
        widen(&report->span, report->processes.items[i]);
        r = review(report->processes.items[i]);
        report->uneventful += nt_reported_is_uneventful(report->processes.items[i]);
    }
    return r;
}

static void describe(nt_section *section, const nt_reported *reported, const nt_view *view) {
    section->pid = reported->process->identity.pid;
    section->place = reported->process->place;
    section->labels = &reported->process->labels;
    section->span = reported->span;
    section->events = reported->events;
    section->lost = reported->tracks[NT_TRACK_LOSS].total.sum;
    section->truncated = reported->truncated;
    section->end_missing = reported->end_missing;
    section->incomplete = nt_reported_is_incomplete(reported);
    if (view->things) {
        section->recorded = nt_reported_recorded(reported, view->topic);
        section->recorded_time = section->recorded == NT_RECORDED_NO
                                     ? 0
                                     : (int64_t)nt_reported_time(reported, view->topic);
        section->asked = reported->asked & NT_TOPIC(view->topic);
        section->silent = view->by_name && !(reported->coverage.seen & NT_TOPIC(view->topic));
    }
    for (size_t i = 0; i < NT_FLAMES; i++) {
        section->frames += reported->flames[i].frames;
        section->unnamed_frames += reported->flames[i].unnamed_frames;
    }
    section->result->lost += section->lost;
    section->result->truncated += section->truncated;
    section->result->frames += section->frames;
    section->result->unnamed_frames += section->unnamed_frames;
}

static void fill(nt_section *section, const nt_reported *reported, const nt_view *view,
                 size_t limit) {
    size_t index = 0;

    while (reported->shared->views[index] != view)
        index++;
    describe(section, reported, view);
    view->tabulate(reported, reported->states[index], section);
    section->result->incomplete |= section->incomplete;
    nt_notes_remark(section, reported, view);
    nt_section_finish(section, limit);
    if (!view->things || section->result->failed)
        return;

    nt_cell *figures = section->rows[0].items[0]->cells;
    section->busy |= figures[0].number != 0;
    for (size_t i = 0; i < nt_form_width(&view->forms[0]); i++)
        figures[i] = nt_cell_as_recorded(section->recorded, figures[i]);
}

int nt_report_result(const nt_report *report, const nt_view *view, size_t limit, bool folds,
                     nt_result *result) {
    *result = (nt_result){
        .name = view->name,
        .forms = view->forms,
        .form_count = view->form_count,
        .has_topic = view->things,
        .stacks = &report->shared.stacks,
        .span = report->span,
        .host = {.result = result, .name = "[host]"},
        .sections = calloc(report->processes.count + 1, sizeof(nt_section)),
    };
    if (!result->sections)
        return -ENOMEM;
    if (report->host)
        fill(&result->host, report->host, view, limit);
    for (; result->section_count < report->processes.count; result->section_count++) {
        const nt_reported *reported = report->processes.items[result->section_count];
        nt_section *section = &result->sections[result->section_count];

        *section = (nt_section){.result = result, .name = nt_process_name(reported->process)};
        fill(section, reported, view, limit);
        section->folded = folds && report->uneventful > limit && !section->busy &&
                          nt_reported_is_uneventful(reported);
    }
    if (!result->failed)
        nt_notes_add(result, view, report);
    return result->failed ? -ENOMEM : 0;
}
