#include "lib/analysis/growth.h"
#include "lib/analysis/heap-sizes.h"
#include "lib/analysis/topics.h"
#include "tests/unit/lib/analysis/scene.h"
#include "tests/unit/test.h"

static nt_growth_log growth;
static nt_buf text;

static void take(nt_derived derived, int64_t second) {
    derived.start = second * NT_SECOND - derived.duration;
    CHECK_INT(nt_growth_log_take(&growth, &derived, (nt_clock){0}), 0);
}

/* Sizes are in MiB. This covers the second before the reading. */
static void reading(int64_t second, uint64_t rss, unsigned topics) {
    take((nt_derived){NT_COVERAGE, .duration = NT_SECOND, .coverage = {true, topics}}, second);
    take((nt_derived){NT_MEMORY, .memory.rss = rss * NT_MIB}, second);
}

static void collect(int64_t second, uint64_t rss, uint64_t committed, uint64_t objects, bool full) {
    reading(second, rss, NT_TOPIC(NT_TOPIC_GC));
    take((nt_derived){NT_HEAP, .heap = {.bytes = objects * NT_MIB,
                                        .objects = objects * NT_MIB,
                                        .survived = full ? objects * NT_MIB : 0,
                                        .budget = 30 * NT_MIB,
                                        .committed = committed * NT_MIB,
                                        .committed_most = committed * NT_MIB}},
         second);
}

static const char *found(void) {
    static const char *const kinds[] = {"managed", "native", "promoted", "young", "undecided"};

    CHECK_INT(nt_growth_log_finish(&growth), 0);
    nt_buf_clear(&text);
    for (size_t i = 0; i < growth.found.count; i++) {
        const nt_growth *each = &growth.found.items[i];

        nt_buf_printf(&text, "%s %d from %d%s;", kinds[each->kind],
                      (int)((each->to - each->from) / NT_MIB), (int)(each->span.from / NT_SECOND),
                      nt_growth_is_routine(each) ? ", routine" : "");
    }
    nt_growth_log_deinit(&growth);
    return nt_buf_text(&text);
}

TEST(growth, a_heap_that_rises_is_a_leak_only_if_full_collections_keep_it) {
    for (int64_t second = 0; second <= 100; second++) {
        uint64_t objects = 50 + (uint64_t)NT_MAX(second - 60, 0) * 10;

        collect(second, objects + 70, objects + 30, objects, second % 10 == 0);
    }
    CHECK_TEXT(found(), "managed 380 from 62;");

    for (int64_t second = 0; second < 120; second++)
        collect(second, 400, 350, 50 + (uint64_t)(second % 30) * 10, second % 30 == 0);
    CHECK_TEXT(found(), "promoted 280 from 91, routine;");

    for (int64_t second = 0; second < 30; second++)
        collect(second, 400, 350, 50 + (uint64_t)second * 10, second == 0);
    CHECK_TEXT(found(), "promoted 280 from 1;");
}

TEST(growth, native_memory_is_what_the_collector_does_not_hold) {
    for (int64_t second = 0; second <= 20; second++)
        collect(second, 200 + (uint64_t)second * 10, 100, 50, true);
    CHECK_TEXT(found(), "native 190 from 1;");

    /* The heap is committed first, and touched later. */
    for (int64_t second = 0; second <= 20; second++)
        collect(second, 500 + (uint64_t)NT_MAX(second - 10, 0) * 20, second > 5 ? 300 : 100, 50,
                true);
    CHECK_TEXT(found(), "");

    /* One step is no leak, nor is what soon goes again. */
    for (int64_t second = 0; second <= 20; second++)
        collect(second, second > 10 ? 500 : 200, 100, 50, true);
    CHECK_TEXT(found(), "");
    for (int64_t second = 0; second <= 20; second++)
        collect(second, second < 20 ? 200 + (uint64_t)second * 10 : 200, 100, 50, true);
    CHECK_TEXT(found(), "");
}

TEST(growth, without_collections_the_budget_or_samples_decide) {
    static const char *const expected[] = {"undecided 190 from 1;", "native 190 from 1;",
                                           "young 190 from 1, routine;"};

    for (size_t way = 0; way < NT_COUNT(expected); way++) {
        for (int64_t second = 0; second <= 20; second++) {
            bool sampled = way && second == 10;

            if (sampled && way == 2)
                take((nt_derived){NT_ALLOCATION, .allocation.bytes = 10 * NT_MIB}, second);
            reading(second, 200 + (uint64_t)second * 10,
                    NT_TOPIC(NT_TOPIC_GC) | (sampled ? NT_TOPIC(NT_TOPIC_ALLOCATIONS) : 0));
        }

        /* A detach stops the sessions before it takes its last reading. */
        reading(21, 400, 0);
        CHECK_TEXT(found(), expected[way]);
    }

    collect(0, 200, 100, 50, true);
    for (int64_t second = 1; second <= 20; second++)
        reading(second, 200 + (uint64_t)second * 10, NT_TOPIC(NT_TOPIC_GC));
    CHECK_TEXT(found(), "native 160 from 1;");

    /* While collections are not recorded, any number may have run. */
    collect(0, 200, 100, 50, true);
    for (int64_t second = 1; second <= 20; second++)
        reading(second, 200 + (uint64_t)second * 10, 0);
    CHECK_TEXT(found(), "");
}

