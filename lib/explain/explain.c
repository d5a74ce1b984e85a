#include "lib/explain/explain.h"

#include "lib/explain/judge.h"

#define PROCESSES_PER_SWEEP 16

struct nt_explain {
    nt_subscriber subscriber;
    nt_host host;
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
    if ((*state = entry->pointer))
        return 0;
    *state = entry->pointer = nt_host_add(host, process, nt_clock_to_utc(host->shared.clock, time));
    if (!*state)
        return -ENOMEM;
    return host->processes.count % PROCESSES_PER_SWEEP ? 0 : sweep(host);
}

static int take(void *context, void **state, const nt_record *record, nt_error *error NT_UNUSED) {
    int r = *state ? 0 : find(context, state, nt_record_process(record), record->time);

    return r < 0 || !*state ? r : nt_reported_take(((nt_observed *)*state)->reported, record);
}

static int notice(void *context, void **state, const nt_derived *derived) {
    int r = *state ? 0 : find(context, state, nt_derived_process(derived), derived->start);

    return r < 0 || !*state ? r : nt_observed_notice(*state, derived);
}

nt_explain *nt_explain_new(nt_clock clock, nt_interval range, bool filtered) {
    nt_explain *explain = calloc(1, sizeof(*explain));

    if (!explain)
        return NULL;
    explain->subscriber = (nt_subscriber){
        .wanted = NT_OBSERVED_WANTED, .context = explain, .take = take, .notice = notice};
    explain->host.range = (nt_interval){nt_time_clamp(range.from), nt_time_clamp(range.until)};
    explain->host.shared = (nt_report_shared){
        .clock = clock, .filtered = filtered, .stacks = {.fold = true, .locate = true}};
    return explain;
}

void nt_explain_free(nt_explain *explain) {
    if (!explain)
        return;
    nt_host_deinit(&explain->host);
    nt_map_deinit(&explain->by_serial);
    free(explain);
}

void nt_explain_widen(nt_explain *explain, const nt_explanation *narrow) {
    explain->host.narrow = narrow;
}

const nt_subscriber *nt_explain_subscriber(const nt_explain *explain) {
    return &explain->subscriber;
}

int nt_explain_finish(nt_explain *explain, bool damaged, nt_explanation *explanation) {
    *explanation = (nt_explanation){0};
    explain->host.shared.damaged = damaged;
    return nt_host_finish(&explain->host) ?: nt_judge_host(&explain->host, explanation);
}
