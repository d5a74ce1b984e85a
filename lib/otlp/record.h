/* One log record on its way into the outbox. */
#pragma once

#include "lib/analysis/stacks.h"
#include "lib/otlp/outbox.h"

/* These are OpenTelemetry's numbers. Each is the first of four for its level. */
typedef enum nt_otlp_severity {
    NT_OTLP_DEBUG = 5,
    NT_OTLP_INFO = 9,
    NT_OTLP_WARN = 13,
    NT_OTLP_ERROR = 17,
    NT_OTLP_FATAL = 21,
} nt_otlp_severity;

typedef struct nt_otlp_record {
    const char *event;
    int64_t time;
    unsigned severity;
    nt_buf body;       /* This is text, which may be anything. */
    nt_buf attributes; /* See attributes.h, also for the next. */
    nt_buf resource;
} nt_otlp_record;

void nt_otlp_record_deinit(nt_otlp_record *record);

/* Adds a log.record.uid, which is the same if the record is made again. Fails with -ENOMEM. */
int nt_otlp_record_send(nt_otlp_record *record, nt_otlp_outbox *outbox);

/* Appends a line "   at Method" for each frame, after a line break unless `out` is empty. */
void nt_otlp_put_frames(nt_buf *out, const nt_stacks *stacks, const nt_named_stack *stack);
