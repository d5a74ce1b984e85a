/* Says what was looked at and what could not be, so that an empty answer claims no more. */
#include <inttypes.h>
#include <stdio.h>

#include "lib/base/text.h"
#include "lib/explain/cause.h"
#include "lib/explain/judge.h"

#define NAMED_MAX 4

/* A quarter of a minute is enough to learn what is normal, and less than this is not. */
#define NORMAL_ENOUGH (10 * NT_SECOND)

/* A topic counts as recorded throughout if no more than this is missing. */
#define SLACK (2 * NT_SECOND)

static const struct {
    nt_topic topic;
    const char *things;
    const char *cure;     /* This is for the daemon's files. */
    const char *provider; /* This is for dotnet-trace's. */
} topics[] = {
    {NT_TOPIC_REQUESTS, "requests", "the profile 'requests'", "Microsoft.AspNetCore.Hosting"},
    {NT_TOPIC_CALLS, "calls", "the profile 'requests'", "System.Net.Http or Npgsql.Sql"},
    {NT_TOPIC_CPU, "CPU samples", "the profile 'cpu'; see 'nettrace doctor'", NULL},
    {NT_TOPIC_GC, "collections", "the profile 'default' and a higher cpu_budget", "gc"},
    {NT_TOPIC_EXCEPTIONS, "exceptions", "the profile 'default' and a higher cpu_budget",
     "exception"},
    {NT_TOPIC_LOCKS, "lock waits", "the profile 'default' and a higher cpu_budget", "contention"},
    {NT_TOPIC_THREAD_POOL, "the thread pool", "the profile 'default' and a higher cpu_budget",
     "threading"},
    {NT_TOPIC_SAMPLES, "thread samples", NULL, "Microsoft-DotNETCore-SampleProfiler"},
};

/* These are the processes that one note is about. */
struct group {
    nt_buf names;
    size_t count;
};

struct scope {
    struct group missing[NT_COUNT(topics)], partial[NT_COUNT(topics)];
    struct group young, lossy, broken;
    uint64_t lost;
    unsigned seen, seen_elsewhere; /* The second has the topics of other tools' traces. */
    bool has_own, has_foreign;
};

static void add_to(struct group *group, const nt_observed *observed) {
    const nt_process *process = nt_observed_process(observed);

    if (group->count++ >= NAMED_MAX)
        return;
    nt_buf_put_text(&group->names, group->count > 1 ? ", " : "");
    nt_incident_put_process(&group->names, process);
}

static int add_process(struct scope *scope, const nt_observed *observed, nt_interval span) {
    NT_CLEANUP(nt_sum_deinit) nt_sum sum = {0};
    const nt_reported *reported = observed->reported;
    const nt_coverage_log *coverage = &reported->coverage;

    scope->lost += observed->lost;
    if (observed->may_have_lost)
        add_to(&scope->lossy, observed);
    if (span.until - reported->span.from < NORMAL_ENOUGH && !reported->exited)
        add_to(&scope->young, observed);
    scope->has_own |= coverage->stated;
    scope->has_foreign |= !coverage->stated;
    if (!coverage->stated) {
        scope->seen_elsewhere |= coverage->seen;
        return 0;
    }
    if (nt_timeline_sum(&observed->timeline, span, false, 0, &sum) < 0)
        return -ENOMEM;

    int64_t recorded = (int64_t)NT_MIN(sum.figures[NT_ON_ANY] * NT_SECOND, (double)nt_length(span));
    if (recorded < nt_length(span) - 2 * SLACK)
        add_to(&scope->broken, observed);
    for (size_t i = 0; i < NT_COUNT(topics); i++) {
        int64_t time = nt_coverage_time(coverage, topics[i].topic, span);
        unsigned topic = NT_TOPIC(topics[i].topic);

        /* What was recorded may have been cut out since. */
        if (time && (!observed->host->shared.filtered || (coverage->seen & topic)))
            scope->seen |= topic;
        if (topics[i].cure && time < recorded - SLACK)
            add_to(time ? &scope->partial[i] : &scope->missing[i], observed);
    }
    return 0;
}

/* Adds a note about a group, which begins with `text`, if it has any process. Releases both. */
static int note_group(nt_explanation *explanation, struct group *group, nt_buf *text,
                      const char *end) {
    int r = 0;

    if (group->count) {
        nt_buf_put_text(text, nt_buf_text(&group->names));
        if (group->count > NAMED_MAX)
            nt_buf_printf(text, " and %zu more", group->count - NAMED_MAX);
        nt_buf_printf(text, ". %s", end);
        text->failed |= group->names.failed;
        r = nt_strings_take(&explanation->notes, text);
        explanation->incomplete = true;
    }
    nt_buf_deinit(&group->names);
    nt_buf_deinit(text);
    return r;
}

