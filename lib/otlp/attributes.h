/*
 * OTLP's attributes, and the resource that says who a process is. A list of attributes is an nt_buf
 * that holds an encoded KeyValueList, which is also a whole Resource. Check nt_buf_status().
 */
#pragma once

#include "lib/base/buf.h"
#include "lib/merge/process.h"

/* These are the most bytes in a name, in a message or a body, and in a stack. */
#define NT_OTLP_NAME_MAX 512
#define NT_OTLP_TEXT_MAX (4 * NT_KIB)
#define NT_OTLP_STACK_MAX (16 * NT_KIB)

/* Appends an AnyValue as `field`. The text becomes valid UTF-8, and ends in "..." if it is cut. */
void nt_otlp_put_text_value(nt_buf *out, unsigned field, nt_span text, size_t limit);

/* Each leaves out a text that is empty, and the second one that is NULL. */
void nt_otlp_add_text(nt_buf *list, const char *key, nt_span text, size_t limit);
void nt_otlp_add_name(nt_buf *list, const char *key, const char *name);

/* Takes a long text, such as a stack, and clears it. */
void nt_otlp_add_lines(nt_buf *list, const char *key, nt_buf *lines);

void nt_otlp_add_number(nt_buf *list, const char *key, int64_t number);
void nt_otlp_add_flag(nt_buf *list, const char *key);
void nt_otlp_add_seconds(nt_buf *list, const char *key, int64_t duration);
void nt_otlp_add_time(nt_buf *list, const char *key, int64_t utc);

/* Appends each attribute of `list` as the repeated `field` of another message. */
void nt_otlp_put_attributes(nt_buf *out, unsigned field, nt_span list);

/* This is what all resources share. Both are borrowed. */
typedef struct nt_otlp_host {
    const char *name;   /* It stands in where a process does not name its host. */
    nt_span attributes; /* These are any further ones. */
} nt_otlp_host;

/* For NULL and for the host's own process, the resource is the recorder. */
void nt_otlp_add_resource(nt_buf *list, const nt_otlp_host *host, const nt_process *process);

/* Returns a number that tells the process from every other, and is the same in every run. */
uint64_t nt_otlp_process_key(const nt_process *process);
