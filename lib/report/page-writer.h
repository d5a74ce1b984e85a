/*
 * Writes the JSON of a page. Texts, frames and stacks stand once, in tables at its end, and all
 * else has their numbers. Times are milliseconds since the report's start. When memory runs out,
 * the output is marked as failed.
 */
#pragma once

#include "lib/report/render.h"
#include "lib/report/report.h"

/* This is how much a page keeps of one process. Each member is the most of something. */
typedef struct nt_page_detail {
    size_t points; /* These are on a row of the timeline. It also limits findings. */
    size_t steps;  /* Flame graphs and tables follow the zoom in these. */
    size_t stacks; /* These are in a flame graph. It also limits routes and calls. */
    size_t rows;   /* These are in a ranked table. */
} nt_page_detail;

/* Set the first two members, and zero the rest. */
typedef struct nt_page_writer {
    nt_json json;
    int64_t origin;
    nt_dict texts;
    nt_map frames, nodes; /* These have the numbers of those that were written to the lists. */
    nt_buf frame_list, node_list;
} nt_page_writer;

void nt_page_writer_deinit(nt_page_writer *writer);

/* Each returns the number by which the script knows the thing. They count from 1. */
uint32_t nt_page_text(nt_page_writer *writer, nt_span text);
uint32_t nt_page_frame(nt_page_writer *writer, const nt_frame *frame);

/* A stack is a node in a tree of callers, whose root is 0, the stack without frames. */
uint32_t nt_page_node(nt_page_writer *writer, uint32_t caller, const nt_frame *frame);
uint32_t nt_page_stack(nt_page_writer *writer, const nt_stacks *stacks,
                       const nt_named_stack *stack);

/* Writes the members "texts", "frames" and "nodes". Call it last. */
void nt_page_put_tables(nt_page_writer *writer);

void nt_page_put_time(nt_page_writer *writer, const char *key, int64_t utc);

/* Writes four significant digits, which is one more than the page shows. */
void nt_page_put_rounded(nt_page_writer *writer, uint64_t value);

/* These are the parts of a page, each in the file of its name. */
void nt_page_put_tracks(nt_page_writer *writer, const nt_reported *reported,
                        const nt_page_detail *detail);
void nt_page_put_slices(nt_page_writer *writer, const nt_reported *reported, nt_interval span,
                        const nt_page_detail *detail);
void nt_page_put_result(nt_page_writer *writer, const nt_result *result, const nt_look *look,
                        size_t rows_max);
