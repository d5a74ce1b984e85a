#include <math.h>

#include "daemon/process/cost.h"
#include "lib/base/clock.h"
#include "lib/decode/ids.h"
#include "tests/unit/test.h"

#define DEFAULT_KEYWORDS 0x1C001
#define MEMORY_BUDGET (16 * NT_MIB)
#define JUDGE_EVERY (100 * NT_MILLISECOND)

/* A process whose sources are off for as long as the verdicts say, after a while to stop them. */
struct process {
    struct cost cost;
    int64_t time, judged;
    nt_interval off[COST_SOURCES];
    uint64_t recorded[COST_SOURCES];
    uint64_t last_thread;
    uint32_t event_id;
    struct cost_verdict verdict; /* The last one. */
};

static struct process begin(void) {
    return (struct process){
        .cost.limits = {10000, MEMORY_BUDGET, DEFAULT_KEYWORDS, DEFAULT_KEYWORDS},
        .time = NT_HOUR,
        .last_thread = 1000,
    };
}

static void end(struct process *it) {
    cost_deinit(&it->cost);
}

static bool is_off(const struct process *it, enum cost_source source) {
    return it->time >= it->off[source].from && it->time < it->off[source].until;
}

static void write_event(struct process *it, enum cost_source source, uint64_t thread,
                        int64_t elapsed) {
    nt_event event = {
        .metadata = &(nt_metadata){.event_id = it->event_id},
        .capture = &(nt_thread_row){.tid = thread},
    };

    it->time += elapsed;
    if (!is_off(it, source)) {
        cost_count(&it->cost, source, &event, it->time);
        it->recorded[source]++;
    }
    if (it->time - it->judged < JUDGE_EVERY)
        return;
    it->judged = it->time;
    for (struct cost_verdict verdict; cost_judge(&it->cost, it->time, &verdict);) {
        nt_interval *off = &it->off[verdict.source];

        if (it->time >= off->until)
            off->from = it->time + JUDGE_EVERY;
        off->until = NT_MAX(off->until, it->time + NT_MIN(verdict.pause, NT_TIME_MAX));
        it->verdict = verdict;
    }
}

TEST(cost, an_ordinary_service_is_never_over_budget) {
    NT_CLEANUP(end) struct process it = begin();

    for (uint64_t i = 0; i < 200000; i++)
        write_event(&it, (enum cost_source)(i % COST_UNWANTED), i % 37 + 1, 5 * NT_MILLISECOND);
    CHECK_INT(it.verdict.keyword, 0);

    struct cost_figures figures = cost_figures(&it.cost, it.time);
    CHECK(figures.cpu > 0.001 && figures.cpu < figures.cpu_budget);
    CHECK_INT(figures.cpu_budget * 1000, 5);
}

TEST(cost, a_lasting_excess_is_recorded_in_bursts_that_meet_the_budget) {
    NT_CLEANUP(end) struct process it = begin();
    const uint64_t count = 6000000; /* That is 10,000 a second, for ten minutes. */

    for (uint64_t i = 0; i < count; i++)
        write_event(&it, i % 1000 ? COST_EXCEPTIONS : COST_GC, 1, 100 * NT_MICROSECOND);
    CHECK_INT(it.recorded[COST_GC], count / 1000);

    /* At 1.5 us each they would cost three times the budget of 5 ms a second. */
    double share = (double)it.recorded[COST_EXCEPTIONS] / (double)count;
    CHECK(share > 0.3 && share < 0.37);
}

TEST(cost, a_process_over_budget_stops_paying_for_unwanted_events_at_once) {
    NT_CLEANUP(end) struct process it = begin();

    write_event(&it, COST_UNWANTED, 1, NT_MILLISECOND);
    while (!it.verdict.pause) {
        CHECK(!cost_wants_names_apart(&it.cost));
        write_event(&it, COST_EXCEPTIONS, 1, 10 * NT_MICROSECOND);
    }
    CHECK(cost_wants_names_apart(&it.cost));
}

TEST(cost, what_was_spent_without_a_budget_is_not_owed_to_a_new_one) {
    NT_CLEANUP(end) struct process it = begin();
    struct cost_limits limits = it.cost.limits;

    /* These cost 3 ms a second, which is within the budget of 5. */
    it.cost.limits.cpu = 0;
    for (uint64_t i = 0; i < 400000; i++) {
        if (i == 300000)
            CHECK(cost_set_limits(&it.cost, limits));
        write_event(&it, COST_EXCEPTIONS, 1, 500 * NT_MICROSECOND);
    }
    CHECK_INT(it.verdict.keyword, 0);
    CHECK(!cost_set_limits(&it.cost, limits));
}

