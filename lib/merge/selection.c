#include "lib/merge/selection.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>

#include "lib/decode/layout.h"
#include "lib/nettrace/format.h"

/* Microsoft's documentation names these events other than TraceEvent does. */
static const struct {
    uint32_t id;
    const char *name;
} aliases[] = {
    {NT_CLR_GC_STOP, "GCEnd"},
    {NT_CLR_GC_SUSPEND_START, "GCSuspendEEBegin"},
    {NT_CLR_GC_SUSPEND_STOP, "GCSuspendEEEnd"},
    {NT_CLR_GC_RESTART_START, "GCRestartEEBegin"},
    {NT_CLR_GC_RESTART_STOP, "GCRestartEEEnd"},
    {NT_CLR_GC_FINALIZERS_START, "GCFinalizersBegin"},
    {NT_CLR_GC_FINALIZERS_STOP, "GCFinalizersEnd"},
    {NT_CLR_EXCEPTION_THROWN, "ExceptionThrown"},
    {NT_CLR_EXCEPTION_STOP, "ExceptionThrownStop"},
    {NT_CLR_ALLOCATION_SAMPLED, "AllocationSampled"},
    {NT_CLR_MODULE_LOAD, "ModuleLoad"},
    {NT_CLR_ASSEMBLY_LOAD, "AssemblyLoad"},
};

void nt_selection_deinit(nt_selection *selection) {
    free(selection->pids.items);
    nt_strings_deinit(&selection->services);
    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++)
        nt_strings_deinit(&selection->labels[label]);
    nt_strings_deinit(&selection->providers);
    nt_strings_deinit(&selection->events);
    *selection = (nt_selection){0};
}

nt_span nt_unit_stem(const char *unit) {
    static const char suffix[] = ".service";
    nt_span stem = nt_span_of(unit);

    if (nt_span_ends_with(stem, suffix))
        stem.size -= strlen(suffix);
    return stem;
}

bool nt_patterns_match(const nt_patterns *patterns, const char *name) {
    for (size_t i = 0; i < patterns->count; i++)
        if (strcmp(patterns->items[i], name) == 0 ||
            fnmatch(patterns->items[i], name, FNM_CASEFOLD) == 0)
            return true;
    return patterns->count == 0;
}

bool nt_selection_limits_labels(const nt_selection *selection) {
    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++)
        if (selection->labels[label].count)
            return true;
    return false;
}

bool nt_selection_limits_processes(const nt_selection *selection) {
    return selection->pids.count || selection->services.count ||
           nt_selection_limits_labels(selection);
}

bool nt_selection_limits_events(const nt_selection *selection) {
    return selection->providers.count || selection->events.count;
}

bool nt_selection_limits(const nt_selection *selection) {
    return selection->has_since || selection->has_until ||
           nt_selection_limits_processes(selection) || nt_selection_limits_events(selection);
}

nt_interval nt_selection_range(const nt_selection *selection, nt_clock clock) {
    return (nt_interval){
        selection->has_since ? nt_clock_from_utc(clock, selection->since) : INT64_MIN,
        selection->has_until ? nt_clock_from_utc(clock, selection->until) : INT64_MAX,
    };
}

/* "GC/Start" also goes by "GCStart" and "GC", and "RequestStart" by "Request/Start". */
static bool takes_name(const nt_patterns *events, nt_matcher *match, const char *name) {
    char other[NT_LIMIT_NAME + sizeof("/")];
    const char *slash = strchr(name, '/');
    const char *verb = strrchr(name, 'S');

    if (match(events, name))
        return true;
    if (slash) {
        snprintf(other, sizeof(other), "%.*s%s", (int)(slash - name), name, slash + 1);
        if (match(events, other))
            return true;
        snprintf(other, sizeof(other), "%.*s", (int)(slash - name), name);
    } else if (verb && (strcmp(verb, "Start") == 0 || strcmp(verb, "Stop") == 0)) {
        snprintf(other, sizeof(other), "%.*s/%s", (int)(verb - name), name, verb);
    } else {
        return false;
    }
    return match(events, other);
}

static bool takes_id(const nt_patterns *events, nt_matcher *match, const nt_metadata *metadata) {
    char id[sizeof("4294967295")];

    snprintf(id, sizeof(id), "%" PRIu32, metadata->event_id);
    for (size_t i = 0; i < events->count; i++)
        if (strcmp(events->items[i], id) == 0)
            return true;
    for (size_t i = 0; i < NT_COUNT(aliases); i++)
        if (metadata->known_provider == NT_PROVIDER_RUNTIME && metadata->event_id == aliases[i].id)
            return match(events, aliases[i].name);
    return false;
}

/* `print` shows an EventSource's event under this name. */
static bool takes_full_name(const nt_patterns *events, nt_matcher *match,
                            const nt_metadata *metadata) {
    char name[2 * NT_LIMIT_NAME + sizeof("/")];

    snprintf(name, sizeof(name), "%s/%s", metadata->provider, metadata->name);
    for (size_t i = 0; i < events->count; i++)
        if (strchr(events->items[i], '/') &&
            match(&(nt_patterns){.items = &events->items[i], .count = 1}, name))
            return true;
    return false;
}

bool nt_patterns_take_event(const nt_patterns *events, nt_matcher *match,
                            const nt_metadata *metadata) {
    return !events->count || takes_name(events, match, nt_layout_of(metadata).name) ||
           takes_id(events, match, metadata) || takes_full_name(events, match, metadata);
}

bool nt_selection_takes_type(const nt_selection *selection, const nt_metadata *metadata) {
    return nt_patterns_match(&selection->providers, metadata->provider) &&
           nt_patterns_take_event(&selection->events, nt_patterns_match, metadata);
}

bool nt_patterns_take_unit(const nt_patterns *services, const char *unit) {
    char stem[NT_LIMIT_NAME + 1];

    snprintf(stem, sizeof(stem), "%.*s", (int)nt_unit_stem(unit).size, unit);
    return nt_patterns_match(services, unit) || nt_patterns_match(services, stem);
}

bool nt_selection_takes_pid(const nt_selection *selection, uint64_t pid) {
    for (size_t i = 0; i < selection->pids.count; i++)
        if (selection->pids.items[i] == pid)
            return true;
    return selection->pids.count == 0;
}

bool nt_selection_takes_process(const nt_selection *selection, uint64_t pid,
                                const char *const labels[NT_PROCESS_LABELS]) {
    const char *name = labels[NT_PROCESS_SERVICE];
    const char *unit = labels[NT_PROCESS_UNIT];

    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++)
        if (selection->labels[label].count &&
            (!labels[label] || !nt_patterns_match(&selection->labels[label], labels[label])))
            return false;
    return nt_selection_takes_pid(selection, pid) &&
           (!selection->services.count || (name && nt_patterns_match(&selection->services, name)) ||
            (unit && nt_patterns_take_unit(&selection->services, unit)));
}
