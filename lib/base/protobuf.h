/*
 * The wire format of Protocol Buffers, for pprof and OTLP. A message is its fields one after
 * another, in any order, so two messages of one type can be joined end to end.
 */
#pragma once

#include "lib/base/buf.h"

void nt_protobuf_number(nt_buf *out, unsigned field, uint64_t value);
void nt_protobuf_fixed64(nt_buf *out, unsigned field, uint64_t value);
void nt_protobuf_double(nt_buf *out, unsigned field, double value);

/* Appends a string, a whole message or packed numbers. */
void nt_protobuf_bytes(nt_buf *out, unsigned field, nt_span bytes);

/* Does the same with what `contents` holds, and clears that. A failure passes on to `out`. */
void nt_protobuf_drain(nt_buf *out, unsigned field, nt_buf *contents);

/* What is appended between these two is the field's contents. Pairs may nest. */
size_t nt_protobuf_open(nt_buf *out, unsigned field);
void nt_protobuf_close(nt_buf *out, size_t opened);

typedef struct nt_protobuf_field {
    uint64_t id;
    uint64_t number; /* This is zero in a field that has bytes, and they are empty in any other. */
    nt_span bytes;
} nt_protobuf_field;

/* Returns false at the end, and also on damage, for which it fails the cursor. */
bool nt_protobuf_next(nt_cursor *cursor, nt_protobuf_field *field);
