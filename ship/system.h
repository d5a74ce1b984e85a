/* Random numbers, poll() timeouts and the log. Any thread may call these. */
#pragma once

#include <syslog.h>

#include "lib/base/macros.h"
#include "os/now.h"

uint64_t ship_random(void);

/* Milliseconds from now to a monotonic time, for poll(). */
int ship_poll_timeout(int64_t until);

/* Writes one printable line to stderr, with its priority if that is the journal. */
void ship_log(int priority, const char *format, ...) NT_PRINTF(2, 3);
