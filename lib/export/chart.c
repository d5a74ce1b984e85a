#include "lib/export/chart.h"

void nt_chart_deinit(nt_chart *chart) {
    free(chart->since.items);
    *chart = (nt_chart){0};
}

/* Ends and begins frames where the last sample ended, keeping the callers that both stacks have. */
static void change_stack(nt_chart *chart, const nt_named_stack *next, nt_chart_sink sink) {
    const nt_named_stack *open = chart->open;
    size_t old_count = open ? open->count : 0;
    size_t new_count = next ? next->count : 0;
    size_t kept = 0;

    while (kept < NT_MIN(old_count, new_count) &&
           open->frames[old_count - 1 - kept] == next->frames[new_count - 1 - kept])
        kept++;
    for (size_t level = kept; level < old_count; level++)
        sink.put(sink.context, open->frames[old_count - 1 - level],
                 (nt_interval){chart->since.items[level], chart->until});
    for (size_t level = kept; level < new_count; level++)
        chart->since.items[level] = chart->until;
    chart->open = next;
}

int nt_chart_add(nt_chart *chart, const nt_named_stack *stack, nt_interval span, int64_t slack,
                 nt_chart_sink sink) {
    if (!NT_ARRAY_RESERVE(&chart->since, stack->count))
        return -ENOMEM;

    /* Nothing is known of a time in which the sampler passed the thread by. */
    if (!chart->begun || span.from - chart->until > slack) {
        nt_chart_close(chart, sink);
        chart->until = span.from;
        chart->begun = true;
    }
    if (span.until <= chart->until)
        return 0;
    if (stack != chart->open)
        change_stack(chart, stack, sink);
    chart->until = span.until;
    return 0;
}

void nt_chart_close(nt_chart *chart, nt_chart_sink sink) {
    change_stack(chart, NULL, sink);
}
