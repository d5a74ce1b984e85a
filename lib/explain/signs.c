#include "lib/explain/signs.h"

#include <math.h>

/* An episode goes on over this much time that shows no sign, and over this much unrecorded time. */
#define BREAK 5.0
#define BLIND_BREAK 330.0

/* One that needs more than a second of its sign must show it for this part of its recorded time. */
#define DENSITY_MIN 0.4

/* A slot says nothing if less of it than this was recorded. */
#define RECORDED_MIN 0.05

/* What begins with the process and is over by this age was its warm-up. */
#define WARM_UP (20 * NT_SECOND)
#define WARM_UP_MIN (5 * NT_SECOND)

/* A name needs this many uses to have a normal, and a process this many requests. */
#define USES_MIN 4.5
#define REQUESTS_MIN 20

/* After so many seconds of a load, what comes with it has mostly been seen. */
#define LOAD_SECONDS 4

/* Something is slow if it takes twice its time, this much more, and more than chance allows. */
#define SLOWER_MIN 0.02
#define DEVIATIONS 4

/* Something new is slow from this time on, and from this many times the mean of all the rest. */
#define NEW_SLOW_MIN 0.15
#define NEW_SLOW_FACTOR 10

/* So much waiting in each second is worth a look. */
#define SLOWNESS_MIN 0.1

/* After this long, what was not slow so far begins another episode if it loses so much more. */
#define OVERTAKEN_AFTER (10 * NT_SECOND)
#define OVERTAKEN_FACTOR 3

/* So long above a fixed level is not normal, if it then ends. */
#define EXCESS_MIN (15 * NT_SECOND)

/* An episode that came with the first load is taken for normal once it has lasted this long. */
#define SETTLED_LOAD_MIN 15.0

/* A fault can begin this long before any sign of it. */
#define ONSET (3 * NT_SECOND)

/* A rate must also rise above all but a fifth of this many normal slots. */
#define RECENT 60

/* The process that another one replaced is looked for among this many before it. */
#define REPLICAS_MAX 60

struct sign {
    nt_figure figure; /* For a test by name, it only says when that was recorded. */
    double lasts;     /* An episode shows it for this many seconds. */

    /* A rate is a sign if it exceeds the expected by `rise` and by `part` of that. */
    double rise, part;
    double level;       /* This is too much whatever is normal. Zero if no rate is. */
    double per_request; /* A first load may bring this much. Zero if load is no excuse. */
    bool sheds;         /* Too much of it stops its own recording, so it lasts while that does. */
    double gap;         /* If it is longer than BREAK, this replaces that. */

    /* Or else, this tests the tallies of `subject`. An empty normal asks for the fixed level. */
    bool (*shows)(const nt_sum *sum, const nt_sum *normal, const struct sign *sign);
    nt_subject subject;
};

struct finder {
    const nt_observed *observed;
    nt_sign_episode episode; /* Its span is empty unless one is under way. */
    nt_sum normal;
    nt_sum so_far; /* This has the slots in which the episode showed a slow route or call. */
    double recent[RECENT];
    size_t recent_count;
    double requests; /* This is the last rate that was recorded. */
    double shown, recorded, quiet, blind;
};

double nt_signs_slowness(const nt_tally *tally, const nt_sum *normal, bool or_new) {
    const nt_tally *usual = nt_sum_find(normal, tally->subject, tally->name);
    double mean = nt_tally_mean(usual);
    double excess = tally->amount - tally->count * mean;

    if (usual->count < USES_MIN) {
        if (!or_new)
            return 0;

        const nt_tally all = nt_sum_total(normal, tally->subject);
        double least = NT_MAX(NEW_SLOW_FACTOR * nt_tally_mean(&all), 3 * usual->most);
        bool has_traffic =
            all.count >= REQUESTS_MIN || normal->figures[NT_REQUESTED] >= REQUESTS_MIN;
        return has_traffic && nt_tally_mean(tally) >= NT_MAX(least, NEW_SLOW_MIN) ? excess : 0;
    }

    double deviation = sqrt(NT_MAX(usual->squares / usual->count - mean * mean, 0));
    double chance = DEVIATIONS * deviation * NT_MIN(tally->count, sqrt(tally->count));
    return excess >= NT_MAX(tally->count * NT_MAX(mean, SLOWER_MIN), chance) ? excess : 0;
}

