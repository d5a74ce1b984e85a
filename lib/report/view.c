#include "lib/report/view.h"

const nt_view *const nt_views[NT_VIEW_COUNT] = {
    &nt_view_overview,   &nt_view_gc,         &nt_view_exceptions, &nt_view_contention,
    &nt_view_threadpool, &nt_view_jit,        &nt_view_top,        &nt_view_allocations,
    &nt_view_counters,   &nt_view_activities, &nt_view_processes,  &nt_view_cpu,
    &nt_view_threads,    &nt_view_heap,       &nt_view_memory,     &nt_view_requests,
};

const nt_view *nt_view_find(const char *name) {
    for (size_t i = 0; i < NT_VIEW_COUNT; i++)
        if (strcmp(nt_views[i]->name, name) == 0)
            return nt_views[i];
    return NULL;
}
