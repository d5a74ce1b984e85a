/* A random, valid stream, and what went into it. Its seed also picks its version and encoding. */
#pragma once

#include "tests/unit/lib/nettrace/heard.h"
#include "tests/unit/lib/nettrace/stream.h"

#define SAMPLE_PROVIDER "Sample"

/* Consecutive seeds go through all versions, both kinds of header and both pointer sizes. */
#define SAMPLE_FORMS 12

typedef struct sample_event {
    stream_event wire; /* its payload is in `bytes` */
    int64_t time;
    size_t frame_count;
    uint64_t frames[6];
    uint8_t bytes[24];
} sample_event;

typedef struct sample {
    stream stream;
    NT_ARRAY(sample_event) events; /* their times all differ */
    uint64_t lost;
} sample;

void sample_make(sample *out, uint64_t seed, size_t count);
void sample_deinit(sample *out);

/* Compares all that survives a merge. */
void sample_check(const sample_event *expected, const heard_event *actual);
