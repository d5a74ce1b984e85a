/*
 * A fault that is older than the recording looks normal, and no fixed level tells it from work. So
 * this notes what stands out in the processes that have no incident, and claims nothing about it.
 */
#include "lib/explain/cause.h"
#include "lib/explain/judge.h"

#define NOTES_MAX 8
#define RECORDED_MIN 10.0

/* One method or one call stands out with this part of the whole, and from these levels on. */
#define SHARE_MIN 0.5
#define CORES_MIN 0.5
#define CALL_MIN 0.25
#define OPEN_MIN 5.0
#define GROWTH_MIN (100.0 * NT_MIB)

static const nt_tally *heaviest(const nt_sum *sum, unsigned subjects) {
    const nt_tally *found = NULL;

    for (size_t i = 0; i < sum->count; i++)
        if ((subjects & NT_SUBJECT(sum->tallies[i].subject)) &&
            (!found || sum->tallies[i].amount > found->amount))
            found = &sum->tallies[i];
    return found;
}

static void describe(nt_buf *out, const nt_sum *sum) {
    const nt_tally *method = heaviest(sum, NT_SUBJECT(NT_BY_METHOD));
    const nt_tally *call = heaviest(sum, NT_SUBJECT(NT_BY_HTTP) | NT_SUBJECT(NT_BY_SQL));
    const nt_tally *open = heaviest(sum, NT_SUBJECT(NT_BY_HUNG));
    double cores = nt_sum_rate(sum, NT_USED);

    if (method && cores >= CORES_MIN && method->amount >= SHARE_MIN * sum->figures[NT_SAMPLED])
        nt_buf_printf(out, " It used %s cores, with %.0f%% of the samples in %s.",
                      nt_say_number(cores).text,
                      100 * nt_ratio(method->amount, sum->figures[NT_SAMPLED]), method->name);
    if (call && call->route && nt_tally_mean(call) >= CALL_MIN &&
        call->amount >= SHARE_MIN * sum->figures[NT_SERVING])
        nt_buf_printf(out, " Its requests waited %s on average for %s.",
                      nt_say_time(nt_tally_mean(call)).text, call->name);
    if (open && open->most >= OPEN_MIN)
        nt_buf_printf(out, " Requests for %s stayed open for up to %s.", open->name,
                      nt_say_time(open->most).text);
}

/* A leak looks like garbage until a collection has run, and a large budget puts that off. */
static void describe_growth(nt_buf *out, const nt_observed *observed, const nt_sum *sum) {
    const nt_tally *objects = heaviest(sum, NT_SUBJECT(NT_BY_OBJECT));

    for (size_t i = observed->growth.found.count; i--;) {
        const nt_growth *growth = &observed->growth.found.items[i];
        double bytes = (double)(growth->to - growth->from);
        const nt_interval span = growth->span;

        if (growth->kind < NT_GROWTH_YOUNG || growth->given_back || growth->warm_up ||
            bytes < GROWTH_MIN || nt_overlap(span, observed->host->range) <= 0)
            continue;
        nt_buf_printf(out, " Resident memory grew by %s in %s", nt_say_size(bytes).text,
                      nt_say_time(nt_seconds(nt_length(span))).text);
        if (objects)
            nt_buf_printf(out, ", while it allocated above all %s", objects->name);
        nt_buf_put_text(out, ". No collection ran, so that may be garbage or a leak; "
                             "'nettrace heap' tells which.");
        return;
    }
}

static bool has_incident(const nt_explanation *explanation, const nt_process *process) {
    for (size_t i = 0; i < explanation->incidents.count; i++) {
        const nt_incident *incident = &explanation->incidents.items[i];

        for (size_t j = 0; j < incident->effects.count; j++)
            if (incident->effects.items[j].process == process)
                return true;
        if (incident->process == process)
            return true;
    }
    return false;
}

int nt_judge_steady(const nt_host *host, nt_explanation *explanation) {
    NT_CLEANUP(nt_buf_deinit) nt_buf note = {0};
    size_t count = 0;

    for (size_t i = 0; i < host->processes.count; i++) {
        const nt_observed *observed = host->processes.items[i];
        const nt_process *process = nt_observed_process(observed);
        NT_CLEANUP(nt_sum_deinit) nt_sum sum = {0};
        NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

        if (nt_timeline_sum(&observed->timeline, host->range, false, NT_ALL_SUBJECTS, &sum) < 0)
            return -ENOMEM;
        if (sum.figures[NT_ON_ANY] >= RECORDED_MIN)
            describe(&text, &sum);
        describe_growth(&text, observed, &sum);
        if (text.failed)
            return -ENOMEM;
        if (!text.size || has_incident(explanation, process) || count++ >= NOTES_MAX)
            continue;
        nt_buf_put_text(&note, "Taken for normal in ");
        nt_incident_put_process(&note, process);
        nt_buf_printf(&note, ":%s", nt_buf_text(&text));
        if (nt_strings_take(&explanation->notes, &note) < 0)
            return -ENOMEM;
    }
    if (count <= NOTES_MAX)
        return 0;
    nt_buf_printf(&note, "Processes with more such notes: %zu. --service shows them.",
                  count - NOTES_MAX);
    return nt_strings_take(&explanation->notes, &note);
}