TEST(cost, a_busy_process_has_a_larger_budget) {
    NT_CLEANUP(end) struct process it = begin();

    cost_take_usage(&it.cost, 40 * NT_SECOND, it.time - 10 * NT_SECOND, it.time);
    for (uint64_t i = 0; i < 1000000; i++)
        write_event(&it, COST_EXCEPTIONS, 1, 100 * NT_MICROSECOND);
    CHECK_INT(it.verdict.keyword, 0);
    CHECK_INT(cost_figures(&it.cost, it.time).cpu_budget * 1000, 40);
}

TEST(cost, of_two_costly_sources_the_less_valuable_goes_first) {
    NT_CLEANUP(end) struct process it = begin();

    for (uint64_t i = 0; !it.verdict.keyword; i++)
        write_event(&it, i % 2 ? COST_GC : COST_CONTENTION, 1, 100 * NT_MICROSECOND);
    CHECK_INT(it.verdict.keyword, NT_KEYWORD_CONTENTION);
}

TEST(cost, the_debt_of_a_storm_does_not_push_out_a_more_valuable_source) {
    NT_CLEANUP(end) struct process it = begin();

    /* The exceptions take 2.4 of the 5 ms a second. The storm is heard of late. */
    for (uint64_t i = 0; i < 30000; i++) {
        write_event(&it, COST_EXCEPTIONS, 1, 4 * NT_MILLISECOND);
        for (int storm = 0; i == 15000 && storm < 300000; storm++)
            write_event(&it, COST_CONTENTION, 1, 0);
    }
    CHECK(it.off[COST_CONTENTION].until);
    CHECK_INT(it.recorded[COST_EXCEPTIONS], 30000);
}

TEST(cost, a_source_that_becomes_costly_does_not_answer_for_hours_of_a_full_budget) {
    NT_CLEANUP(end) struct process it = begin();

    /* The exceptions would take 9.5 of the 5 ms a second, and the lock waits take 0.75. */
    for (uint64_t i = 0; i < 200000; i++) {
        write_event(&it, COST_CONTENTION, 1, 12 * NT_MILLISECOND);
        for (int more = 0; more < 76; more++)
            write_event(&it, COST_EXCEPTIONS, 1, 0);
    }
    CHECK(!it.off[COST_CONTENTION].until);
    while (!it.off[COST_CONTENTION].until)
        write_event(&it, COST_CONTENTION, 1, 100 * NT_MICROSECOND);
    CHECK(it.verdict.pause < 40 * NT_SECOND);
}

/*
 * Returns the share of ten minutes' throws that is recorded, if so many come in 100 ms. The threads
 * throw in turn, but the stream has each one's throws of that time together.
 */
static double throws_recorded(int64_t throws, int64_t threads) {
    NT_CLEANUP(end) struct process it = begin();
    const int64_t flushes = 10 * NT_MINUTE / JUDGE_EVERY;

    it.event_id = NT_CLR_EXCEPTION_THROWN;
    for (int64_t flush = 0; flush < flushes; flush++)
        for (int64_t thread = 0; thread < threads; thread++)
            for (int64_t i = thread; i < throws; i += threads) {
                it.time = NT_HOUR + flush * JUDGE_EVERY + i * JUDGE_EVERY / throws;
                write_event(&it, COST_EXCEPTIONS, (uint64_t)thread + 1, 0);
            }
    return (double)it.recorded[COST_EXCEPTIONS] / (double)(flushes * throws);
}

TEST(cost, throws_with_other_work_between_them_are_priced_as_in_a_service) {
    /* There, 400 a second cost about 60 us each, which is five times the budget. */
    for (int64_t threads = 1; threads <= 32; threads *= 2) {
        CHECK(fabs(throws_recorded(40, threads) - 0.22) < 0.05);
        CHECK(throws_recorded(3, threads) == 1);
    }
}

TEST(cost, what_was_asked_for_and_names_are_never_dropped) {
    NT_CLEANUP(end) struct process it = begin();

    it.cost.limits.droppable &= ~NT_KEYWORD_EXCEPTION;
    for (uint64_t i = 0; i < 300000; i++)
        write_event(&it, i % 2 ? COST_NAMES : COST_EXCEPTIONS, i + 1, 10 * NT_MICROSECOND);
    CHECK_INT(it.verdict.keyword, 0);
}

TEST(cost, hundreds_of_threads_that_write_together_are_shed_within_a_second) {
    NT_CLEANUP(end) struct process it = begin();

    for (uint64_t i = 0; i < 8000; i++)
        write_event(&it, COST_EXCEPTIONS, i % 400 + 1, 125 * NT_MICROSECOND);
    CHECK_CONTAINS(it.verdict.reason, "400 threads wrote at once");
    CHECK(it.recorded[COST_EXCEPTIONS] < 4000);
}

