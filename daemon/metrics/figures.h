/*
 * The daemon's state at one moment. Each figure is defined once, in figures.c, with its value, its
 * key in the answer to `status` and its name among the metrics. Those two only format this list.
 */
#pragma once

#include "daemon/core/core.h"

enum figure_unit {
    FIGURE_COUNT,
    FIGURE_FLAG,
    FIGURE_DURATION, /* in nanoseconds */
    FIGURE_TIME,     /* in UTC nanoseconds, or zero for none */
    FIGURE_TEXT,     /* NULL for none; never a metric */
};

struct figure_value {
    const char *label; /* which state, service or destination it is for, or NULL */
    int64_t number;
    const char *text;
};

struct figure {
    enum figure_unit unit;

    /*
     * NULL if `status` leaves it out. "a.b" is the key b of the object a, or of one object for each
     * value if a is an array. "a." has each value under its label.
     */
    const char *key;

    const char *metric; /* without the prefix; NULL if it is no metric */
    const char *help;
    const char *label; /* the name of its values' label, or NULL if it has exactly one value */
    NT_ARRAY(struct figure_value) values;
};

/* It must not move. Its texts are borrowed from the core, so use it before the loop runs again. */
struct figures {
    NT_ARRAY(struct figure) list;
    struct spool_status spool;
    bool failed;
};

/* Fills a zeroed struct, which needs figures_deinit() even after -ENOMEM. */
int figures_gather(struct figures *figures, const struct core *core);
void figures_deinit(struct figures *figures);

/* Whether a shipper has reported lately. */
bool figures_shipper_runs(const nt_ship_status *status);
