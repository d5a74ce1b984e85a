#include "lib/base/text.h"
#include "lib/report/render.h"
#include "lib/report/report.h"
#include "lib/runtime/readable.h"
#include "tests/unit/lib/analysis/scene.h"
#include "tests/unit/test.h"

#define THREAD 99
#define SIZE 100
#define ADDRESS(number) (UINT64_C(0x10000) + (uint64_t)(number)*SIZE)
#define HANDLE 2
#define PINNING 1
#define WEAK 2

enum {
    LIST = 1,
    NODE,
    ITEM,
    STORE,
    STRING
};

static scene s;
static nt_report report;
static nt_buf out;
static int64_t now;
static uint32_t numbers[NT_CLR_GC_BULK_EDGE + 1]; /* Each kind of event is numbered by itself. */

static void send(uint32_t id) {
    scene_event(&s, now, THREAD, NT_NAME_RUNTIME, id, "");
}

static void put_head(uint32_t id, uint32_t count) {
    nt_buf_put_u32(&s.payload, numbers[id]++);
    nt_buf_put_u32(&s.payload, count);
    nt_buf_put_u16(&s.payload, 0);
}

static void name_type(uint64_t id, const char *name) {
    nt_buf_put_span(&s.payload, BYTES("\1\0\0\0\0\0"));
    nt_buf_put_u64(&s.payload, id);
    nt_buf_put(&s.payload, (uint8_t[17]){0}, 17);
    nt_text_to_utf16(&s.payload, nt_span_of(name));
    nt_buf_put_u32(&s.payload, 0);
    send(NT_CLR_BULK_TYPE);
}

static void field(const char *name, uint64_t address, uint32_t target, uint64_t type) {
    nt_buf_put_u32(&s.payload, 1);
    nt_buf_put(&s.payload, (uint8_t[10]){0}, 10);
    nt_buf_put_u64(&s.payload, address);
    nt_buf_put_u64(&s.payload, ADDRESS(target));
    nt_buf_put_u64(&s.payload, type);
    nt_buf_put_u32(&s.payload, 0);
    nt_text_to_utf16(&s.payload, nt_span_of(name));
    send(NT_CLR_GC_BULK_ROOT_STATIC);
}

static void handle(uint32_t target, uint32_t flags) {
    put_head(NT_CLR_GC_BULK_ROOT_EDGE, 1);
    nt_buf_put_u64(&s.payload, ADDRESS(target));
    nt_buf_put_u8(&s.payload, HANDLE);
    nt_buf_put_u32(&s.payload, flags);
    nt_buf_put_u64(&s.payload, 0);
    send(NT_CLR_GC_BULK_ROOT_EDGE);
}

static void depend(uint32_t key, uint32_t value) {
    put_head(NT_CLR_GC_BULK_WEAK_TABLE_EDGE, 1);
    nt_buf_put_u64(&s.payload, ADDRESS(key));
    nt_buf_put_u64(&s.payload, ADDRESS(value));
    nt_buf_put_u64(&s.payload, 0);
    send(NT_CLR_GC_BULK_WEAK_TABLE_EDGE);
}

static void claim(uint32_t count, uint32_t number, uint64_t size, uint64_t type, uint64_t edges) {
    put_head(NT_CLR_GC_BULK_NODE, count);
    nt_buf_put_u64(&s.payload, ADDRESS(number));
    nt_buf_put_u64(&s.payload, size);
    nt_buf_put_u64(&s.payload, type);
    nt_buf_put_u64(&s.payload, edges);
    send(NT_CLR_GC_BULK_NODE);
}

/* Objects are numbered from 1, and a target of 0 is none. */
static void object(uint32_t number, uint64_t type, uint32_t first, uint32_t second) {
    uint32_t targets[] = {first, second}, count = (first ? 1U : 0U) + (second ? 1U : 0U);

    claim(1, number, SIZE, type, count);
    put_head(NT_CLR_GC_BULK_EDGE, count);
    for (size_t i = 0; i < count; i++) {
        nt_buf_put_u64(&s.payload, ADDRESS(targets[i]));
        nt_buf_put_u32(&s.payload, 0);
    }
    send(NT_CLR_GC_BULK_EDGE);
}

static void start_dump(void) {
    now += SECONDS;
    memset(numbers, 0, sizeof(numbers));
    scene_gc_start(&s, now, 1, 2, 0);
}

static void stop_dump(void) {
    scene_gc_stop(&s, now, 1);
}

