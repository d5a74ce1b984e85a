/*
 * Finds the process and the thread that a stream's thread row stands for. Rows that we wrote carry
 * an identity, which makes one process of its appearances in many files, and they carry the ids
 * that substitutes stand in for.
 */
#pragma once

#include "lib/merge/merger.h"
#include "lib/nettrace/header.h"

typedef struct nt_rows {
    nt_merger *merger;
    const nt_header *header; /* The owner sets this before the first row. */
    nt_process *owner; /* In a live stream, every row belongs to this. For a file it is NULL. */
    uint64_t origin;
    int64_t file_end; /* The owner may set this too. It is passed on to each process. */
    nt_map processes; /* It has a reference on each, by the pid that the stream shows. */
} nt_rows;

void nt_rows_init(nt_rows *rows, nt_merger *merger, nt_process *owner, uint64_t origin);
void nt_rows_deinit(nt_rows *rows);

/* Returns a new reference, or NULL when out of memory. */
nt_thread *nt_rows_resolve(nt_rows *rows, const nt_thread_row *row);