TEST(cost, the_leak_stays_within_its_budget_however_fast_threads_come) {
    for (int64_t apart = 50 * NT_MICROSECOND; apart < NT_MINUTE; apart *= 10) {
        NT_CLEANUP(end) struct process it = begin();

        for (uint64_t i = 1; i <= 100000; i++) {
            write_event(&it, COST_THREADS, ++it.last_thread, apart);
            write_event(&it, COST_CONTENTION, it.last_thread, 0);
            write_event(&it, COST_GC, 1, 0);
            /* A pause may end between two bursts. */
            it.time += i % 10000 ? 0 : NT_HOUR;
        }
        CHECK(it.cost.leaked <= MEMORY_BUDGET * 7 / 8);
        CHECK(it.cost.leaked >= MEMORY_BUDGET / 4);
        CHECK(it.off[COST_THREADS].until > NT_TIME_MAX);
        CHECK(it.off[COST_GC].until < NT_TIME_MAX);
    }
}

TEST(cost, a_thread_leaks_once_however_long_it_lives_among_others) {
    NT_CLEANUP(end) struct process it = begin();

    it.cost.limits.droppable = 0;
    for (uint64_t i = 0; i < 20000; i++) {
        write_event(&it, COST_THREADS, ++it.last_thread, NT_MILLISECOND);
        write_event(&it, COST_GC, i % 100 + 1, 0);
    }
    CHECK_INT(it.cost.leaked, 20100 * 700);
}

/* Returns when the samples of one busy core are first shed, or zero if that takes over an hour. */
static int64_t samples_shed_after(int64_t period, bool droppable) {
    struct cost cost = {.limits = {.cpu = 10000, .samples_droppable = droppable}, .busy = 1};
    struct cost_verdict verdict;

    for (int64_t time = period; time < NT_HOUR; time += period) {
        cost_count_sample(&cost, time);
        if (cost_judge(&cost, time, &verdict))
            return verdict.keyword ? -1 : time;
    }
    CHECK(cost_figures(&cost, NT_HOUR).cpu > 0);
    return 0;
}

TEST(cost, cpu_samples_are_shed_only_at_a_rate_that_is_over_the_budget) {
    CHECK_INT(samples_shed_after(53 * NT_MILLISECOND, true), 0);
    CHECK(samples_shed_after(2 * NT_MILLISECOND, true) > 0);
    CHECK_INT(samples_shed_after(4 * NT_MILLISECOND, false), 0);
}

TEST(cost, requests_get_what_the_others_leave_and_push_none_of_them_out) {
    NT_CLEANUP(end) struct process it = begin();
    const uint64_t count = 12000000; /* That is 20,000 a second, for ten minutes. */

    /* The exceptions take 3 of the 5 ms a second. */
    it.cost.limits.requests_droppable = true;
    for (uint64_t i = 0; i < count; i++)
        write_event(&it, i % 10 ? COST_REQUESTS : COST_EXCEPTIONS, 1, 50 * NT_MICROSECOND);
    CHECK_INT(it.recorded[COST_EXCEPTIONS], count / 10);

    double share = (double)it.recorded[COST_REQUESTS] / (0.9 * (double)count);
    CHECK(share > 0.04 && share < 0.08);
}

/* Returns the share of the budget that requests take in ten minutes, if they come so often. */
static double spent_on_requests(double busy, int64_t every) {
    NT_CLEANUP(end) struct process it = begin();
    const int64_t span = 10 * NT_MINUTE;

    it.cost.limits.requests_droppable = true;
    it.cost.busy = it.cost.usually_busy = busy;
    for (int64_t i = 0; i < span / every; i++)
        write_event(&it, COST_REQUESTS, 1, every);
    return (double)it.recorded[COST_REQUESTS] * 2 * NT_MICROSECOND / (double)span /
           cost_figures(&it.cost, it.time).cpu_budget;
}

TEST(cost, a_busy_service_with_far_too_many_requests_pays_a_quarter) {
    const int64_t often = 50 * NT_MICROSECOND, seldom = 250 * NT_MICROSECOND;

    CHECK(fabs(spent_on_requests(0.4, often) - 0.25) < 0.1);
    CHECK(fabs(spent_on_requests(0.4, 2 * often) - 0.25) < 0.1);
    CHECK(fabs(spent_on_requests(1, often / 2) - 0.25) < 0.1);
    CHECK(fabs(spent_on_requests(0.1, often) - 1) < 0.1);
    CHECK(fabs(spent_on_requests(0.4, seldom) - 1) < 0.1);

    /* These would cost 3.3 budgets, and 2.8. */
    CHECK(fabs(spent_on_requests(0.4, 121 * NT_MICROSECOND) - 0.25) < 0.1);
    CHECK(fabs(spent_on_requests(0.4, 143 * NT_MICROSECOND) - 1) < 0.1);
}

