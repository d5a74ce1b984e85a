/*
 * The events of heap dumps. Each step is a byte that picks an event, a byte for a length, and that
 * many bytes. With the first byte's top bit they are the payload as it is. Without, each becomes a
 * field of a well-formed event, so that references often meet objects.
 */
#include "lib/base/text.h"
#include "lib/heap/census.h"
#include "lib/report/render.h"
#include "lib/report/report.h"
#include "tests/fuzz/fuzz.h"

#define RAW 0x80
#define ADDRESS_STEP 64

/* In `fields`, a is an address, 1, 4 and 8 are numbers that wide, 0 is four zeros, t is a text. */
static const struct event {
    uint32_t id;      /* Zero stands for a loss. */
    const char *head; /* Here n is the event's number, c its count, and 2 or 8 that many zeros. */
    const char *fields;
} events[] = {
    {NT_CLR_GC_START, "", ""},
    {NT_CLR_GC_STOP, "", ""},
    {NT_CLR_BULK_TYPE, "c2", "800001t0"},
    {NT_CLR_GC_BULK_ROOT_STATIC, "c82", "aa80t"},
    {NT_CLR_GC_BULK_ROOT_EDGE, "nc2", "a1400"},
    {NT_CLR_GC_BULK_WEAK_TABLE_EDGE, "nc2", "aa00"},
    {NT_CLR_GC_BULK_NODE, "nc2", "a888"},
    {NT_CLR_GC_BULK_EDGE, "nc2", "a0"},
    {0, "", ""},
};

static void put_event(nt_buf *out, const struct event *event, uint32_t number, nt_cursor bytes) {
    NT_CLEANUP(nt_buf_deinit) nt_buf values = {0};
    uint32_t count = 0;

    for (; *event->fields && nt_cursor_left(&bytes); count++) {
        for (const char *field = event->fields; *field; field++) {
            uint64_t value = *field == '0' || *field == 't' ? 0 : nt_cursor_u8(&bytes);

            if (*field == 't')
                nt_text_to_utf16(&values, nt_cursor_until(&bytes, '\n'));
            else if (*field == 'a')
                nt_buf_put_u64(&values, value * ADDRESS_STEP);
            else
                nt_buf_put(&values, &value, *field == '0' ? 4 : (size_t)(*field - '0'));
        }
    }
    for (const char *part = event->head; *part; part++) {
        if (*part == 'n' || *part == 'c')
            nt_buf_put_u32(out, *part == 'n' ? number : count);
        else
            nt_buf_put(out, &(uint64_t){0}, (size_t)(*part - '0'));
    }
    nt_buf_put_span(out, nt_buf_span(&values));
}

static int check_census(void *context NT_UNUSED, void **state NT_UNUSED,
                        const nt_derived *derived) {
    const nt_heap_census *census = derived->census;
    uint64_t by_type = 0, by_root = 0, by_path = 0;

    for (const nt_heap_type *type = NULL; (type = nt_dict_next(&census->types, type));) {
        REQUIRE(type->own.bytes <= type->retained && type->retained <= census->all.bytes);
        by_type += type->own.bytes;
    }
    for (const nt_heap_root *root = NULL; (root = nt_dict_next(&census->roots, root));) {
        REQUIRE(root->retained <= root->held.bytes);
        REQUIRE(root->kind != NT_HEAP_ROOT_NONE || root->held.count == census->rootless.count);
        by_root += root->held.bytes;
    }
    for (const nt_heap_path *path = NULL; (path = nt_dict_next(&census->paths, path));) {
        REQUIRE(path->steps == (path->parent ? path->parent->steps + 1 : 1));
        REQUIRE(path->steps <= NT_HEAP_STEPS_MAX && (path->type || !path->own.count));
        by_path += path->own.bytes;
    }
    REQUIRE(by_type == census->all.bytes && by_root == by_type && by_path == by_type);
    return 0;
}

static void play(nt_analysis *analysis, nt_thread *thread, nt_span input) {
    nt_cursor steps = nt_cursor_over(input.data, input.size);
    uint32_t numbers[NT_COUNT(events)] = {0};

    for (int64_t time = 0; nt_cursor_left(&steps); time++) {
        uint8_t choice = nt_cursor_u8(&steps);
        size_t index = (size_t)(choice & ~RAW) % NT_COUNT(events);
        nt_cursor bytes = nt_cursor_child(&steps, nt_cursor_u8(&steps));
        NT_CLEANUP(nt_buf_deinit) nt_buf payload = {0};
        nt_record record = {.time = time, .thread = thread, .capture = thread, .lost = 1};
        nt_error error;

        if (events[index].id == NT_CLR_GC_START)
            memset(numbers, 0, sizeof(numbers));
        if (choice & RAW)
            nt_buf_put(&payload, bytes.at, nt_cursor_left(&bytes));
        else
            put_event(&payload, &events[index], numbers[index]++, bytes);
        if (events[index].id)
            REQUIRE(record.metadata =
                        nt_metadata_new(NT_NAME_RUNTIME, events[index].id, "", (nt_fields){0}));
        record.payload = payload.data;
        record.size = (uint32_t)payload.size;
        REQUIRE_OK(nt_analysis_take(analysis, &record, &error), &error);
        nt_metadata_unref(record.metadata);
    }
}

FUZZ(heap) {
    static const nt_subscriber checker = {.wanted = NT_WANT(NT_HEAP_CENSUS),
                                          .notice = check_census};
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};
    nt_merger merger;
    nt_report report;
    nt_result result;

    nt_merger_init(&merger, (nt_merger_options){.pointer_size = sizeof(uint64_t)});
    nt_report_init(&report, &nt_view_heap, (nt_clock){0}, false);
    nt_analysis_subscribe(&report.analysis, &checker);

    nt_process *process = nt_merger_foreign_process(&merger, 0, 1);
    nt_thread *thread = process ? nt_process_thread(process, 1) : NULL;
    REQUIRE(thread);
    play(&report.analysis, thread, input);
    REQUIRE(nt_analysis_finish(&report.analysis, (int64_t)input.size, NULL) == 0);
    REQUIRE(nt_report_finish(&report, false) == 0);
    REQUIRE(nt_report_result(&report, &nt_view_heap, 10, true, &result) == 0);
    nt_result_render_text(&out, &result, &(nt_look){.frames = 4});
    fuzz_require_printable(nt_buf_span(&out), true);
    nt_buf_clear(&out);
    nt_result_render_json(&out, &result);
    fuzz_require_json(nt_buf_span(&out));

    nt_result_deinit(&result);
    nt_report_deinit(&report);
    nt_thread_unref(thread);
    nt_process_unref(process);
    nt_merger_deinit(&merger);
}
