#include <stdio.h>

#include "lib/report/slices.h"
#include "tests/unit/test.h"

static nt_slices slices;
static nt_slice_rows rows;

static nt_slice_row *row_of(const char *name) {
    nt_slice_row *row = nt_slices_row(&slices, &rows, 0, NULL, name);

    CHECK(row);
    return row;
}

static uint64_t sum_in(const nt_slice_row *row, nt_interval range) {
    uint64_t sum = 0;

    for (size_t i = row->first; i < row->first + row->count; i++)
        if (nt_interval_has(range, slices.all.items[i].time))
            sum += slices.all.items[i].amount.sum;
    return sum;
}

static void end(void) {
    nt_slices_deinit(&slices);
    nt_dict_deinit(&rows.by_key);
    rows.names = 0;
}

TEST(slices, a_day_stays_bounded_and_exact_between_marks) {
    const nt_interval incident = {3 * NT_HOUR + 7 * NT_SECOND, 3 * NT_HOUR + 38 * NT_SECOND};

    slices.max = 200;
    CHECK_INT(nt_slices_mark(&slices, incident.until), 0);
    CHECK_INT(nt_slices_mark(&slices, incident.from), 0);
    for (int64_t time = 0; time < NT_DAY; time += NT_SECOND) {
        nt_slice_row *row = row_of(time / NT_SECOND % 2 ? "odd" : "even");

        CHECK_INT(nt_slices_add(&slices, row, (nt_interval){time, time}, (nt_amount){.sum = 1}), 0);
        CHECK(slices.all.count <= 200);
    }
    nt_slices_finish(&slices);
    CHECK(nt_slices_width(&slices, incident, 1000) >= 30 * NT_MINUTE);
    CHECK_INT(sum_in(row_of("odd"), incident), 16);
    CHECK_INT(sum_in(row_of("even"), incident), 15);
    CHECK_INT(sum_in(row_of("odd"), (nt_interval){0, NT_DAY}), 43200);
    end();
}

TEST(slices, a_long_wait_shows_in_each_step_that_it_lasts) {
    nt_slice_row *row = row_of("wait");

    CHECK_INT(nt_slices_add(&slices, row, (nt_interval){NT_SECOND, 11 * NT_SECOND},
                            (nt_amount){.sum = 10 * NT_SECOND, .count = 1}),
              0);
    nt_slices_finish(&slices);
    CHECK_INT(sum_in(row, (nt_interval){4 * NT_SECOND, 6 * NT_SECOND}), 2 * NT_SECOND);
    CHECK_INT(sum_in(row, (nt_interval){0, NT_DAY}), 10 * NT_SECOND);
    CHECK_INT(slices.all.items[0].amount.count, 1);
    CHECK_INT(slices.all.items[1].amount.count, 0);
    end();
}

TEST(slices, names_past_the_limit_share_a_row) {
    char name[16];

    for (int i = 0; i < 2 * NT_SLICES_NAMES_MAX; i++) {
        snprintf(name, sizeof(name), "/%d", i);
        CHECK_CONTAINS(row_of(name)->name, i < NT_SLICES_NAMES_MAX ? name : NT_SLICES_OTHERS);
    }
    CHECK_CONTAINS(row_of("/7")->name, "/7");
    CHECK_INT(slices.rows.count, NT_SLICES_NAMES_MAX + 1);
    end();
}