static void begin(const nt_view *view) {
    nt_report_init(&report, view, (nt_clock){0}, false);
    scene_init(&s, nt_analysis_consumer(&report.analysis));
    now = 0;
    name_type(LIST, "Shop.List`1[System.Int32]");
    name_type(NODE, "Node");
    name_type(ITEM, "Item");
    name_type(STORE, "System.Object[]");
    name_type(STRING, "System.String");
}

/* Returns the heap view's JSON, or text, and releases all else. */
static const char *finish(bool as_json) {
    nt_result result;

    CHECK_INT(s.status, 0);
    CHECK_INT(nt_analysis_finish(&report.analysis, now * MS, NULL), 0);
    CHECK_INT(nt_report_finish(&report, false), 0);
    CHECK_INT(nt_report_result(&report, &nt_view_heap, SIZE_MAX, false, &result), 0);
    nt_buf_clear(&out);
    if (as_json)
        nt_result_render_json(&out, &result);
    else
        nt_result_render_text(&out, &result, &(nt_look){.frames = 3});
    nt_result_deinit(&result);
    nt_report_deinit(&report);
    scene_deinit(&s);
    return nt_buf_text(&out);
}

/* A static field, stored in object 1, holds a list of nodes that each have an item. */
static void dump_list(uint32_t length) {
    field("<Orders>k__BackingField", ADDRESS(1) + 16, 2, LIST);
    handle(1, PINNING);
    object(1, STORE, 2, 0);
    object(2, LIST, 3, 0);
    for (uint32_t i = 0; i < length; i++) {
        object(3 + 2 * i, NODE, 4 + 2 * i, i + 1 < length ? 5 + 2 * i : 0);
        object(4 + 2 * i, ITEM, 0, 0);
    }
}

static void whole_dump(uint32_t length) {
    start_dump();
    dump_list(length);
    stop_dump();
}

#define NO_BASE ", \"base_bytes\": null, \"base_count\": null"
#define RETAINS(bytes, name) "\"retained_bytes\": " #bytes NO_BASE ", \"name\": \"" name

TEST(heap, a_static_field_retains_its_list_and_nested_nodes_count_once) {
    begin(&nt_view_heap);
    whole_dump(10);

    const char *json = finish(true);
    CHECK_CONTAINS(json, "\"objects\": 22, \"bytes\": 2200, \"complete\": true");
    CHECK_CONTAINS(json, "\"count\": 21, \"retained_bytes\": 2100, \"base_bytes\": null, "
                         "\"root\": \"static Orders\", \"field\": \"Orders\"");
    CHECK_CONTAINS(json, RETAINS(2000, "Node"));
    CHECK_CONTAINS(json, RETAINS(100, "object[]"));
    CHECK_CONTAINS(json, "[\"static Orders\", \"Shop.List<int>\", \"Node (repeated)\", \"Item\"]");
}

TEST(heap, a_key_retains_its_dependent_and_a_weak_handle_nothing) {
    begin(&nt_view_heap);
    start_dump();
    handle(1, 0);
    handle(2, WEAK);
    handle(4, WEAK);
    depend(2, 3);
    object(3, ITEM, 0, 0);
    object(1, LIST, 2, 0);
    object(2, NODE, 0, 0);
    object(4, STRING, 0, 0);
    stop_dump();

    const char *json = finish(true);
    CHECK_CONTAINS(json, RETAINS(300, "Shop.List<int>"));
    CHECK_CONTAINS(json, "[\"strong handles\", \"Shop.List<int>\", \"Node\", \"Item\"]");
    CHECK_CONTAINS(json, "[\"no known root\", \"string\"]");
    CHECK_CONTAINS(json, "\"rootless_bytes\": 100");
}

TEST(heap, folds_paths_that_alternate_or_are_too_long) {
    begin(&nt_view_heap);
    start_dump();
    handle(1, 0);
    handle(101, PINNING);
    for (uint32_t i = 1; i <= 100; i++)
        object(i, i % 2 ? NODE : STORE, i < 100 ? i + 1 : 0, 0);
    for (uint32_t i = 101; i <= 300; i++)
        object(i, i < 300 ? i : ITEM, i < 300 ? i + 1 : 0, 0);
    stop_dump();

    const char *text = finish(false);
    CHECK_CONTAINS(text, " 50  object[]\n        strong handles\n          -> Node\n"
                         "          -> object[] (repeated)\n");
    CHECK_CONTAINS(text, "pinned handles\n          -> 45 more (--frames)\n          -> ...\n"
                         "          -> Item\n");
    CHECK_CONTAINS(text, "the types of 199 objects have no name");
}

