/* All that the parser tells of a stream, kept for a test to look at. A zeroed one is ready. */
#pragma once

#include "lib/nettrace/parser.h"

typedef struct heard_event {
    int64_t time, true_time;
    uint64_t pid, tid, capture;
    nt_metadata *metadata;
    nt_stack *stack;
    nt_event_labels *labels;
    nt_buf payload;
    nt_buf row; /* the `info` of its thread's row */
    uint32_t processor;
    bool sorted;
} heard_event;

typedef struct heard {
    nt_parser_options options;
    nt_header header;
    NT_ARRAY(heard_event) events;
    uint64_t lost;
    size_t threads_ended; /* before the parser was freed */
    nt_error error;
} heard;

/* Starts afresh. Feeds pieces of random sizes, or all at once for a NULL `seed`, and finishes. */
int heard_parse(heard *out, nt_span bytes, uint64_t *seed);

/* The same for a stream that must pass the verifier. */
void heard_valid(heard *out, nt_span bytes);

void heard_deinit(heard *out);

/* The `index`th event of a provider, with that id unless it is zero. There must be one. */
const heard_event *heard_find(const heard *in, const char *provider, uint32_t id, size_t index);
size_t heard_count(const heard *in, const char *provider, uint32_t id);

/* A key-value of the event's thread row. */
nt_span heard_row_value(const heard_event *event, const char *key);