static int note_topics(nt_explanation *explanation, const struct scope *scope) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    const char *comma = scope->has_own ? ", " : "";

    nt_buf_printf(&text, "Looked at: %s", scope->has_own ? "exits, CPU time, memory" : "");
    for (size_t i = 0; i < NT_COUNT(topics); i++) {
        if ((scope->seen | scope->seen_elsewhere) & NT_TOPIC(topics[i].topic)) {
            nt_buf_printf(&text, "%s%s", comma, topics[i].things);
            comma = ", ";
        }
    }
    nt_buf_put_text(&text, *comma ? "." : "nothing, since no event is of any use here.");
    if (scope->seen & NT_TOPIC(NT_TOPIC_REQUESTS))
        nt_buf_put_text(&text, " A 500 that an application returns by itself is seen only with "
                               "the profile 'trace-ids'.");
    if (nt_strings_take(&explanation->notes, &text) < 0)
        return -ENOMEM;
    if (!scope->has_foreign)
        return 0;
    explanation->incomplete = true;
    nt_buf_put_text(&text, "A trace of another tool shows no exit, throttling, wait for a CPU or "
                           "native memory, and does not say what was on.");
    comma = " It has no event of ";
    for (size_t i = 0; i < NT_COUNT(topics); i++) {
        if (topics[i].provider && !(scope->seen_elsewhere & NT_TOPIC(topics[i].topic))) {
            nt_buf_printf(&text, "%s%s (%s)", comma, topics[i].things, topics[i].provider);
            comma = ", ";
        }
    }
    nt_buf_put_text(&text, *comma == ',' ? "." : "");
    return nt_strings_take(&explanation->notes, &text);
}

/* It goes on after a failure, since noting a group also releases it. */
static int note_groups(nt_explanation *explanation, struct scope *scope) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    char end[128];
    int r = 0;

    for (size_t i = 0; i < NT_COUNT(topics); i++) {
        snprintf(end, sizeof(end), "To record all, use %s.", topics[i].cure ?: "");
        nt_buf_printf(&text, "Not recorded: %s of ", topics[i].things);
        r |= note_group(explanation, &scope->missing[i], &text, end);
        nt_buf_printf(&text, "Recorded only in part, as in bursts: %s of ", topics[i].things);
        r |= note_group(explanation, &scope->partial[i], &text, end);
    }
    nt_buf_put_text(&text, "There are gaps in the recording of ");
    r |= note_group(explanation, &scope->broken, &text, "'nettrace report processes' says when.");
    if (scope->lost)
        nt_buf_printf(&text, "%" PRIu64 " or more events were lost, of ", scope->lost);
    else
        nt_buf_put_text(&text, "Events or samples may have been lost, of ");
    r |= note_group(explanation, &scope->lossy, &text, "Figures may be too low.");
    nt_buf_put_text(&text, "Too little was recorded to be sure of what is normal for ");
    r |= note_group(explanation, &scope->young, &text,
                    "A fault may be missed there, or be taken in part for normal.");
    return r ? -ENOMEM : 0;
}

int nt_judge_scope(const nt_host *host, nt_explanation *explanation) {
    const struct {
        bool applies;
        const char *text;
    } caveats[] = {
        {host->shared.filtered, "Only some providers or events were selected, so a cause may be "
                                "missing, or taken for another."},
        {host->shared.damaged, "Part of the input could not be read."},
    };
    struct scope scope = {0};
    int r = 0;

    for (size_t i = 0; r >= 0 && i < host->processes.count; i++) {
        const nt_observed *observed = host->processes.items[i];
        const nt_interval span = {NT_MAX(observed->reported->span.from, host->range.from),
                                  NT_MIN(observed->reported->span.until, host->range.until)};
        nt_interval *all = &explanation->span;

        if (span.from > span.until)
            continue;
        *all = explanation->processes++
                   ? (nt_interval){NT_MIN(all->from, span.from), NT_MAX(all->until, span.until)}
                   : span;
        r = add_process(&scope, observed, span);
    }
    if (r >= 0 && explanation->processes)
        r = note_topics(explanation, &scope);
    else if (r >= 0)
        r = nt_strings_add(
            &explanation->notes,
            nt_span_of("Nothing was recorded: there is no process in these traces or times."));
    r = note_groups(explanation, &scope) ?: r;
    for (size_t i = 0; r >= 0 && i < NT_COUNT(caveats); i++) {
        explanation->incomplete |= caveats[i].applies;
        if (caveats[i].applies)
            r = nt_strings_add(&explanation->notes, nt_span_of(caveats[i].text));
    }
    return r;
}
