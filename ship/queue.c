#include "ship/queue.h"

#include "lib/base/clock.h"

#define GIVE_UP_ON_FILE 3
#define GIVE_UP_ON_DESTINATION 4

/* Sending a refused file again is mostly wasted bandwidth, so it waits this many times longer. */
#define REJECTED_FACTOR 12

typedef struct setback {
    nt_stem stem;
    unsigned failures;
    bool rejected;
    int64_t retry_at;
} setback;

typedef struct candidate {
    int64_t ready;
    unsigned failures;
    enum {
        SUMMARY,
        SNAPSHOT,
        TRACE
    } rank;
} candidate;

void ship_queue_deinit(ship_queue *queue) {
    nt_dict_deinit(&queue->setbacks);
}

static nt_span key_of(const ship_item *item, char name[NT_SPOOL_NAME_SIZE]) {
    nt_spool_kind kind = item->part == NT_PART_SUMMARY ? NT_SPOOL_SUMMARY : NT_SPOOL_TRACE;

    return nt_span_of(nt_spool_name(&item->stem, kind, name));
}

static setback *find_setback(const ship_queue *queue, const ship_item *item) {
    char name[NT_SPOOL_NAME_SIZE];

    return queue->setbacks.count ? nt_dict_find(&queue->setbacks, key_of(item, name)) : NULL;
}

static candidate weigh(const ship_queue *queue, const nt_spool_entry *entry, const ship_item *item,
                       int64_t now) {
    const setback *past = find_setback(queue, item);
    candidate result = {.ready = NT_MAX(now, queue->paused_until), .rank = SUMMARY};

    if (item->part == NT_PART_TRACE)
        result.rank = entry->files[NT_SPOOL_PIN].exists ? SNAPSHOT : TRACE;
    if (past) {
        result.ready = NT_MAX(result.ready, past->retry_at);
        result.failures = past->failures;
    }
    return result;
}

/*
 * Whether `later`, from further down the listing, goes before `best`. Every other failure in a row
 * turns the order round, so that a run of bad files at the front cannot hold up the rest.
 */
static bool goes_before(const ship_queue *queue, const candidate *later, const candidate *best) {
    if (later->ready != best->ready)
        return later->ready < best->ready;
    if (later->failures != best->failures)
        return later->failures < best->failures;
    return queue->streak % 2 ? later->rank >= best->rank : later->rank < best->rank;
}

int64_t ship_queue_next(const ship_queue *queue, const nt_spool_listing *listing,
                        const nt_receipts *receipts, unsigned takes, int64_t now, ship_item *item) {
    candidate best = {.ready = SHIP_NEVER};

    for (size_t i = 0; i < listing->count; i++) {
        const nt_spool_entry *entry = &listing->items[i];
        unsigned owed = nt_receipts_owed(receipts, takes, entry);

        for (unsigned part = NT_PART_SUMMARY; part <= NT_PART_TRACE; part++) {
            if (!(owed & part))
                continue;

            ship_item each = {entry->stem, part};
            candidate weighed = weigh(queue, entry, &each, now);
            if (goes_before(queue, &weighed, &best)) {
                best = weighed;
                *item = each;
            }
        }
    }
    return best.ready;
}

void ship_queue_delivered(ship_queue *queue, const ship_item *item) {
    setback *past = find_setback(queue, item);
    bool recovered = queue->streak > 0 || past;

    if (past)
        nt_dict_remove(&queue->setbacks, past);
    queue->streak = 0;

    /* What failed while the destination was down need not sit out its wait. */
    for (past = NULL; recovered && (past = nt_dict_next(&queue->setbacks, past));)
        if (!past->rejected && past->retry_at != SHIP_NEVER)
            past->retry_at = 0;
}

/* Doubles with each failure. Half is left to chance, so that a fleet does not return in step. */
static int64_t backoff(const ship_queue *queue, unsigned failures, uint64_t chance) {
    int64_t delay = queue->retry_min;

    for (; failures > 1 && delay < queue->retry_max; failures--)
        delay *= 2;
    delay = NT_MIN(delay, queue->retry_max);
    return delay - (int64_t)(chance % (uint64_t)(delay / 2 + 1));
}

static void pause_destination(ship_queue *queue, int64_t retry_after, int64_t now,
                              uint64_t chance) {
    queue->paused_until = now + retry_after + backoff(queue, queue->streak, chance);
    if (queue->gives_up &&
        (queue->streak >= GIVE_UP_ON_DESTINATION || retry_after > queue->retry_max))
        queue->paused_until = SHIP_NEVER;
}

void ship_queue_failed(ship_queue *queue, const ship_item *item, ship_outcome outcome,
                       int64_t retry_after, int64_t now, uint64_t chance) {
    char name[NT_SPOOL_NAME_SIZE];
    setback *past = nt_dict_insert(&queue->setbacks, key_of(item, name), sizeof(*past));

    /* With no memory to mark the file, only the destination's pause prevents a busy loop. */
    if (!past || outcome == SHIP_FAILED) {
        queue->streak += !past || past->failures == 0;
        pause_destination(queue, retry_after, now, chance);
    }
    if (!past)
        return;
    past->stem = item->stem;
    past->failures++;
    past->rejected = outcome == SHIP_REJECTED;
    past->retry_at =
        now + backoff(queue, past->failures, chance) * (past->rejected ? REJECTED_FACTOR : 1);
    if (queue->gives_up && (past->rejected || past->failures >= GIVE_UP_ON_FILE))
        past->retry_at = SHIP_NEVER;
}

void ship_queue_prune(ship_queue *queue, const nt_spool_listing *listing) {
    setback *next = nt_dict_next(&queue->setbacks, NULL);

    while (next) {
        setback *past = next;

        next = nt_dict_next(&queue->setbacks, past);
        if (!nt_spool_find(listing, &past->stem))
            nt_dict_remove(&queue->setbacks, past);
    }
}