/* Gives a busy service far too many requests, until they are rationed and off. */
static void overload(struct process *it) {
    it->cost.limits.requests_droppable = true;
    it->cost.busy = it->cost.usually_busy = 0.4;
    for (int i = 0; i < 1000000 && !is_off(it, COST_REQUESTS); i++)
        write_event(it, COST_REQUESTS, 1, 50 * NT_MICROSECOND);
    CHECK(it->cost.requests.are_rationed);
}

TEST(cost, requests_get_the_whole_budget_again_once_the_load_has_fallen) {
    NT_CLEANUP(end) struct process it = begin();
    const int64_t rarely = 600 * NT_MICROSECOND; /* They then cost two thirds of the budget. */

    overload(&it);

    int64_t resumed = it.off[COST_REQUESTS].until;
    while (it.time < resumed + 5 * NT_MINUTE)
        write_event(&it, COST_REQUESTS, 1, rarely);
    CHECK_INT(it.off[COST_REQUESTS].until, resumed);
}

TEST(cost, clumps_of_requests_that_fit_the_budget_do_not_stay_rationed) {
    NT_CLEANUP(end) struct process it = begin();
    const int clump = 15000; /* They take 30 ms, of the 50 that ten seconds earn. */

    overload(&it);
    for (int i = 0; i < 60 * clump; i++) {
        if (i == 30 * clump)
            it.recorded[COST_REQUESTS] = 0;
        write_event(&it, COST_REQUESTS, 1, i % clump ? 60 * NT_MICROSECOND : 9100 * NT_MILLISECOND);
    }
    CHECK_INT(it.recorded[COST_REQUESTS], 30 * clump);
}

/* The requests would cost four budgets. */
static void serve_on_cores(struct process *it, double cores, int seconds) {
    it->cost.limits.requests_droppable = true;
    for (int second = 0; second < seconds; second++) {
        for (int i = 0; i < 10000; i++)
            write_event(it, COST_REQUESTS, 1, 100 * NT_MICROSECOND);
        cost_take_usage(&it->cost, it->cost.used + (int64_t)(cores * NT_SECOND), NT_HOUR, it->time);
    }
}

TEST(cost, a_cpu_burn_does_not_ration_requests_until_it_has_become_usual) {
    NT_CLEANUP(end) struct process it = begin();

    serve_on_cores(&it, 0.15, 60);
    serve_on_cores(&it, 0.5, 120);
    CHECK(!it.cost.requests.are_rationed);
    serve_on_cores(&it, 0.5, 180);
    CHECK(it.cost.requests.are_rationed);
}

/* Each second, 200 requests take 2.4 ms of the 5, and workers that go to sleep 4. */
static void serve(struct process *it, int seconds) {
    it->cost.limits.requests_droppable = true;
    for (int i = 0; i < 200 * seconds; i++) {
        write_event(it, COST_REQUESTS, 1, 2200 * NT_MICROSECOND);
        write_event(it, COST_REQUESTS, 1, 0);
        write_event(it, COST_THREADS, 1, 2200 * NT_MICROSECOND);
        for (int more = 0; more < 7; more++)
            write_event(it, COST_THREADS, 1, 85 * NT_MICROSECOND);
        CHECK(!cost_wants_pool_back(&it->cost, it->time));
    }
}

TEST(cost, the_pool_makes_way_for_requests_until_they_stop) {
    NT_CLEANUP(end) struct process it = begin();

    serve(&it, 1000);
    CHECK_INT(it.recorded[COST_REQUESTS], 400000);
    CHECK(is_off(&it, COST_THREADS));
    CHECK(cost_wants_pool_back(&it.cost, it.time + NT_SECOND));
    CHECK(!cost_wants_pool_back(&it.cost, it.time + NT_SECOND));
}

TEST(cost, the_pool_comes_back_when_it_grows) {
    NT_CLEANUP(end) struct process it = begin();

    serve(&it, 200);
    write_event(&it, COST_REQUESTS, 2, NT_MILLISECOND);
    CHECK(!cost_wants_pool_back(&it.cost, it.time));
    write_event(&it, COST_REQUESTS, 3, 250 * NT_MILLISECOND);
    CHECK(cost_wants_pool_back(&it.cost, it.time));
}
