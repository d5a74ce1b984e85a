#include "lib/report/slices.h"

#include "lib/report/series.h"

#define FINEST (100 * NT_MILLISECOND)
#define SLICES_A_ROW 4

/* A wait that would be cut into more parts than this is cut at wider steps. */
#define PARTS_MAX 1000

void nt_slices_deinit(nt_slices *slices) {
    free(slices->all.items);
    free(slices->rows.items);
    free(slices->marks.items);
    nt_buf_deinit(&slices->key);
    *slices = (nt_slices){0};
}

void nt_amount_merge(nt_amount *amount, const nt_amount *more) {
    amount->sum += more->sum;
    amount->max = NT_MAX(amount->max, more->max);
    amount->count += more->count;
    amount->timed += more->timed;
    amount->failed += more->failed;
}

int nt_slices_mark(nt_slices *slices, int64_t utc) {
    size_t at = slices->marks.count;

    if (!NT_ARRAY_PUSH(&slices->marks, utc))
        return -ENOMEM;
    for (; at && slices->marks.items[at - 1] > utc; at--)
        slices->marks.items[at] = slices->marks.items[at - 1];
    slices->marks.items[at] = utc;
    return 0;
}

static int64_t width_of(const nt_slices *slices) {
    return NT_MAX(nt_series_width_at(slices->level), FINEST);
}

int64_t nt_slices_width(const nt_slices *slices, nt_interval span, size_t steps) {
    unsigned level = slices->level;

    while (level + 1 < NT_SERIES_LEVELS &&
           (uint64_t)((span.until - span.from) / nt_series_width_at(level)) >= steps)
        level++;
    return NT_MAX(nt_series_width_at(level), FINEST);
}

nt_interval nt_slices_step(const nt_slices *slices, int64_t width, int64_t utc) {
    int64_t from = utc - nt_time_past(utc, width);
    nt_interval step = {from, from + width};
    size_t after = 0;

    for (size_t high = slices->marks.count; after < high;) {
        size_t middle = after + (high - after) / 2;

        if (slices->marks.items[middle] <= utc)
            after = middle + 1;
        else
            high = middle;
    }
    if (after)
        step.from = NT_MAX(step.from, slices->marks.items[after - 1]);
    if (after < slices->marks.count)
        step.until = NT_MIN(step.until, slices->marks.items[after]);
    return step;
}

static nt_span key_of(nt_slices *slices, unsigned kind, const void *entry, const char *name) {
    nt_buf_clear(&slices->key);
    nt_buf_put_u8(&slices->key, (uint8_t)kind);
    if (entry)
        nt_buf_put_u64(&slices->key, (uintptr_t)entry);
    else
        nt_buf_put_text(&slices->key, name);
    return nt_buf_span(&slices->key);
}

nt_slice_row *nt_slices_row(nt_slices *slices, nt_slice_rows *rows, unsigned kind,
                            const nt_profile_entry *entry, const char *name) {
    nt_span key = key_of(slices, kind, entry, name);

    if (!entry && rows->names >= NT_SLICES_NAMES_MAX && !slices->key.failed &&
        !nt_dict_find(&rows->by_key, key))
        key = key_of(slices, kind, NULL, NT_SLICES_OTHERS);
    if (slices->key.failed || !NT_ARRAY_RESERVE(&slices->rows, slices->rows.count + 1))
        return NULL;

    nt_slice_row *row = nt_dict_insert(&rows->by_key, key, sizeof(*row));
    if (!row || row->entry || row->name)
        return row;
    *row = (nt_slice_row){
        .id = (uint32_t)slices->rows.count,
        .kind = kind,
        .entry = entry,
        .name = entry ? NULL : (const char *)nt_dict_key(row).data + 1,
    };
    rows->names += !entry;
    return slices->rows.items[slices->rows.count++] = row;
}

static int by_row_and_time(const void *a, const void *b) {
    const nt_slice *first = a;
    const nt_slice *second = b;

    if (first->row != second->row)
        return first->row < second->row ? -1 : 1;
    return (first->time > second->time) - (first->time < second->time);
}

/* Joins the slices of each row that share a step. They must be in order. */
static void join(nt_slices *slices) {
    nt_slice *all = slices->all.items;
    size_t kept = 0;

    for (size_t i = 0; i < slices->all.count; i++) {
        nt_slice slice = all[i];
        nt_slice_row *row = slices->rows.items[slice.row];

        slice.time = nt_slices_step(slices, width_of(slices), slice.time).from;
        if (kept && by_row_and_time(&all[kept - 1], &slice) == 0) {
            nt_amount_merge(&all[kept - 1].amount, &slice.amount);
            continue;
        }
        if (!kept || all[kept - 1].row != slice.row)
            row->first = kept;
        row->last = kept;
        all[kept++] = slice;
        row->count = kept - row->first;
    }
    slices->all.count = kept;
}

void nt_slices_finish(nt_slices *slices) {
    if (slices->all.count)
        qsort(slices->all.items, slices->all.count, sizeof(nt_slice), by_row_and_time);
    join(slices);
}

static void make_room(nt_slices *slices) {
    size_t max = NT_MAX(slices->max ?: NT_SLICES_MAX, SLICES_A_ROW * slices->rows.count);

    if (slices->all.count < max)
        return;
    nt_slices_finish(slices);
    while (slices->all.count > max / 4 * 3 && slices->level + 1 < NT_SERIES_LEVELS) {
        slices->level++;
        join(slices);
    }
    /* Marks can keep it full at any width, and then it must not be sorted for every slice. */
    slices->max = NT_MAX(slices->max ?: NT_SLICES_MAX, slices->all.count / 3 * 4);
}

static int add_at(nt_slices *slices, nt_slice_row *row, int64_t utc, const nt_amount *amount) {
    nt_slice slice = {nt_slices_step(slices, width_of(slices), utc).from, *amount, row->id};

    if (row->last < slices->all.count &&
        by_row_and_time(&slices->all.items[row->last], &slice) == 0) {
        nt_amount_merge(&slices->all.items[row->last].amount, amount);
        return 0;
    }
    row->last = slices->all.count;
    if (!NT_ARRAY_PUSH(&slices->all, slice))
        return -ENOMEM;
    make_room(slices);
    return 0;
}

int nt_slices_add(nt_slices *slices, nt_slice_row *row, nt_interval span, nt_amount amount) {
    int64_t width = nt_slices_width(slices, span, PARTS_MAX);
    uint64_t rest = amount.sum;

    row->sum += amount.sum;
    do {
        int64_t until = NT_MIN(nt_slices_step(slices, width, span.from).until, span.until);

        amount.sum = until == span.until ? rest
                                         : (uint64_t)((double)rest * (double)(until - span.from) /
                                                      (double)(span.until - span.from));
        if (add_at(slices, row, span.from, &amount) < 0)
            return -ENOMEM;
        rest -= amount.sum;
        amount = (nt_amount){0};
        span.from = until;
    } while (span.from < span.until);
    return 0;
}
