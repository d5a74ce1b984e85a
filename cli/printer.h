/* The consumer behind `nettrace print`, which sends records to standard output as lines. */
#pragma once

#include "cli/lines.h"
#include "lib/merge/selection.h"

/* The caller sets the first four members, and zeroes the rest. */
typedef struct printer {
    lines format;
    const nt_selection *selection;
    nt_clock clock; /* of the records' timeline */
    bool all;       /* also the events that only name methods and processes */

    nt_buf out;
    uint64_t printed;
    uint64_t lost; /* since printer_warn_of_loss(), and with no line of their own */
} printer;

void printer_deinit(printer *output);

nt_consumer printer_consumer(printer *output);

/* Fails with -EPIPE once nobody is reading. The consumer also flushes when its buffer is full. */
int printer_flush(printer *output, nt_error *error);

/* Says on stderr how many events were lost, where the selection kept that out of the output. */
void printer_warn_of_loss(printer *output);

/* Explains a failure and returns the exit status. A closed pipe, as after `| head`, is success. */
int printer_fail(int code, const nt_error *error);
