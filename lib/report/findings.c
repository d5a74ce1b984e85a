#include "lib/report/findings.h"

#include "lib/base/text.h"

#define TEXT_SIZE_MAX 512

/* What is smaller than this share of the threshold is background, and does not date an episode. */
#define TRIFLING_SHARE 20

void nt_findings_deinit(nt_findings *findings) {
    for (size_t i = 0; i < findings->list.count; i++)
        free(findings->list.items[i].text);
    free(findings->list.items);
    *findings = (nt_findings){0};
}

int nt_findings_add(nt_findings *findings, nt_finding finding, const nt_buf *text) {
    nt_finding *lightest = NULL;
    size_t count = 0;

    for (size_t i = 0; i < findings->list.count; i++) {
        nt_finding *other = &findings->list.items[i];

        if (strcmp(other->kind, finding.kind) != 0)
            continue;
        count++;
        if (!lightest || other->weight <= lightest->weight)
            lightest = other;
    }

    bool is_full = lightest && count >= NT_FINDINGS_PER_KIND_MAX;
    findings->omitted += is_full;
    if (is_full && finding.weight <= lightest->weight)
        return 0;
    if (text->failed)
        return -ENOMEM;
    finding.text = nt_text_copy(nt_text_prefix(nt_buf_span(text), TEXT_SIZE_MAX));
    if (finding.text && is_full) {
        free(lightest->text);
        *lightest = finding;
    } else if (!finding.text || !NT_ARRAY_PUSH(&findings->list, finding)) {
        free(finding.text);
        return -ENOMEM;
    }
    return 0;
}

int nt_finding_extend(nt_finding *finding, const nt_buf *more) {
    NT_CLEANUP(nt_buf_deinit) nt_buf whole = {0};

    nt_buf_put_text(&whole, finding->text);
    nt_buf_put_span(&whole, nt_buf_span(more));

    char *text = more->failed || whole.failed
                     ? NULL
                     : nt_text_copy(nt_text_prefix(nt_buf_span(&whole), TEXT_SIZE_MAX));
    if (!text)
        return -ENOMEM;
    free(finding->text);
    finding->text = text;
    return 0;
}

static void merge(nt_episode *into, const nt_episode *more) {
    nt_episode sum = !into->count || more->max > into->max ? *more : *into;

    if (into->count) {
        sum.span = (nt_interval){NT_MIN(into->span.from, more->span.from),
                                 NT_MAX(into->span.until, more->span.until)};
        sum.count = into->count + more->count;
        sum.sum = into->sum + more->sum;
        sum.busiest = NT_MAX(into->busiest, more->busiest);
        sum.open = into->open || more->open;

        /* This is Boyer and Moore's majority vote: those that differ cancel each other. */
        const nt_episode *winner = more->lead > into->lead ? more : into;
        const nt_episode *loser = winner == more ? into : more;
        sum.commonest = winner->commonest;
        sum.lead = loser->commonest == winner->commonest ? winner->lead + loser->lead
                                                         : winner->lead - loser->lead;
    }
    *into = sum;
}

static int end_episode(nt_episodes *episodes, const nt_episode_kind *kind, nt_findings *findings) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    const nt_episode episode = episodes->current;

    episodes->current = (nt_episode){0};
    if (!episode.count || !kind->describe(&episode, &text))
        return 0;
    return nt_findings_add(findings, (nt_finding){kind->name, episode.span, .weight = episode.sum},
                           &text);
}

static int end_second(nt_episodes *episodes, const nt_episode_kind *kind, nt_findings *findings) {
    nt_episode second = episodes->second;
    int r = 0;

    episodes->second = (nt_episode){0};
    if (!second.count || second.sum < kind->threshold)
        return 0;
    if (episodes->onset != INT64_MAX)
        second.span.from = episodes->onset;
    if (second.span.from - episodes->current.span.until > NT_EPISODE_BREAK)
        r = end_episode(episodes, kind, findings);
    second.busiest = second.sum;
    merge(&episodes->current, &second);
    return r;
}

int nt_episodes_add(nt_episodes *episodes, const nt_episode_kind *kind, nt_findings *findings,
                    nt_episode item) {
    int r = item.span.until >= episodes->second_ends ? end_second(episodes, kind, findings) : 0;

    if (!episodes->second.count) {
        episodes->second_ends = item.span.until + NT_SECOND;
        episodes->onset = INT64_MAX;
    }
    if (item.max >= kind->threshold / TRIFLING_SHARE)
        episodes->onset = NT_MIN(episodes->onset, item.span.from);
    item.count = item.lead = 1;
    item.sum = item.max;
    item.commonest = item.about;
    merge(&episodes->second, &item);
    return r;
}

int nt_episodes_finish(nt_episodes *episodes, const nt_episode_kind *kind, nt_findings *findings) {
    int r = end_second(episodes, kind, findings);

    return r < 0 ? r : end_episode(episodes, kind, findings);
}