TEST(heap, compares_the_first_and_the_last_that_are_complete) {
    begin(&nt_view_heap);
    start_dump();
    dump_list(1);
    whole_dump(2);
    whole_dump(3);
    whole_dump(7);
    start_dump();
    dump_list(20);

    const char *json = finish(true);
    CHECK_CONTAINS(json, "\"snapshot_count\": 5");
    CHECK_CONTAINS(json,
                   "{\"added_bytes\": 500, \"base_count\": 2, \"count\": 7, \"path_share\": 1, "
                   "\"name\": \"Node\", \"type\": \"Node\", \"path\": [\"static Orders\",");
    CHECK_CONTAINS(json, "2 incomplete snapshots are left out");
}

TEST(heap, does_not_compare_processes_that_only_share_a_pid) {
    begin(&nt_view_heap);
    for (uint64_t id = 50; id < 52; id++) {
        name_type(id, "System.String");
        start_dump();
        handle(1, 0);
        object(1, id, 0, 0);
        stop_dump();
    }
    CHECK_CONTAINS(finish(false), "another process with this pid");
}

TEST(heap, gives_no_object_the_references_of_one_that_was_lost) {
    begin(&nt_view_heap);
    start_dump();
    handle(1, 0);
    object(1, LIST, 3, 0);
    numbers[NT_CLR_GC_BULK_NODE]++;
    object(3, NODE, 4, 0);
    object(4, ITEM, 0, 0);
    stop_dump();

    const char *json = finish(true);
    CHECK_CONTAINS(json, "\"objects\": 3, \"bytes\": 300, \"complete\": false");
    CHECK_CONTAINS(json, "[\"no known root\", \"Item\"]");
    CHECK_CONTAINS(json, "incomplete: events were lost or left out. Counts and sizes are lower");
}

TEST(heap, is_incomplete_after_any_loss_in_its_collection_and_no_other) {
    for (int within = 0; within < 2; within++) {
        begin(&nt_view_heap);
        scene_loss(&s, now, THREAD, 1);
        start_dump();
        dump_list(2);
        if (within)
            scene_loss(&s, now, THREAD, 1);
        stop_dump();
        CHECK_CONTAINS(finish(true), within ? "\"complete\": false" : "\"complete\": true");
    }
}

TEST(heap, refuses_counts_and_sizes_that_cannot_be) {
    static const uint64_t claims[][3] = {{UINT32_MAX, SIZE, 0},
                                         {1, UINT64_MAX, 0},
                                         {1, SIZE, UINT64_MAX},
                                         {1, 1ULL << 39, 1U << 31}};

    for (size_t i = 0; i < NT_COUNT(claims); i++) {
        begin(&nt_view_heap);
        start_dump();
        dump_list(1);
        claim((uint32_t)claims[i][0], 9, claims[i][1], ITEM, claims[i][2]);
        stop_dump();

        const char *json = finish(true);
        CHECK_CONTAINS(json, "\"objects\": 4, \"bytes\": 400, \"complete\": false");
        CHECK_CONTAINS(json, i < 3 ? "are malformed" : "past the limits");
    }
}

TEST(heap, is_not_worked_out_for_the_overview) {
    begin(&nt_view_overview);
    whole_dump(1);
    CHECK_CONTAINS(finish(true), "\"snapshot_count\": 0");
    nt_buf_deinit(&out);
}

TEST(heap, names_types_as_in_c_sharp) {
    static const char *const names[][2] = {
        {"System.Byte[]", "byte[]"},
        {"System.Int32[,][]", "int[][,]"},
        {"System.Byte*[]", "byte*[]"},
        {"A.Map`2[System.String,A.List`1[A.Order[]]]", "A.Map<string, List<Order[]>>"},
        {"Entry[System.Int32,A.Order][]", "Entry<int, Order>[]"},
        {"A.Outer`1+Inner[System.Int64]", "A.Outer<long>.Inner"},
        {"<ReadLines>d__3", "ReadLines (state machine)"},
        {"A.Orders+<>c__DisplayClass1_0", "A.Orders (closure)"},
        {"<>c__3`1[System.String]", "<>c__3<string>"},
        {"A[[", "A[["},
    };

    for (size_t i = 0; i < NT_COUNT(names); i++) {
        NT_CLEANUP(nt_buf_deinit) nt_buf name = {0};

        nt_readable_type(&name, nt_span_of(names[i][0]));
        CHECK_TEXT(nt_buf_text(&name), names[i][1]);
    }
}