bool nt_signs_knows_load(const nt_sum *sum, const nt_sum *normal) {
    nt_figure load = sum->figures[NT_REQUESTED] > 0 ? NT_REQUESTED : NT_CALLED;

    return normal->figures[load] >= LOAD_SECONDS * nt_sum_rate(sum, load);
}

bool nt_signs_is_failing(const nt_tally *tally, const nt_sum *normal) {
    const nt_tally *usual = nt_sum_find(normal, tally->subject, tally->name);
    double share = nt_ratio(usual->flagged, usual->count);
    double least = normal->figures[NT_ON_ANY] > 0 ? NT_MIN(3 * share, share + 0.4) + 0.08 : 0.5;

    return tally->flagged > 0 && tally->flagged >= least * tally->count;
}

bool nt_signs_is_repeating(const nt_tally *tally, const nt_sum *normal) {
    if (normal->figures[NT_ON_ANY] <= 0)
        return tally->most >= 2 * NT_REPEATS_MIN;
    return tally->most >= 3 * nt_sum_find(normal, NT_BY_REPEAT, tally->name)->most;
}

bool nt_signs_is_hanging(const nt_tally *tally, const nt_sum *normal) {
    return !nt_sum_find(normal, NT_BY_HUNG, tally->name)->name &&
           tally->most >= 3 * nt_sum_find(normal, NT_BY_ROUTE, tally->name)->most;
}

static double sum_slowness(const nt_sum *sum, const nt_sum *normal, nt_subject subject,
                           bool or_new) {
    double slowness = 0;

    for (const nt_tally *tally = NULL; (tally = nt_sum_next(sum, subject, tally));)
        slowness += nt_signs_slowness(tally, normal, or_new);
    return nt_ratio(slowness, sum->figures[subject == NT_BY_ROUTE ? NT_ON_REQUESTS : NT_ON_CALLS]);
}

static bool shows_slow(const nt_sum *sum, const nt_sum *normal, const struct sign *sign) {
    bool or_new = sign->subject != NT_BY_ROUTE && nt_signs_knows_load(sum, normal);

    return sum_slowness(sum, normal, sign->subject, or_new) >= SLOWNESS_MIN;
}

static bool shows_slow_new(const nt_sum *sum, const nt_sum *normal, const struct sign *sign) {
    return nt_signs_knows_load(sum, normal) &&
           sum_slowness(sum, normal, sign->subject, true) >=
               sum_slowness(sum, normal, sign->subject, false) + SLOWNESS_MIN;
}

static bool shows_any(const nt_sum *sum, const nt_sum *normal, nt_subject subject,
                      bool (*test)(const nt_tally *tally, const nt_sum *normal)) {
    for (const nt_tally *tally = NULL; (tally = nt_sum_next(sum, subject, tally));)
        if (test(tally, normal))
            return true;
    return false;
}

static bool shows_hung(const nt_sum *sum, const nt_sum *normal, const struct sign *sign) {
    return shows_any(sum, normal, sign->subject, nt_signs_is_hanging);
}

static bool shows_failing(const nt_sum *sum, const nt_sum *normal, const struct sign *sign) {
    return shows_any(sum, normal, sign->subject, nt_signs_is_failing);
}

static bool shows_repeats(const nt_sum *sum, const nt_sum *normal, const struct sign *sign) {
    return (normal->figures[NT_ON_ANY] <= 0 || nt_signs_knows_load(sum, normal)) &&
           shows_any(sum, normal, sign->subject, nt_signs_is_repeating);
}

