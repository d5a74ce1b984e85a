#include "lib/base/clock.h"
#include "lib/store/listing.h"
#include "ship/queue.h"
#include "tests/unit/test.h"

#define TRACES 8
#define RETRY_MAX (64 * NT_SECOND)

/* A queue under a simulated clock. Each trace's sequence number is its index. */
typedef struct world {
    ship_queue queue;
    nt_receipts receipts;
    nt_spool_entry entries[TRACES];
    size_t count;
    int64_t now;
    ship_item item;
} world;

static world with_traces(size_t count) {
    world made = {.queue = {.retry_min = NT_SECOND, .retry_max = RETRY_MAX}, .count = count};

    for (size_t i = 0; i < TRACES; i++)
        made.entries[i] =
            (nt_spool_entry){nt_stem_make("a", 0, i), .files[NT_SPOOL_TRACE] = {true}};
    return made;
}

static void world_deinit(world *self) {
    ship_queue_deinit(&self->queue);
    nt_receipts_deinit(&self->receipts);
}

/* Moves on to the next attempt, and returns how long that took. */
static int64_t next(world *self) {
    nt_spool_listing listing = {self->entries, self->count, TRACES};
    int64_t before = self->now;

    self->now =
        ship_queue_next(&self->queue, &listing, &self->receipts, NT_TAKES_ALL, before, &self->item);
    return self->now == SHIP_NEVER ? SHIP_NEVER : self->now - before;
}

static void fail(world *self, ship_outcome outcome) {
    ship_queue_failed(&self->queue, &self->item, outcome, 0, self->now, 0);
}

static void succeed(world *self) {
    CHECK_INT(nt_receipts_add(&self->receipts, &self->item.stem, self->item.part), 0);
    ship_queue_delivered(&self->queue, &self->item);
}

TEST(ship_queue, waits_double_up_to_the_limit) {
    for (size_t count = 1; count <= TRACES; count += TRACES - 1) {
        NT_CLEANUP(world_deinit) world self = with_traces(count);

        CHECK_INT(next(&self), 0);
        for (unsigned i = 0; i < 20; i++) {
            fail(&self, SHIP_FAILED);
            CHECK_INT(next(&self), NT_MIN(NT_SECOND << i, RETRY_MAX));
        }
    }
}

TEST(ship_queue, chance_takes_up_to_half_off_but_nothing_off_retry_after) {
    int64_t least = SHIP_NEVER;
    int64_t most = 0;
    uint64_t seed = 3;

    for (unsigned i = 0; i < 200; i++) {
        NT_CLEANUP(world_deinit) world self = with_traces(2);

        next(&self);
        ship_queue_failed(&self.queue, &self.item, SHIP_FAILED, NT_HOUR, 0, test_random(&seed, 0));

        int64_t wait = next(&self) - NT_HOUR;
        least = NT_MIN(least, wait);
        most = NT_MAX(most, wait);
    }
    CHECK_INT(least / (100 * NT_MILLISECOND), 5);
    CHECK_INT(most / (100 * NT_MILLISECOND), 9);
}

TEST(ship_queue, the_backlog_goes_at_once_when_a_destination_is_back) {
    NT_CLEANUP(world_deinit) world self = with_traces(3);

    for (unsigned i = 0; i < 20; i++) {
        next(&self);
        fail(&self, SHIP_FAILED);
    }
    next(&self);
    for (unsigned i = 0; i < 2; i++) {
        succeed(&self);
        CHECK_INT(next(&self), 0);
    }
    succeed(&self);
    CHECK_INT(next(&self), SHIP_NEVER);
}

TEST(ship_queue, a_new_file_does_not_sit_out_the_wait_of_a_bad_one) {
    NT_CLEANUP(world_deinit) world self = with_traces(1);

    for (unsigned i = 0; i < 20; i++) {
        next(&self);
        fail(&self, SHIP_FAILED);
    }
    self.count++;
    CHECK_INT(next(&self), NT_SECOND);
    CHECK_INT(self.item.stem.sequence, 1);
}

TEST(ship_queue, a_rejected_file_delays_only_itself) {
    NT_CLEANUP(world_deinit) world self = with_traces(2);

    next(&self);
    fail(&self, SHIP_REJECTED);
    CHECK_INT(next(&self), 0);
    succeed(&self);
    CHECK_INT(next(&self), 12 * NT_SECOND);
    CHECK_INT(self.item.stem.sequence, 0);
    ship_queue_prune(&self.queue, &(nt_spool_listing){0});
    CHECK_INT(self.queue.failures.count, 0);
}

TEST(ship_queue, once_tries_a_file_three_times) {
    NT_CLEANUP(world_deinit) world self = with_traces(1);
    unsigned attempts = 0;

    for (self.queue.gives_up = true; next(&self) != SHIP_NEVER; attempts++)
        fail(&self, SHIP_FAILED);
    CHECK_INT(attempts, 3);
}