TEST(growth, new_objects_do_not_hide_a_native_leak_of_their_own_size) {
    take((nt_derived){NT_ALLOCATION, .allocation.bytes = 20 * NT_MIB}, 0);
    for (int64_t second = 0; second <= 20; second++) {
        if (second == 10)
            take((nt_derived){NT_ALLOCATION, .allocation.bytes = 5 * NT_MIB}, second);
        reading(second, 200 + (uint64_t)second * 10,
                NT_TOPIC(NT_TOPIC_GC) | (second == 10 ? NT_TOPIC(NT_TOPIC_ALLOCATIONS) : 0));
    }
    CHECK_TEXT(found(), "native 95 from 1;");
}

TEST(growth, native_memory_is_unknown_where_the_heap_may_be_most_of_it) {
    collect(0, 140, 100, 50, true);
    collect(1, 140, 100, 50, true);
    reading(2, 140, NT_TOPIC(NT_TOPIC_GC));
    CHECK_INT(nt_growth_log_finish(&growth), 0);
    CHECK_INT(nt_growth_log_native(&growth, (nt_interval){0, 2 * NT_SECOND}), 40 * NT_MIB);
    CHECK_INT(nt_growth_log_native(&growth, (nt_interval){2 * NT_SECOND, 3 * NT_SECOND}), 0);
    nt_growth_log_deinit(&growth);
}

TEST(growth, a_warm_up_is_routine_and_does_not_date_a_later_leak) {
    for (int leaks = 0; leaks < 2; leaks++) {
        growth.started = 1;
        for (int64_t second = 0; second <= 100; second++)
            collect(second,
                    120 + (uint64_t)(NT_MIN(second, 8) * 10 + leaks * NT_MAX(second - 80, 0) * 10),
                    100, 50, true);
        CHECK_TEXT(found(), leaks ? "native 200 from 80;" : "native 70 from 1, routine;");
    }
}

TEST(growth, a_slow_leak_shows_through_noise_in_bounded_memory) {
    uint64_t seed = 1;

    for (int leaks = 0; leaks < 2; leaks++) {
        for (int64_t second = 0; second < 24 * 3600; second += 5)
            collect(second, 300 + test_random(&seed, 20) + (uint64_t)(leaks * second / 600), 200,
                    100 + test_random(&seed, 40), second % 100 == 0);
        CHECK(growth.native.points.count <= 512 && growth.managed.points.count <= 512);
        CHECK_INT(strncmp(found(), "native 1", 8) == 0, leaks);
        CHECK(leaks || !text.size);
    }
    nt_buf_deinit(&text);
}

static scene s;
static nt_heap_sizes sizes;
static nt_derived heap;

static int keep(void *context NT_UNUSED, const nt_derived *derived) {
    heap = *derived;
    return 0;
}

static int take_record(void *context NT_UNUSED, const nt_record *record, nt_error *e NT_UNUSED) {
    return record->metadata->known_provider == NT_PROVIDER_RUNTIME
               ? nt_heap_sizes_take(&sizes, record, (nt_observer){keep, NULL})
               : 0;
}

/* Ends a collection of two heaps. Each had `young` new bytes, of which 10 were free space. */
static void end_collection(int64_t ms, uint32_t number, uint64_t young) {
    static const uint8_t header[82];

    for (int i = 0; i < 2; i++) {
        nt_buf_put(&s.payload, header, sizeof(header));
        nt_buf_put_u32(&s.payload, 1);
        for (size_t field = 0; field < 10; field++)
            nt_buf_put_u64(&s.payload, (uint64_t[10]){young + 10, 4, 6, [9] = 500}[field]);
        s.version = 3;
        scene_event(&s, ms, 1, NT_NAME_RUNTIME, NT_CLR_GC_PER_HEAP_HISTORY, "");
    }
    scene_gc_stop(&s, ms, number);

    /* Each of the four parts has 1,000 bytes, of which 100 were promoted. */
    for (size_t field = 0; field < 10; field++)
        nt_buf_put_u64(&s.payload, field % 2 ? 100 : 1000);
    nt_buf_put(&s.payload, header, 3 * sizeof(uint32_t) + sizeof(uint16_t));
    scene_event(&s, ms, 1, NT_NAME_RUNTIME, NT_CLR_GC_HEAP_STATS, "");
}

TEST(heap_sizes, allocations_are_counted_once_and_never_across_missing_collections) {
    scene_init(&s, (nt_consumer){take_record, NULL});
    scene_gc_start(&s, 1000, 1, 0, NT_GC_BLOCKING);
    end_collection(1000, 1, 100);
    CHECK_INT(heap.heap.allocated_in, 0);
    CHECK_INT(heap.heap.budget, 1000);

    scene_gc_start(&s, 2000, 2, 2, NT_GC_BACKGROUND);
    scene_gc_start(&s, 2000, 3, 1, NT_GC_BLOCKING);
    end_collection(2000, 3, 300);
    CHECK_INT(heap.heap.allocated, 600);
    CHECK_INT(heap.heap.allocated_in, NT_SECOND);
    end_collection(2500, 2, 300);
    CHECK_INT(heap.heap.gc.generation, 2);
    CHECK_INT(heap.heap.allocated, 0);
    CHECK_INT(heap.heap.survived, 200);

    scene_gc_start(&s, 9000, 9, 0, NT_GC_BLOCKING);
    end_collection(9000, 9, 100);
    CHECK_INT(heap.heap.allocated_in, 0);
    scene_deinit(&s);
}
