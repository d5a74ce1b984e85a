#include "lib/explain/explain.h"

#include "lib/explain/join.h"
#include "lib/explain/observe.h"

#define PROCESSES_PER_SWEEP 16

/* The daemon makes digests too, so all timelines of one trace get only about this many slots. */
#define DIGEST_SLOTS_IN_ALL 8000

struct nt_explain {
    nt_subscriber subscriber;
    nt_host host;
    nt_join join;
    nt_map by_serial;
};

/* A day may hold thousands of processes. Those that have ended make room for the others. */
static int sweep(nt_host *host) {
    for (size_t i = 0; i < host->processes.count; i++) {
        nt_observed *observed = host->processes.items[i];
        nt_process *process = observed->reported->process;

        if (!observed->reported->exited)
            continue;
        if (process->refs == 1)
            nt_symbols_clear(&process->symbols);
        if (nt_timeline_shrink(&observed->timeline, nt_host_slots(host)) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* Sets the state, except for the host itself. A process that comes back after a Detach goes on. */
static NT_NOINLINE int find(nt_explain *explain, void **state, nt_process *process, int64_t time) {
    nt_host *host = &explain->host;

    /* Another tool's trace that names no process has pid 0 too, but no boot id. */
    if (process->identity.pid == 0 && *process->identity.boot_id)
        return 0;

    nt_map_entry *entry = nt_map_insert(&explain->by_serial, process->serial);
    if (!entry)
        return -ENOMEM;
    if (!entry->pointer)
        entry->pointer = nt_join_find(&explain->join, process);
    if ((*state = entry->pointer))
        return 0;
    *state = entry->pointer = nt_host_add(host, process, nt_clock_to_utc(host->shared.clock, time));
    if (!*state)
        return -ENOMEM;
    return host->processes.count % PROCESSES_PER_SWEEP ? 0 : sweep(host);
}

static int take(void *context, void **state, const nt_record *record, nt_error *error NT_UNUSED) {
    int r = *state ? 0 : find(context, state, nt_record_process(record), record->time);
    nt_observed *observed = *state;

    return r < 0 || !observed || observed->joined ? r
                                                  : nt_reported_take(observed->reported, record);
}

static int notice(void *context, void **state, const nt_derived *derived) {
    int r = *state ? 0 : find(context, state, nt_derived_process(derived), derived->start);
    nt_observed *observed = *state;

    if (r < 0 || !observed)
        return r;
    if (observed->joined)
        r = nt_join_catch_up(observed, nt_reported_span(observed->reported, derived).until);
    return r < 0 ? r : nt_observe_any(observed, derived);
}

nt_explain *nt_explain_new(nt_interval range, bool filtered) {
    nt_explain *explain = calloc(1, sizeof(*explain));

    if (!explain)
        return NULL;
    explain->subscriber = (nt_subscriber){
        .wanted = NT_OBSERVE_WANTED, .context = explain, .take = take, .notice = notice};
    explain->host.range = (nt_interval){nt_time_clamp(range.from), nt_time_clamp(range.until)};
    explain->host.shared =
        (nt_report_shared){.filtered = filtered, .stacks = {.fold = true, .locate = true}};
    explain->join.host = &explain->host;
    return explain;
}

void nt_explain_free(nt_explain *explain) {
    if (!explain)
        return;
    nt_host_deinit(&explain->host);
    nt_join_deinit(&explain->join);
    nt_map_deinit(&explain->by_serial);
    free(explain);
}

void nt_explain_widen(nt_explain *explain, const nt_explanation *narrow) {
    explain->host.narrow = narrow;
}

const nt_subscriber *nt_explain_subscriber(nt_explain *explain, nt_clock clock) {
    explain->host.shared.clock = clock;
    return &explain->subscriber;
}

int nt_explain_read(nt_explain *explain, nt_reader *reader, const nt_subscriber *stopper,
                    nt_error *error) {
    NT_CLEANUP(nt_analysis_deinit) nt_analysis analysis;
    nt_clock clock = nt_reader_header(reader)->clock;

    nt_analysis_init(&analysis, clock);
    nt_analysis_subscribe(&analysis, nt_explain_subscriber(explain, clock));
    if (stopper)
        nt_analysis_subscribe(&analysis, stopper);
    return nt_analysis_read(&analysis, reader, error);
}

int nt_explain_finish(nt_explain *explain, bool damaged, nt_explanation *explanation) {
    nt_host *host = &explain->host;

    *explanation = (nt_explanation){0};
    host->shared.damaged = damaged;
    for (size_t i = 0; i < host->processes.count; i++)
        if (host->processes.items[i]->joined &&
            nt_join_catch_up(host->processes.items[i], NT_TIME_MAX) < 0)
            return -ENOMEM;
    return nt_observe_finish(host) ?: nt_judge_host(host, explanation);
}

nt_explain *nt_explain_new_digest(bool filtered) {
    nt_explain *explain = nt_explain_new((nt_interval){-NT_TIME_MAX, NT_TIME_MAX}, filtered);

    if (explain) {
        explain->host.by_digests = explain->host.keeps_readings = true;
        explain->host.slots_in_all = DIGEST_SLOTS_IN_ALL;
    }
    return explain;
}

int nt_explain_finish_digest(nt_explain *explain, bool damaged, nt_buf *digest) {
    NT_CLEANUP(nt_digest_deinit) nt_digest made = {0};

    explain->host.shared.damaged = damaged;
    return nt_observe_finish(&explain->host)
               ?: nt_digest_make(&made, &explain->host) ?: nt_digest_write(&made, digest);
}

int nt_explain_digest_trace(const char *path, int64_t until, const nt_subscriber *stopper,
                            nt_buf *digest) {
    const nt_selection selection = {.has_until = until < NT_TIME_MAX,
                                    .until = until,
                                    .with_context = true,
                                    .with_margins = true};
    const nt_paths paths = {.items = (char **)&path, .count = 1};
    nt_reader *reader;
    nt_error error;
    int r = nt_reader_open(&reader, &paths, &(nt_reader_options){.selection = &selection}, &error);

    if (r == -ENOMEM)
        return r;
    if (r < 0)
        return nt_digest_write(&(nt_digest){.is_partial = true}, digest) ?: 1;

    nt_explain *explain =
        nt_explain_new_digest(nt_header_get(nt_reader_header(reader), NT_KEY_SELECTION));
    r = explain ? nt_explain_read(explain, reader, stopper, &error) : -ENOMEM;
    if (r >= 0)
        r = nt_explain_finish_digest(explain, nt_reader_damaged(reader), digest);
    nt_explain_free(explain);
    nt_reader_free(reader);
    return r;
}

int nt_explain_add_digest(nt_explain *explain, nt_span digest, const nt_selection *selection,
                          nt_unmatched *unmatched) {
    NT_CLEANUP(nt_digest_deinit) nt_digest parsed = {0};
    int r = nt_digest_read(&parsed, digest, &explain->host);

    for (size_t i = 0; r >= 0 && unmatched && i < parsed.processes.count; i++)
        if (nt_unmatched_any(unmatched))
            r = nt_unmatched_see_labels(unmatched, parsed.processes.items[i].labels);
    return r < 0 ? r : nt_join_add(&explain->join, &parsed, selection);
}

bool nt_explain_has_joined(const nt_explain *explain, const nt_process *process) {
    return nt_join_find(&explain->join, process);
}

int nt_explain_choose(nt_explain *explain, const bool **chosen) {
    *chosen = explain->join.chosen.items;
    return nt_join_choose(&explain->join);
}
