/*
 * The packets of Heph's trace format 0.1.0. Numbers are big-endian, and a string is a 16-bit length
 * and UTF-8. A packet is begun, filled and ended; check nt_buf_status() afterwards.
 */
#pragma once

#include "lib/base/buf.h"

/* A string has at most this many bytes, and an array this many values. */
#define NT_HEPH_LENGTH_MAX UINT16_MAX

typedef enum nt_heph_type {
    NT_HEPH_UNSIGNED = 0x01,
    NT_HEPH_SIGNED = 0x02,
    NT_HEPH_REAL = 0x03,
    NT_HEPH_STRING = 0x04,
} nt_heph_type;

typedef struct nt_heph_event {
    uint32_t stream;
    uint32_t counter;
    uint64_t substream;
    uint64_t start, end; /* nanoseconds since the epoch */
    nt_span description;
} nt_heph_event;

/* Appends a whole metadata packet. The epoch is in nanoseconds since 1970. */
void nt_heph_put_epoch(nt_buf *out, uint64_t epoch);

/* Returns where the packet starts, for nt_heph_end(). */
size_t nt_heph_begin_event(nt_buf *out, const nt_heph_event *event);
void nt_heph_end(nt_buf *out, size_t start);

/* Begin an attribute, which one value of the type follows, or `count` of them. */
void nt_heph_begin_attribute(nt_buf *out, nt_span name, nt_heph_type type);
void nt_heph_begin_array(nt_buf *out, nt_span name, nt_heph_type type, uint16_t count);

/* This also takes signed numbers, in two's complement. */
void nt_heph_put_number(nt_buf *out, uint64_t number);
void nt_heph_put_real(nt_buf *out, double real);

/* `text` is valid UTF-8. One that is too long is cut, and then ends in an ellipsis. */
void nt_heph_put_string(nt_buf *out, nt_span text);
