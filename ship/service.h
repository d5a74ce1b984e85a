/* The running shipper: an uploader for each destination, the watch on the spool, and systemd. */
#pragma once

#include "conf/conf.h"

typedef struct ship_options {
    const char *file; /* NULL for the default */
    conf_override output;
    bool once;
} ship_options;

/* Runs until it is told to stop or, with `once`, has done what it can. Returns the exit status. */
int ship_serve(const ship_options *options);
