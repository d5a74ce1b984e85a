#include "lib/base/clock.h"
#include "lib/report/histogram.h"
#include "lib/report/series.h"
#include "lib/report/top-n.h"
#include "tests/unit/test.h"

#define VALUES 20000

static int ascending(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

TEST(figures, percentiles_and_leaders_agree_with_sorting) {
    static uint64_t values[VALUES];
    NT_CLEANUP(nt_histogram_deinit) nt_histogram spread = {0};
    nt_top_n top = {0};
    uint64_t seed = 1;

    CHECK_INT(nt_histogram_percentile(&spread, 50), 0);
    for (size_t i = 0; i < VALUES; i++) {
        values[i] = test_random(&seed, UINT64_C(2) << test_random(&seed, 50));
        CHECK_INT(nt_histogram_add(&spread, values[i]), 0);
        CHECK_INT(nt_top_n_add(&top, &(nt_ranked){.duration = (int64_t)values[i]}), 0);
    }
    qsort(values, VALUES, sizeof(values[0]), ascending);
    for (unsigned percent = 1; percent <= 100; percent += 11) {
        uint64_t exact = values[VALUES / 100 * percent - 1];

        CHECK((uint64_t)llabs((int64_t)(nt_histogram_percentile(&spread, percent) - exact)) <=
              exact / 250);
    }
    CHECK_INT(top.count, NT_TOP_N);
    for (size_t i = 0; i < NT_TOP_N; i++)
        CHECK_INT(top.items[i].duration, values[VALUES - 1 - i]);
    free(top.items);
}

TEST(figures, a_series_stays_small_and_exact_over_its_steps) {
    static int64_t times[VALUES];
    NT_CLEANUP(nt_series_deinit) nt_series series = {0};
    nt_interval span = {-NT_HOUR - 12345, 7 * NT_DAY};
    uint64_t seed = 2;

    for (size_t i = 0; i < VALUES; i++) {
        times[i] = span.from + (int64_t)test_random(&seed, (uint64_t)(span.until - span.from));
        CHECK_INT(nt_series_add(&series, times[i], i), 0);
    }
    CHECK(series.points.count <= NT_SERIES_POINTS_MAX);
    CHECK_INT(series.total.time, times[VALUES - 1]);
    for (nt_interval step = nt_series_first_step(span, NT_SECOND); step.from <= span.until;
         step = nt_series_next_step(step)) {
        uint64_t sum = 0;

        for (size_t i = 0; i < VALUES; i++)
            sum += times[i] >= step.from && times[i] < step.until ? i : 0;
        CHECK_INT(nt_series_over(&series, step).sum, sum);
    }
}
