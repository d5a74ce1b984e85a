#include "ship/queue.h"

#include "lib/base/clock.h"

/* --once gives up after this many failures of one file, or this many failed files in a row. */
#define GIVE_UP_ON_FILE 3
#define GIVE_UP_ON_DESTINATION 4

/* Sending a refused file again is mostly wasted bandwidth, so it waits this many times longer. */
#define REJECTED_FACTOR 12

typedef struct item_failure {
    nt_stem stem;
    unsigned count;
    bool rejected;
    int64_t retry_at;
} item_failure;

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
    nt_dict_deinit(&queue->failures);
}

static nt_span key_of(const ship_item *item, char name[NT_SPOOL_NAME_SIZE]) {
    nt_spool_kind kind = item->part == NT_PART_SUMMARY ? NT_SPOOL_SUMMARY : NT_SPOOL_TRACE;

    return nt_span_of(nt_spool_name(&item->stem, kind, name));
}

static item_failure *find_failure(const ship_queue *queue, const ship_item *item) {
    char name[NT_SPOOL_NAME_SIZE];

    return queue->failures.count ? nt_dict_find(&queue->failures, key_of(item, name)) : NULL;
}

static candidate candidate_for(const ship_queue *queue, const nt_spool_entry *entry,
                               const ship_item *item, int64_t now) {
    const item_failure *failure = find_failure(queue, item);
    candidate result = {.ready = NT_MAX(now, queue->paused_until), .rank = SUMMARY};

    if (item->part == NT_PART_TRACE)
        result.rank = entry->files[NT_SPOOL_PIN].exists ? SNAPSHOT : TRACE;
    if (failure) {
        result.ready = NT_MAX(result.ready, failure->retry_at);
        result.failures = failure->count;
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
    return queue->failed_files % 2 ? later->rank >= best->rank : later->rank < best->rank;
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
            candidate considered = candidate_for(queue, entry, &each, now);
            if (goes_before(queue, &considered, &best)) {
                best = considered;
                *item = each;
            }
        }
    }
    return best.ready;
}

void ship_queue_delivered(ship_queue *queue, const ship_item *item) {
    item_failure *failure = find_failure(queue, item);
    bool recovered = queue->failed_files > 0 || failure;

    if (failure)
        nt_dict_remove(&queue->failures, failure);
    queue->failed_files = 0;

    /* The destination is back, so the files that failed while it was down can go at once. */
    for (failure = NULL; recovered && (failure = nt_dict_next(&queue->failures, failure));)
        if (!failure->rejected && failure->retry_at != SHIP_NEVER)
            failure->retry_at = 0;
}

int64_t ship_backoff(int64_t least, int64_t most, unsigned failures, uint64_t jitter) {
    int64_t delay = least;

    for (; failures > 1 && delay < most; failures--)
        delay *= 2;
    delay = NT_MIN(delay, most);
    return delay - (int64_t)(jitter % (uint64_t)(delay / 2 + 1));
}

static int64_t backoff(const ship_queue *queue, unsigned failures, uint64_t jitter) {
    return ship_backoff(queue->retry_min, queue->retry_max, failures, jitter);
}

void ship_queue_failed(ship_queue *queue, const ship_item *item, ship_outcome outcome,
                       int64_t retry_after, int64_t now, uint64_t jitter) {
    char name[NT_SPOOL_NAME_SIZE];
    item_failure *failure = nt_dict_insert(&queue->failures, key_of(item, name), sizeof(*failure));

    /* With no memory to mark the file, only the destination's pause prevents a busy loop. */
    if (!failure || outcome == SHIP_FAILED) {
        queue->failed_files += !failure || failure->count == 0;
        queue->paused_until = now + retry_after + backoff(queue, queue->failed_files, jitter);
        if (queue->gives_up &&
            (queue->failed_files >= GIVE_UP_ON_DESTINATION || retry_after > queue->retry_max))
            queue->paused_until = SHIP_NEVER;
    }
    if (!failure)
        return;
    failure->stem = item->stem;
    failure->count++;
    failure->rejected = outcome == SHIP_REJECTED;
    failure->retry_at =
        now + backoff(queue, failure->count, jitter) * (failure->rejected ? REJECTED_FACTOR : 1);
    if (queue->gives_up && (failure->rejected || failure->count >= GIVE_UP_ON_FILE))
        failure->retry_at = SHIP_NEVER;
}

void ship_queue_prune(ship_queue *queue, const nt_spool_listing *listing) {
    item_failure *next = nt_dict_next(&queue->failures, NULL);

    while (next) {
        item_failure *failure = next;

        next = nt_dict_next(&queue->failures, failure);
        if (!nt_spool_find(listing, &failure->stem))
            nt_dict_remove(&queue->failures, failure);
    }
}
