/*
 * The samples that wait for a newer map of their process, as those in a library that it has just
 * loaded do. They are in the order in which they were read.
 */
#pragma once

#include "daemon/inspector/inspected.h"
#include "daemon/inspector/ring.h"

struct waiting_sample {
    nt_list link;
    struct inspected *inspected;
    int64_t read_at;
    struct ring_record record; /* It borrows from `bytes`. */
    uint8_t bytes[];
};

struct backlog {
    nt_list samples;
    size_t count;
};

void backlog_init(struct backlog *backlog);
void backlog_deinit(struct backlog *backlog);

/* Keeps a copy. Returns false if there is no room, or waiting has lately been of no use. */
bool backlog_add(struct backlog *backlog, struct inspected *inspected,
                 const struct ring_record *record, int64_t time);

/* `has_helped` says whether it could be unwound in the end. */
void backlog_remove(struct backlog *backlog, struct waiting_sample *sample, bool has_helped,
                    int64_t time);

/* When the oldest was read, or INT64_MAX. */
int64_t backlog_oldest(const struct backlog *backlog);
