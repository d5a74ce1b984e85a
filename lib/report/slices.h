/*
 * What happened when, by stack, route or dependency, so that the page can add up any part of a
 * report. One store serves all processes. Its steps are round in UTC and grow wider as it fills,
 * but a mark always begins a step, so the figures between two marks stay exact.
 *
 * The only error is -ENOMEM.
 */
#pragma once

#include "lib/analysis/profile.h"

/* It holds about this many slices, or four for each row if that is more. */
#define NT_SLICES_MAX (1 << 20)

/* A process has so many rows with names. Further names share NT_SLICES_OTHERS. */
#define NT_SLICES_NAMES_MAX 3000
#define NT_SLICES_OTHERS "[others]"

typedef struct nt_amount {
    uint64_t sum, max;
    uint32_t count;  /* So many began. */
    uint32_t timed;  /* So many requests or calls are in `sum`. */
    uint32_t failed; /* So many of them failed. */
} nt_amount;

typedef struct nt_slice {
    int64_t time; /* Its step begins then. */
    nt_amount amount;
    uint32_t row;
} nt_slice;

typedef struct nt_slice_row {
    uint32_t id;
    unsigned kind;                 /* Its meaning is the owner's. */
    const nt_profile_entry *entry; /* A row has either this or a name. */
    const char *name;
    uint64_t sum;
    size_t last;  /* This is where its latest slice may be. */
    size_t first; /* Once finished, its slices are so many from there, in order. */
    size_t count;
} nt_slice_row;

/* These are the rows of one process. Zeroed, it is ready. */
typedef struct nt_slice_rows {
    nt_dict by_key;
    size_t names;
} nt_slice_rows;

/* Zeroed, it is ready. */
typedef struct nt_slices {
    NT_ARRAY(nt_slice) all;
    NT_ARRAY(nt_slice_row *) rows;
    NT_ARRAY(int64_t) marks; /* They are in order. */
    unsigned level;
    size_t max; /* The owner may set this lower than NT_SLICES_MAX. */
    nt_buf key;
} nt_slices;

void nt_slices_deinit(nt_slices *slices);

/* Call it before anything is added. */
int nt_slices_mark(nt_slices *slices, int64_t utc);

/* Finds or makes a row, for `entry` or else for `name`. Returns NULL when out of memory. */
nt_slice_row *nt_slices_row(nt_slices *slices, nt_slice_rows *rows, unsigned kind,
                            const nt_profile_entry *entry, const char *name);

/* The sum is shared out over `span`, which may be an instant. The rest counts at its start. */
int nt_slices_add(nt_slices *slices, nt_slice_row *row, nt_interval span, nt_amount amount);

void nt_slices_finish(nt_slices *slices);

/* Returns the narrowest width that the store allows and that cuts `span` into at most `steps`. */
int64_t nt_slices_width(const nt_slices *slices, nt_interval span, size_t steps);

/* Returns the step of that width which holds `utc`, cut short at the marks. */
nt_interval nt_slices_step(const nt_slices *slices, int64_t width, int64_t utc);

void nt_amount_merge(nt_amount *amount, const nt_amount *more);
