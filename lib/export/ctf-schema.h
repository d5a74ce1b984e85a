/*
 * The text of a CTF 1.8 trace's `metadata` file, and the encoding of payloads that goes with it.
 * Everything is little-endian and aligned to bytes. Check nt_buf_status() afterwards.
 */
#pragma once

#include "lib/nettrace/header.h"
#include "lib/nettrace/metadata.h"

#define NT_CTF_MAGIC UINT32_C(0xC1FC1FC1)

/* CTF has no optional fields, so one type of event has a class for each shape that it takes. */
enum {
    NT_CTF_REST = 0x1, /* Bytes follow the last field. */
    NT_CTF_RAW = 0x2,  /* The payload is only bytes. */
    NT_CTF_LATE = 0x4, /* The true time precedes the payload. */
    NT_CTF_DECLARED = NT_CTF_REST | NT_CTF_RAW | NT_CTF_LATE,

    /*
     * For an empty string, babeltrace2 2.0.4 shows what an earlier event of the same class had in
     * its place. So the higher bits say which strings are empty, and are not declared.
     */
    NT_CTF_NO_ACTIVITY = 0x8,
    NT_CTF_FIRST_STRING_EMPTY = 0x10,
};

/* Appends all but the event classes, whose ids begin at 1. `clock` ties timestamps to UTC. */
void nt_ctf_declare_trace(nt_buf *out, const nt_header *header, nt_clock clock);

void nt_ctf_declare_event(nt_buf *out, const nt_metadata *metadata, uint64_t shape, uint32_t id);

/* Appends the payload, and returns its part of the shape. */
uint64_t nt_ctf_put_payload(nt_buf *out, const nt_metadata *metadata, nt_span payload);

/* Ends the UTF-8 text that begins at `start`, replacing any zero byte in it. */
void nt_ctf_end_string(nt_buf *out, size_t start);
