#include "lib/explain/cause.h"

#include <stdarg.h>
#include <stdio.h>

#define ROW(name) {#name, &nt_cause_##name},
static const struct {
    const char *name;
    const nt_cause *cause;
} causes[NT_KINDS] = {NT_CAUSES(ROW)};

enum unit {
    NUMBER,
    PERCENT,
    BYTES,
};

/* Each rate stands between these two. */
static const struct {
    const char *before, *after;
    enum unit unit;
} words[NT_FIGURES] = {
    [NT_USED] = {"CPU: ", " cores"},
    [NT_THROTTLED] = {"Throttled: ", " s in each second, over all CPUs"},
    [NT_RUNNABLE] = {"Waiting for a CPU: ", " threads on average"},
    [NT_IN_IO] = {"In I/O: an estimated ", " threads on average"},
    [NT_PAUSED] = {"Stopped by the GC: ", " of the time", PERCENT},
    [NT_ALLOCATED] = {"Allocated: ", " a second", BYTES},
    [NT_LARGE_BYTES] = {"Large objects: at least ", " a second", BYTES},
    [NT_COLLECTED_FOR_LARGE] = {"Full collections for large objects: ", " a second"},
    [NT_THROWN] = {"Exceptions, with their rethrows: ", " a second"},
    [NT_LOCKED] = {"Waiting for locks: ", " threads on average"},
    [NT_STARVED] = {"Added to the starved thread pool: ", " threads a second"},
    [NT_REQUESTED] = {"Requests: ", " a second"},
    [NT_FAILED] = {"Failed requests: ", " a second"},
    [NT_CALLED] = {"Calls and commands: ", " a second"},
};

const nt_cause *nt_cause_of(nt_kind kind) {
    return causes[kind].cause;
}

const char *nt_kind_name(nt_kind kind) {
    return causes[kind].name;
}

static int64_t bounded(double number) {
    return number > 0 ? (int64_t)NT_MIN(number, (double)NT_TIME_MAX) : 0;
}

nt_said nt_say_time(double seconds) {
    nt_said said;

    nt_format_duration(bounded(seconds * NT_SECOND), said.text);
    return said;
}

nt_said nt_say_size(double bytes) {
    nt_said said;

    nt_format_size((uint64_t)bounded(bytes), said.text);
    return said;
}

nt_said nt_say_number(double number) {
    nt_said said;
    int decimals = number < 0.005 || number >= 9.95 ? 0 : number < 0.995 ? 2 : 1;

    snprintf(said.text, sizeof(said.text), "%.*f", decimals,
             number > 0 ? NT_MIN(number, (double)NT_TIME_MAX) : 0);
    return said;
}

void nt_case_note(nt_case *found, const char *format, ...) {
    char *text;
    va_list arguments;

    va_start(arguments, format);
    int r = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (r >= 0 && NT_ARRAY_PUSH(&found->incident.evidence, text))
        return;
    if (r >= 0)
        free(text);
    found->incident.summary.failed = true;
}

void nt_case_end_sentence(nt_case *found) {
    nt_buf *summary = &found->incident.summary;

    if (summary->size && !strchr(".!?", summary->data[summary->size - 1]))
        nt_buf_put_u8(summary, '.');
}

static nt_said say_rate(const nt_sum *sum, nt_figure figure) {
    double rate = nt_sum_rate(sum, figure);

    if (words[figure].unit == BYTES)
        return nt_say_size(rate);
    return nt_say_number(words[figure].unit == PERCENT ? 100 * rate : rate);
}

void nt_case_compare(nt_case *found, const nt_scene *scene, nt_figure figure) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    const char *percent = words[figure].unit == PERCENT ? "%" : "";
    double recorded = scene->during.figures[nt_figure_base(figure)];

    if (recorded <= 0)
        return;
    nt_buf_printf(&text, "%s%s%s%s", words[figure].before, say_rate(&scene->during, figure).text,
                  percent, words[figure].after);
    /* Only a collection tells how much was allocated. */
    if (words[figure].unit == BYTES && scene->during.figures[figure] <= 0)
        return;
    if (figure == NT_ALLOCATED && scene->normal.figures[NT_ON_GC] > 0 &&
        scene->normal.figures[figure] <= 0)
        nt_buf_put_text(&text, ", against too little for two collections normally");
    else if (scene->normal.figures[nt_figure_base(figure)] > 0)
        nt_buf_printf(&text, ", against %s%s normally", say_rate(&scene->normal, figure).text,
                      percent);
    else if (scene->earlier.figures[nt_figure_base(figure)] > 0)
        nt_buf_printf(&text, ", against %s%s before", say_rate(&scene->earlier, figure).text,
                      percent);
    if (recorded < 0.8 * scene->during.figures[NT_ON_ANY])
        nt_buf_printf(&text, " (from the %s in which that was recorded)",
                      nt_say_time(recorded).text);
    nt_case_note(found, "%s.", nt_buf_text(&text));
    found->incident.summary.failed |= text.failed;
}

void nt_case_extend(nt_case *found, int64_t until) {
    nt_interval *span = &found->incident.span;

    span->until = NT_MAX(span->until, NT_MIN(until, found->observed->reported->span.until));
    found->incident.ongoing |= nt_observed_ends_by(found->observed, until);
}

void nt_case_blame(nt_case *found, const nt_tally *tally) {
    found->incident.culprit = tally->name;
    found->incident.stack = tally->stack;
    found->incident.route = tally->route;
}

const nt_tally *nt_scene_riser(const nt_scene *scene, nt_subject subject, nt_figure base,
                               double *rise) {
    const nt_tally *riser = NULL;
    double most = 0;

    for (const nt_tally *tally = NULL; (tally = nt_sum_next(&scene->during, subject, tally));) {
        const nt_tally *usual = nt_sum_find(&scene->normal, subject, tally->name);
        double more = nt_ratio(tally->amount, scene->during.figures[base]) -
                      nt_ratio(usual->amount, scene->normal.figures[base]);

        if (more > most) {
            most = more;
            riser = tally;
        }
    }
    if (rise)
        *rise = most;
    return riser;
}

bool nt_scene_is_own(const nt_scene *scene, const nt_tally *tally) {
    const nt_stacks *stacks = &scene->observed->host->shared.stacks;

    for (size_t depth = 0; tally->stack && depth < tally->stack->count; depth++) {
        const nt_frame *frame = nt_stacks_frame(stacks, tally->stack, depth);

        if (frame->kind == NT_CODE_MANAGED && !nt_frame_is_framework(frame))
            return true;
    }
    return false;
}

const nt_tally *nt_scene_slowest(const nt_scene *scene, nt_subject subject, bool or_new) {
    const nt_tally *slowest = NULL;
    double most = 0;

    for (const nt_tally *tally = NULL; (tally = nt_sum_next(&scene->during, subject, tally));) {
        double slowness = nt_signs_slowness(tally, &scene->normal, or_new);

        if (slowness > most) {
            most = slowness;
            slowest = tally;
        }
    }
    return slowest;
}

void nt_scene_put_latency(nt_buf *out, const nt_scene *scene, const nt_tally *tally) {
    const nt_tally *usual = nt_sum_find(&scene->normal, tally->subject, tally->name);

    nt_buf_printf(out, "took %s on average", nt_say_time(nt_tally_mean(tally)).text);
    if (usual->count >= 1)
        nt_buf_printf(out, ", against %s normally", nt_say_time(nt_tally_mean(usual)).text);
    else if (nt_scene_has_normal(scene))
        nt_buf_put_text(out, ", and was not seen before");
}
