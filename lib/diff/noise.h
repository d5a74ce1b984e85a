/*
 * Tells a change from noise. A figure is a ratio of two sums, such as CPU time over requests, and
 * is kept for each of a few blocks of time. Two things must both rule out chance:
 *
 * - The events. There must be enough of them, even if each were independent of the others.
 * - The blocks. Events come in clusters and a machine has slow moments, so the difference must also
 *   stand out from how the figure varies within each side. This is the method of batch means.
 *
 * Each function returns the probability of so large a difference, either way, if nothing changed.
 */
#pragma once

#define NT_BLOCKS 32

/* Zeroed, it is empty. */
typedef struct nt_ratio {
    double amounts[NT_BLOCKS];
    double exposures[NT_BLOCKS]; /* These are what the amounts are divided by. */
    double squares;              /* This is the sum of each event's amount times itself. */
} nt_ratio;

double nt_blocks_sum(const double blocks[NT_BLOCKS]);

/* Makes the blocks twice as wide, which leaves the later half of them empty. */
void nt_blocks_widen(double blocks[NT_BLOCKS]);

/* It is zero without an exposure. */
double nt_ratio_value(const nt_ratio *ratio);

/* This is for events that happen at some rate, whatever their sizes. */
double nt_noise_of_counts(const nt_ratio *first, const nt_ratio *second);

/* This is for means, where each event adds one to the exposure. */
double nt_noise_of_means(const nt_ratio *first, const nt_ratio *second);

/* It is 1 unless each side has an exposure in a few blocks. */
double nt_noise_of_blocks(const nt_ratio *first, const nt_ratio *second);
