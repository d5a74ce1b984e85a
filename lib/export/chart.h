/*
 * One thread's samples as a flame chart: a slice for each frame, which lasts for as long as the
 * samples in a row share that frame and its callers. A zeroed chart is empty and ready.
 */
#pragma once

#include "lib/analysis/stacks.h"

typedef struct nt_chart {
    const nt_named_stack *open; /* These frames have begun. It is NULL for none. */
    NT_ARRAY(int64_t) since;    /* This has when each began, outermost first. */
    int64_t until;              /* The last sample ended then. */
    bool begun;
} nt_chart;

/* Gets each slice once it has ended. Of those that end together, a caller precedes its callee. */
typedef struct nt_chart_sink {
    void (*put)(void *context, uint32_t frame, nt_interval span);
    void *context;
} nt_chart_sink;

void nt_chart_deinit(nt_chart *chart);

/* A sample goes on from the last unless more than `slack` lies between. The error is -ENOMEM. */
int nt_chart_add(nt_chart *chart, const nt_named_stack *stack, nt_interval span, int64_t slack,
                 nt_chart_sink sink);

/* Ends every slice that is open. */
void nt_chart_close(nt_chart *chart, nt_chart_sink sink);