/* These are the thresholds. docs/explain.md sends its readers here. */
static const struct sign signs[NT_SIGNS] = {
    [NT_SIGN_CPU] = {NT_USED, 3, 0.25, 0.25, .per_request = 0.15},
    [NT_SIGN_THROTTLED] = {NT_THROTTLED, 2, 0.05, 1, 0.3},
    [NT_SIGN_RUNNABLE] = {NT_RUNNABLE, 3, 0.25, 1.5, 2},
    [NT_SIGN_IO] = {NT_IN_IO, 3, 0.4, 2, 1.5},
    [NT_SIGN_PAUSES] = {NT_PAUSED, 1, 0.04, 1.5, 0.2, .per_request = 0.001, .gap = 15},
    [NT_SIGN_ALLOCATION] = {NT_ALLOCATED, 3, 80.0 * NT_MIB, 2, .per_request = 2.0 * NT_MIB},
    [NT_SIGN_LARGE_OBJECTS] = {NT_LARGE_BYTES, 3, 20.0 * NT_MIB, 2, .per_request = NT_MIB / 2.0},
    [NT_SIGN_FULL_COLLECTIONS] = {NT_COLLECTED_FOR_LARGE, 3, 0.5, 2, 5},
    [NT_SIGN_EXCEPTIONS] = {NT_THROWN, 2, 15, 2, 300, .per_request = 0.5, .sheds = true},
    [NT_SIGN_LOCKS] = {NT_LOCKED, 2, 0.3, 2, 1.5, .sheds = true},
    [NT_SIGN_STARVATION] = {NT_STARVED, 2, 0.3, 0, 0.3},
    [NT_SIGN_FAILED_REQUESTS] = {NT_FAILED, 3, 0.5, 2, 2, .per_request = 0.02},
    [NT_SIGN_SLOW_ROUTE] = {NT_SERVING, 3, .shows = shows_slow, NT_BY_ROUTE},
    [NT_SIGN_SLOW_NEW_ROUTE] = {NT_SERVING, 3, .shows = shows_slow_new, NT_BY_ROUTE},
    [NT_SIGN_HUNG] = {NT_SERVING, 3, .shows = shows_hung, NT_BY_HUNG},
    [NT_SIGN_SLOW_HTTP] = {NT_CALLING, 3, .shows = shows_slow, NT_BY_HTTP},
    [NT_SIGN_SLOW_SQL] = {NT_CALLING, 3, .shows = shows_slow, NT_BY_SQL},
    [NT_SIGN_FAILED_CALLS] = {NT_CALLED, 1, .shows = shows_failing, NT_BY_DEPENDENCY},
    [NT_SIGN_FAILED_CONNECTS] = {NT_CALLED, 2, .shows = shows_failing, NT_BY_CONNECT},
    [NT_SIGN_REPEATS] = {NT_CALLED, 1, .shows = shows_repeats, NT_BY_REPEAT},
};

double nt_signs_expected(const nt_sum *normal, nt_sign sign, double requests) {
    double rate = nt_sum_rate(normal, signs[sign].figure);
    double usual = nt_sum_rate(normal, NT_REQUESTED);

    if (signs[sign].per_request <= 0 || requests <= usual)
        return rate;
    if (normal->figures[NT_REQUESTED] < REQUESTS_MIN)
        return rate + (requests - usual) * signs[sign].per_request;
    return rate * requests / usual;
}

static int64_t settled_at(const nt_observed *observed) {
    const nt_reported *reported = observed->reported;

    /* Another tool's trace does not say when its process began, which may have been just then. */
    return nt_time_clamp((reported->started ?: reported->span.from) + NT_START_UP);
}

const nt_observed *nt_signs_replaced(const nt_observed *observed) {
    const nt_observed *earlier = observed->earlier;
    int64_t started = observed->reported->started;

    /* Replicas that started together replace one of those before them all. */
    for (size_t i = 0; earlier && i < REPLICAS_MAX; i++, earlier = earlier->earlier)
        if (earlier->reported->span.from < started - NT_START_UP)
            return earlier->reported->span.until > started - NT_NORMAL_MAX ? earlier : NULL;
    return NULL;
}

