/* A result for people and for programs. Check nt_buf_status() afterwards. */
#pragma once

#include "lib/base/json.h"
#include "lib/report/result.h"

/* These are the options for text that people read. */
typedef struct nt_look {
    int64_t (*zone)(int64_t utc); /* It returns how far local time is ahead. NULL means UTC. */
    size_t frames;                /* This many of each stack are shown. */
} nt_look;

/* The text has no control characters from a traced process, so it is safe on a terminal. */
void nt_result_render_text(nt_buf *out, const nt_result *result, const nt_look *look);

/* Appends one object, as docs/reports.md describes it. */
void nt_result_render_json(nt_buf *out, const nt_result *result);

/* Writes the member "frames", with the readable name, the file and the line of each. */
void nt_result_render_frames(nt_json *json, const nt_stacks *stacks, const nt_named_stack *stack);

/* Writes the steps of a path, from its root, as an array of texts. */
void nt_result_render_path(nt_json *json, const char *key, const struct nt_heap_path *path);
