#include "lib/report/page-writer.h"

#include <inttypes.h>

#include "lib/report/wording.h"

#define ROUNDED_MAX 9999

void nt_page_writer_deinit(nt_page_writer *writer) {
    nt_dict_deinit(&writer->texts);
    nt_map_deinit(&writer->frames);
    nt_map_deinit(&writer->nodes);
    nt_buf_deinit(&writer->frame_list);
    nt_buf_deinit(&writer->node_list);
}

static uint32_t fail(nt_page_writer *writer) {
    writer->json.out->failed = true;
    return 0;
}

uint32_t nt_page_text(nt_page_writer *writer, nt_span text) {
    if (!text.size)
        return 0;

    uint32_t *number = nt_dict_insert(&writer->texts, text, sizeof(*number));
    if (!number)
        return fail(writer);
    return *number ?: (*number = (uint32_t)writer->texts.count);
}

/* A frame is its name, its location, and whether it is native or the kernel's. */
uint32_t nt_page_frame(nt_page_writer *writer, const nt_frame *frame) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    nt_map_entry *entry = nt_map_insert(&writer->frames, (uintptr_t)frame);

    if (!entry || entry->number)
        return entry ? (uint32_t)entry->number : fail(writer);
    nt_wording_method(&text, frame);

    uint32_t name = text.failed ? fail(writer) : nt_page_text(writer, nt_buf_span(&text));
    nt_buf_clear(&text);
    nt_wording_location(&text, frame);

    uint32_t location = text.failed ? fail(writer) : nt_page_text(writer, nt_buf_span(&text));
    nt_buf_printf(&writer->frame_list, ",[%" PRIu32 ",%" PRIu32 ",%d]", name, location,
                  frame->kind >= NT_CODE_NATIVE);
    return (uint32_t)(entry->number = writer->frames.count);
}

/* A node is how far back its caller stands in the list, which is mostly 1, and its frame. */
uint32_t nt_page_node(nt_page_writer *writer, uint32_t caller, const nt_frame *frame) {
    uint32_t number = nt_page_frame(writer, frame);
    nt_map_entry *entry = nt_map_insert(&writer->nodes, (uint64_t)caller << 32 | number);

    if (!entry || entry->number)
        return entry ? (uint32_t)entry->number : fail(writer);
    entry->number = writer->nodes.count;
    nt_buf_printf(&writer->node_list, ",%" PRIu64 ",%" PRIu32, entry->number - caller, number);
    return (uint32_t)entry->number;
}

uint32_t nt_page_stack(nt_page_writer *writer, const nt_stacks *stacks,
                       const nt_named_stack *stack) {
    uint32_t node = 0;

    for (size_t depth = stack->count; depth--;)
        node = nt_page_node(writer, node, nt_stacks_frame(stacks, stack, depth));
    return node;
}

static void put_list(nt_json *json, const char *key, const char *zeroth, const nt_buf *rest) {
    nt_json_open(json, key, '[');
    nt_buf_put_text(json->out, zeroth);
    nt_buf_put_span(json->out, nt_buf_span(rest));
    nt_json_close(json, ']');
    json->out->failed |= rest->failed;
}

void nt_page_put_tables(nt_page_writer *writer) {
    nt_json *json = &writer->json;

    nt_json_open(json, "texts", '[');
    nt_json_text(json, NULL, "");
    for (const void *each = NULL; (each = nt_dict_next(&writer->texts, each));)
        nt_json_span(json, NULL, nt_dict_key(each));
    nt_json_close(json, ']');
    put_list(json, "frames", "[0,0,0]", &writer->frame_list);
    put_list(json, "nodes", "0,0", &writer->node_list);
}

void nt_page_put_time(nt_page_writer *writer, const char *key, int64_t utc) {
    int64_t since = utc - writer->origin;

    nt_buf_printf(nt_json_value(&writer->json, key), "%" PRId64,
                  (since - nt_time_past(since, NT_MILLISECOND)) / NT_MILLISECOND);
}

void nt_page_put_rounded(nt_page_writer *writer, uint64_t value) {
    unsigned exponent = 0;
    unsigned dropped = 0;

    for (; value > ROUNDED_MAX; value /= 10, exponent++)
        dropped = (unsigned)(value % 10);
    nt_json_number(&writer->json, NULL, value + (dropped >= 5));
    if (exponent) {
        nt_buf_put_u8(writer->json.out, 'e');
        nt_buf_put_decimal(writer->json.out, exponent);
    }
}