const char *nt_signs_deployed_over(const nt_observed *observed) {
    const nt_observed *replaced = nt_signs_replaced(observed);
    const char *version = nt_observed_version(observed);
    const char *before = replaced ? nt_observed_version(replaced) : "";

    return *version && *before && strcmp(version, before) != 0 ? before : NULL;
}

/*
 * Leaves out episodes, unless too little would remain, or only an idle time before the first load.
 * Then it leaves out only the last seconds.
 */
static int sum_before(const nt_observed *observed, int64_t time, unsigned subjects, nt_sum *sum) {
    const nt_interval span = {NT_MAX(time - NT_NORMAL_MAX, settled_at(observed)), time};
    const nt_interval early = {span.from, NT_MAX(time - ONSET, span.from)};
    nt_sum all = {0}; /* Without subjects it needs no memory. */

    if (nt_timeline_sum(&observed->timeline, span, true, subjects, sum) < 0)
        return -ENOMEM;
    nt_timeline_sum(&observed->timeline, early, false, 0, &all);

    double left_out = all.figures[NT_ON_ANY] - sum->figures[NT_ON_ANY];
    if (sum->figures[NT_ON_ANY] >= NT_NORMAL_MIN &&
        (left_out < SETTLED_LOAD_MIN || nt_signs_knows_load(&all, sum)))
        return 0;
    nt_sum_deinit(sum);
    return nt_timeline_sum(&observed->timeline, early, false, subjects, sum);
}

/* Two runs of one program without requests may have different jobs, unless they are a deploy. */
static int sum_inherited(const nt_observed *observed, unsigned subjects, nt_sum *sum) {
    const nt_observed *replaced = nt_signs_replaced(observed);

    if (!replaced)
        return 0;
    if (sum_before(replaced, NT_MIN(replaced->reported->span.until, observed->reported->started),
                   subjects, sum) < 0)
        return -ENOMEM;
    if (sum->figures[NT_ON_ANY] >= NT_NORMAL_MIN &&
        (sum->figures[NT_REQUESTED] >= REQUESTS_MIN ||
         strcmp(nt_observed_version(replaced), nt_observed_version(observed)) != 0))
        return 1;
    nt_sum_deinit(sum);
    return 0;
}

int nt_signs_normal(const nt_observed *observed, int64_t time, unsigned subjects, nt_sum *normal) {
    int r = sum_before(observed, time, subjects, normal);

    if (r < 0 || normal->figures[NT_ON_ANY] >= NT_NORMAL_MIN)
        return r;
    nt_sum_deinit(normal);
    return sum_inherited(observed, subjects, normal);
}

static unsigned subjects_of(const struct sign *sign) {
    if (!sign->shows)
        return 0;
    return NT_SUBJECT(sign->subject) | (sign->subject == NT_BY_HUNG ? NT_SUBJECT(NT_BY_ROUTE) : 0);
}

static bool shows(const struct finder *finder, const nt_sum *sum) {
    const struct sign *sign = &signs[finder->episode.sign];
    double rate = nt_sum_rate(sum, sign->figure);

    if (!finder->episode.absolute &&
        finder->normal.figures[nt_figure_base(sign->figure)] < NT_NORMAL_MIN)
        return false;
    if (sign->shows)
        return sign->shows(sum, &finder->normal, sign);
    if (finder->episode.absolute)
        return sign->level > 0 && rate >= sign->level;

    double expected = nt_signs_expected(&finder->normal, finder->episode.sign, finder->requests);
    double margin = NT_MAX(sign->rise, sign->part * expected);
    if (rate < expected + margin)
        return false;

    size_t count = NT_MIN(finder->recent_count, RECENT);
    size_t as_high = 0;
    for (size_t i = 0; i < count; i++)
        as_high += finder->recent[i] + sign->rise > rate;
    return as_high <= count / 5;
}

