#include "lib/otlp/record.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#include "lib/base/protobuf.h"
#include "lib/report/wording.h"

#define SEVERITIES_PER_LEVEL 4

/* The numbers of LogRecord's fields. */
enum {
    RECORD_TIME = 1,
    RECORD_SEVERITY = 2,
    RECORD_SEVERITY_TEXT = 3,
    RECORD_BODY = 5,
    RECORD_ATTRIBUTE = 6,
    RECORD_OBSERVED_TIME = 11,
    RECORD_EVENT = 12,
};

void nt_otlp_record_deinit(nt_otlp_record *record) {
    nt_buf_deinit(&record->body);
    nt_buf_deinit(&record->attributes);
    nt_buf_deinit(&record->resource);
}

static void add_uid(nt_otlp_record *record) {
    const nt_span parts[] = {nt_span_of(record->event), nt_buf_span(&record->resource),
                             nt_buf_span(&record->attributes)};
    uint64_t hash = (uint64_t)record->time;
    char text[2 * sizeof(hash) + 1];

    for (size_t i = 0; i < NT_COUNT(parts); i++)
        hash = XXH3_64bits_withSeed(parts[i].data, parts[i].size, hash);
    snprintf(text, sizeof(text), "%016" PRIx64, hash);
    nt_otlp_add_name(&record->attributes, "log.record.uid", text);
}

int nt_otlp_record_send(nt_otlp_record *record, nt_otlp_outbox *outbox) {
    static const char *const levels[] = {"TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"};
    NT_CLEANUP(nt_buf_deinit) nt_buf item = {0};
    uint64_t time = (uint64_t)NT_MAX(record->time, 0);
    size_t opened = nt_protobuf_open(&item, NT_OTLP_SCOPE_ITEM);

    add_uid(record);
    nt_protobuf_fixed64(&item, RECORD_TIME, time);
    nt_protobuf_fixed64(&item, RECORD_OBSERVED_TIME, time);
    nt_protobuf_number(&item, RECORD_SEVERITY, record->severity);
    nt_protobuf_bytes(&item, RECORD_SEVERITY_TEXT,
                      nt_span_of(levels[(record->severity - 1) / SEVERITIES_PER_LEVEL]));
    nt_protobuf_bytes(&item, RECORD_EVENT, nt_span_of(record->event));
    nt_otlp_put_text_value(&item, RECORD_BODY, nt_span_of(nt_buf_text(&record->body)),
                           NT_OTLP_TEXT_MAX);
    nt_otlp_put_attributes(&item, RECORD_ATTRIBUTE, nt_buf_span(&record->attributes));
    nt_protobuf_close(&item, opened);
    item.failed |= record->body.failed || record->attributes.failed;
    return nt_otlp_outbox_add(outbox, NT_OTLP_LOGS, &record->resource, &item, 1);
}

void nt_otlp_put_frames(nt_buf *out, const nt_stacks *stacks, const nt_named_stack *stack) {
    for (size_t i = 0; i < stack->count && out->size <= NT_OTLP_STACK_MAX; i++) {
        nt_buf_put_text(out, out->size ? "\n   at " : "   at ");
        nt_wording_frame(out, nt_stacks_frame(stacks, stack, i));
    }
}
