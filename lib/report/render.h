/* A result for people and for programs. Check nt_buf_status() afterwards. */
#pragma once

#include "lib/base/json.h"
#include "lib/report/result.h"

typedef struct nt_look {
    int64_t (*zone)(int64_t utc); /* how far local time is ahead then; NULL for UTC */
    size_t frames;                /* to show of each stack */
} nt_look;

/* The text has no control characters from a traced process, so it is safe on a terminal. */
void nt_result_render_text(nt_buf *out, const nt_result *result, const nt_look *look);

/* One object, as docs/reports.md describes it. */
void nt_result_render_json(nt_buf *out, const nt_result *result);

/* The member "frames": each with its readable name, its file and its line. */
void nt_result_render_frames(nt_json *json, const nt_stacks *stacks, const nt_named_stack *stack);

/* The steps of a path, from its root, as an array of texts. */
void nt_result_render_path(nt_json *json, const char *key, const struct nt_heap_path *path);