static int learn(struct finder *finder, const nt_slot *slot) {
    const struct sign *sign = &signs[finder->episode.sign];
    double known = finder->normal.figures[NT_ON_ANY];

    if (finder->episode.absolute || (slot->excesses & NT_SIGN(finder->episode.sign)))
        return 0;
    if (known > nt_seconds(NT_NORMAL_MAX))
        nt_sum_scale(&finder->normal, nt_seconds(NT_NORMAL_MAX) / known / 2);
    finder->recent[finder->recent_count++ % RECENT] = nt_sum_rate(&slot->sum, sign->figure);
    return nt_sum_add(&finder->normal, &slot->sum, 1, subjects_of(sign), NT_NAMES_IN_SUM);
}

static bool is_warm_up(const nt_observed *observed, nt_interval span) {
    const nt_reported *reported = observed->reported;

    if (!reported->started || span.from > settled_at(observed) + NT_SECOND)
        return false;
    if (span.until + WARM_UP_MIN < reported->span.until)
        return span.until < reported->started + WARM_UP;
    return nt_length(span) < WARM_UP_MIN && observed->end.how <= NT_END_CLEAN;
}

/* Returns whether most of an episode by the fixed level has already been found as a change. */
static bool is_known(const nt_sign_episodes *episodes, const nt_sign_episode *episode) {
    int64_t known = 0;

    for (size_t i = episodes->count; i-- && episodes->items[i].sign == episode->sign;)
        if (!episodes->items[i].absolute)
            known += NT_MAX(nt_overlap(episodes->items[i].span, episode->span), 0);
    return known >= nt_length(episode->span) / 2;
}

/* What was too short to be an episode is part of what is normal, from the slot `first` on. */
static int end_episode(struct finder *finder, size_t first, size_t end,
                       nt_sign_episodes *episodes) {
    const struct sign *sign = &signs[finder->episode.sign];
    nt_slot *slots = finder->observed->timeline.slots.items;
    const nt_sign_episode episode = finder->episode;
    bool stands = finder->shown >= sign->lasts - 0.25 &&
                  (sign->lasts <= 1 || finder->shown >= DENSITY_MIN * finder->recorded) &&
                  !is_warm_up(finder->observed, episode.span);

    finder->episode.span = (nt_interval){0};
    finder->episode.overtaken = false;
    nt_sum_deinit(&finder->so_far);
    finder->shown = finder->recorded = finder->quiet = finder->blind = 0;
    for (size_t i = first; i < end; i++) {
        if (stands && slots[i].span.from < episode.span.until)
            slots[i].unusual |= !episode.absolute;
        else if (learn(finder, &slots[i]) < 0)
            return -ENOMEM;
    }
    if (!stands || (episode.absolute && is_known(episodes, &episode)))
        return 0;
    return NT_ARRAY_PUSH(episodes, episode) ? 0 : -ENOMEM;
}

/*
 * Returns whether another route or call has become far slower than those of a long episode. That
 * begins a new episode, since it cannot be the cause of what was slow before.
 */
static bool is_overtaken(const struct finder *finder, const nt_sum *sum) {
    const struct sign *sign = &signs[finder->episode.sign];
    double fresh = 0;
    double known = 0;

    if (sign->shows != shows_slow || nt_length(finder->episode.span) < OVERTAKEN_AFTER)
        return false;
    for (const nt_tally *tally = NULL; (tally = nt_sum_next(sum, sign->subject, tally));) {
        const nt_tally *so_far = nt_sum_find(&finder->so_far, sign->subject, tally->name);
        bool was_slow = nt_signs_slowness(so_far, &finder->normal, true) > 0;

        *(was_slow ? &known : &fresh) += nt_signs_slowness(tally, &finder->normal, false);
    }

    double recorded = sum->figures[nt_figure_base(sign->figure)];
    double usual = recorded * sum_slowness(&finder->so_far, &finder->normal, sign->subject, true);
    return usual > 0 && fresh >= OVERTAKEN_FACTOR * NT_MAX(known, usual);
}

