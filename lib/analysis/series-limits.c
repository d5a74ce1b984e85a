#include "lib/analysis/series-limits.h"

#include "lib/decode/ids.h"

static const struct {
    const char *event;
    const char *argument;
} table[NT_SERIES_LIMITS] = {
    {"HistogramLimitReached", "MaxHistograms"},
    {"TimeSeriesLimitReached", "MaxTimeSeries"},
};

void nt_series_limits_deinit(nt_series_limits *limits) {
    for (size_t i = 0; i < NT_SERIES_LIMITS; i++)
        nt_open_deinit(&limits->reached[i]);
}

bool nt_series_limits_take(nt_series_limits *limits, const nt_record *record) {
    if (strcmp(record->metadata->provider, NT_NAME_METRICS) != 0)
        return false;
    for (size_t i = 0; i < NT_SERIES_LIMITS; i++) {
        if (strcmp(record->metadata->name, table[i].event) != 0)
            continue;
        if (!limits->reached[i].thread)
            limits->reached[i] = nt_open_begin(record);
        return true;
    }
    return false;
}

void nt_series_limits_adopt(nt_series_limits *limits, nt_open open, const char *name) {
    for (size_t i = 0; i < NT_SERIES_LIMITS; i++) {
        if (!limits->reached[i].thread && strcmp(name, table[i].argument) == 0) {
            limits->reached[i] = open;
            return;
        }
    }
    nt_open_deinit(&open);
}

int nt_series_limits_sweep(nt_series_limits *limits, const nt_sweep *sweep,
                           const nt_sessions *sessions) {
    int r = 0;

    /* No event ends a limit, so no loss can hide its end. */
    if (!(sweep->kinds & NT_WANT(NT_SERIES_LIMIT)) || sweep->ending == NT_END_LOST ||
        (sessions && nt_sessions_include(sessions, NT_NAME_METRICS)))
        return 0;
    for (size_t i = 0; r >= 0 && i < NT_SERIES_LIMITS; i++) {
        nt_open *open = &limits->reached[i];

        if (!open->thread)
            continue;

        nt_derived derived = nt_open_describe(open, NT_SERIES_LIMIT, sweep->ending, sweep->time);
        derived.limit.index = i;
        derived.limit.argument = table[i].argument;
        r = nt_open_publish(open, &derived, sweep);
        if (!sweep->keeps)
            nt_open_deinit(open);
    }
    return r;
}
