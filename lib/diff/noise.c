#include "lib/diff/noise.h"

#include <math.h>

/* Fewer independent values than this say nothing of their spread. */
#define VALUES_MIN 2.5

/* Neighbouring blocks resemble each other. An estimate above this is a trend, and not noise. */
#define CORRELATION_MAX 0.5

struct estimate {
    double value, variance;
    double values; /* It rests on so many independent ones. */
};

double nt_blocks_sum(const double blocks[NT_BLOCKS]) {
    double sum = 0;

    for (int i = 0; i < NT_BLOCKS; i++)
        sum += blocks[i];
    return sum;
}

void nt_blocks_widen(double blocks[NT_BLOCKS]) {
    for (int i = 0, from = 0; i < NT_BLOCKS; i++, from += 2)
        blocks[i] = from < NT_BLOCKS ? blocks[from] + blocks[from + 1] : 0;
}

double nt_ratio_value(const nt_ratio *ratio) {
    double exposure = nt_blocks_sum(ratio->exposures);

    return exposure > 0 ? nt_blocks_sum(ratio->amounts) / exposure : 0;
}

/* Takes the square of a number of standard deviations. */
static double normal_tails(double square) {
    return erfc(sqrt(fmax(square, 0) / 2));
}

/* This is Welch's test, with Wallace's bound for Student's distribution, which errs towards 1. */
static double welch(struct estimate a, struct estimate b) {
    double difference = a.value - b.value;
    double variance = a.variance + b.variance;

    if (a.values < VALUES_MIN || b.values < VALUES_MIN || difference == 0)
        return 1;
    if (variance <= 0)
        return 0;

    double share = a.variance / variance;
    double freedom =
        1 / (share * share / (a.values - 1) + (1 - share) * (1 - share) / (b.values - 1));
    return normal_tails((freedom - 0.5) * log1p(difference * difference / variance / freedom));
}

static double deviance(double seen, double expected) {
    return seen > 0 ? 2 * seen * log(seen / expected) : 0;
}

/* This is the likelihood ratio of two Poisson rates. Uneven sizes count as fewer, larger events. */
double nt_noise_of_counts(const nt_ratio *first, const nt_ratio *second) {
    double a = nt_blocks_sum(first->amounts), b = nt_blocks_sum(second->amounts);
    double of_a = nt_blocks_sum(first->exposures), of_b = nt_blocks_sum(second->exposures);

    if (a + b <= 0 || of_a <= 0 || of_b <= 0)
        return 1;

    double size = (first->squares + second->squares) / (a + b);
    double rate = (a + b) / (of_a + of_b);
    return normal_tails((deviance(a, rate * of_a) + deviance(b, rate * of_b)) / size);
}

static struct estimate estimate_by_events(const nt_ratio *ratio) {
    double count = nt_blocks_sum(ratio->exposures);
    double mean = nt_ratio_value(ratio);

    if (count < VALUES_MIN)
        return (struct estimate){0};
    return (struct estimate){mean, fmax(ratio->squares / count - mean * mean, 0) / (count - 1),
                             count};
}

double nt_noise_of_means(const nt_ratio *first, const nt_ratio *second) {
    return welch(estimate_by_events(first), estimate_by_events(second));
}

static struct estimate estimate_by_blocks(const nt_ratio *ratio) {
    double value = nt_ratio_value(ratio), exposure = nt_blocks_sum(ratio->exposures);
    double squares = 0, products = 0, exposure_squares = 0, previous = 0;

    for (int i = 0; i < NT_BLOCKS; i++) {
        double residual = ratio->amounts[i] - value * ratio->exposures[i];

        squares += residual * residual;
        products += residual * previous;
        exposure_squares += ratio->exposures[i] * ratio->exposures[i];
        previous = residual;
    }

    /* Blocks of uneven exposure are worth fewer even ones. */
    double blocks = exposure > 0 ? exposure * exposure / exposure_squares : 0;
    if (blocks < VALUES_MIN)
        return (struct estimate){0};

    double correlation = squares > 0 ? fmin(fmax(products / squares, 0), CORRELATION_MAX) : 0;
    double variance = squares / (exposure * exposure) * blocks / (blocks - 1);
    return (struct estimate){value, variance * (1 + correlation) / (1 - correlation), blocks};
}

double nt_noise_of_blocks(const nt_ratio *first, const nt_ratio *second) {
    return welch(estimate_by_blocks(first), estimate_by_blocks(second));
}