static int find(const nt_observed *observed, nt_sign_episode model, nt_sign_episodes *episodes) {
    const struct sign *sign = &signs[model.sign];
    const nt_slot *slots = observed->timeline.slots.items;
    struct finder finder = {observed, .episode = model};
    nt_interval *span = &finder.episode.span;
    size_t first = 0;
    int r = model.absolute ? 0 : sum_inherited(observed, subjects_of(sign), &finder.normal);

    for (size_t i = 0; r >= 0 && i < observed->timeline.slots.count; i++) {
        const nt_sum *sum = &slots[i].sum;
        double length = sum->figures[NT_ON_ANY];
        double recorded = sum->figures[nt_figure_base(sign->figure)];
        bool is_under_way = span->from != span->until;

        if (sum->figures[NT_ON_REQUESTS] >= 0.25)
            finder.requests = nt_sum_rate(sum, NT_REQUESTED);
        if (slots[i].span.until <= settled_at(observed))
            continue;
        if (recorded >= RECORDED_MIN && shows(&finder, sum)) {
            if ((finder.episode.overtaken = is_overtaken(&finder, sum)))
                r = end_episode(&finder, first, i, episodes);
            if (r >= 0 && sign->shows == shows_slow)
                r = nt_sum_add(&finder.so_far, sum, 1, subjects_of(sign), NT_NAMES_IN_SUM);
            first = span->from != span->until ? first : i;
            *span = (nt_interval){slots[first].span.from, slots[i].span.until};
            finder.shown += NT_MAX(length, recorded);
            finder.recorded += finder.quiet + length;
            finder.quiet = finder.blind = 0;
        } else if (!is_under_way) {
            r = recorded >= RECORDED_MIN ? learn(&finder, &slots[i]) : 0;
        } else if (recorded >= RECORDED_MIN) {
            finder.quiet += length;
        } else {
            /* The episode is not made longer by this, since nobody saw it go on. */
            finder.shown += sign->sheds && finder.quiet <= 0 ? length : 0;
            finder.blind += nt_seconds(nt_length(slots[i].span));
        }
        if (r >= 0 && (finder.quiet > NT_MAX(sign->gap, BREAK) || finder.blind > BLIND_BREAK))
            r = end_episode(&finder, first, i + 1, episodes);
    }
    if (r >= 0 && span->from != span->until)
        r = end_episode(&finder, first, observed->timeline.slots.count, episodes);
    nt_sum_deinit(&finder.normal);
    nt_sum_deinit(&finder.so_far);
    return r;
}

/*
 * Keeps a long time above the fixed level out of the normal, if it ended. Otherwise a fault at the
 * start of the recording would hide a lesser one later.
 */
static int mark_excesses(nt_observed *observed, nt_sign sign) {
    nt_sign_episodes found = {0};
    int r = signs[sign].level > 0
                ? find(observed, (nt_sign_episode){.sign = sign, .absolute = true}, &found)
                : 0;

    for (size_t i = 0; i < found.count; i++) {
        const nt_interval span = found.items[i].span;

        if (nt_length(span) < EXCESS_MIN ||
            nt_seconds(observed->reported->span.until - span.until) <= BREAK)
            continue;
        for (size_t j = 0; j < observed->timeline.slots.count; j++) {
            nt_slot *slot = &observed->timeline.slots.items[j];

            if (nt_overlap(slot->span, span) > 0) {
                slot->excesses |= NT_SIGN(sign);
                slot->unusual = true;
            }
        }
    }
    free(found.items);
    return r;
}

int nt_signs_find(nt_observed *observed, nt_sign_episodes *episodes) {
    for (nt_sign sign = 0; sign < NT_SIGNS; sign++)
        if (mark_excesses(observed, sign) < 0 ||
            find(observed, (nt_sign_episode){.sign = sign}, episodes) < 0 ||
            find(observed, (nt_sign_episode){.sign = sign, .absolute = true}, episodes) < 0)
            return -ENOMEM;
    return 0;
}
