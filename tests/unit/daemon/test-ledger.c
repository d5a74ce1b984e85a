#include "daemon/spool/ledger.h"
#include "lib/merge/merger.h"
#include "tests/unit/test.h"

struct books {
    nt_merger merger;
    nt_metadata *event;
    struct ledger ledger;
};

static int take(void *context, const nt_record *record, nt_error *error NT_UNUSED) {
    ledger_add(context, record);
    return 0;
}

static void books_init(struct books *books) {
    *books = (struct books){.event = nt_metadata_new("App", 1, "Tick", (nt_fields){0})};
    nt_merger_init(&books->merger, (nt_merger_options){8, SIZE_MAX, {take, &books->ledger}});
}

static void books_deinit(struct books *books) {
    ledger_clear(&books->ledger);
    nt_metadata_unref(books->event);
    CHECK_INT(books->merger.processes.count, 0);
    nt_merger_deinit(&books->merger);
}

/* A process that sends one event, loses three, is measured and exits. */
static void add_life(struct books *books, uint64_t pid, int64_t time, long allocations) {
    nt_process *process = nt_merger_process(&books->merger, &(nt_identity){.pid = pid});
    nt_thread *thread = nt_process_thread(process, 1);

    nt_merger_tell(&books->merger, process, time, &(nt_story){.kind = NT_STORY_USAGE});
    nt_merger_tell(&books->merger, process, time, &(nt_story){.kind = NT_STORY_EXIT});
    test_fail_allocation_after(allocations);
    ledger_add(&books->ledger, &(nt_record){time, books->event, .thread = thread});
    ledger_add(&books->ledger, &(nt_record){time, .thread = thread, .lost = 3});
    while (nt_merger_release(&books->merger, time, NULL) < 0)
        continue;
    test_fail_allocation_after(-1);
    nt_thread_unref(thread);
    nt_process_unref(process);
}

static uint64_t total(const struct ledger *ledger) {
    uint64_t sum = ledger->others.events + ledger->others.lost + ledger->story.count;

    for (size_t i = 0; i < ledger->shares.count; i++)
        sum += ledger->shares.items[i].events + ledger->shares.items[i].lost;
    return sum;
}

TEST(ledger, keeps_the_story_whole_and_counts_the_rest_once) {
    struct ledger owed = {0};
    struct books books;

    books_init(&books);
    for (int64_t time = 20; time > 0; time -= 10) {
        add_life(&books, 1, time, -1);
        CHECK_INT(books.ledger.events, 1);
        ledger_move(&owed, &books.ledger);
        CHECK(ledger_empty(&books.ledger));
    }
    CHECK_INT(owed.shares.count, 1);
    CHECK_INT(owed.shares.items[0].events, 2);
    CHECK_INT(owed.shares.items[0].lost, 6);
    CHECK_INT(owed.story.count, 2);
    CHECK_INT(ledger_story_kind(owed.story.items[0]), NT_STORY_EXIT);
    CHECK_INT(owed.events, 0);
    CHECK_INT(owed.since, 10);
    ledger_clear(&owed);
    books_deinit(&books);
}

TEST(ledger, holds_only_so_many_processes_and_still_counts_all) {
    const uint64_t lives = LEDGER_PROCESSES_MAX + 10;
    struct books books;

    books_init(&books);
    for (uint64_t pid = 1; pid <= lives; pid++)
        add_life(&books, pid, 1, -1);
    CHECK_INT(books.merger.processes.count, LEDGER_PROCESSES_MAX);
    CHECK_INT(books.ledger.others.events, 20);
    CHECK_INT(total(&books.ledger), lives * 5);
    books_deinit(&books);
}

TEST(ledger, counts_all_whichever_allocation_fails) {
    for (long allocations = 0; allocations < 10; allocations++) {
        struct books books;

        books_init(&books);
        add_life(&books, 1, 1, allocations);
        CHECK_INT(total(&books.ledger), 5);
        books_deinit(&books);
    }
}
