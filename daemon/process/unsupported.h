/* What cannot be recorded of a process, by its build or its place, and what would change that. */
#pragma once

#include "daemon/connector/protocol.h"

struct unsupported {
    const char *feature; /* An NT_FEATURE_ word. */
    const char *reason;
    const char *advice;
    enum build_option option;
    unsigned cured_in; /* It does not apply from this major version on. Zero stands for none. */
};

/* Returns the next that applies to the process, or the first after NULL, or NULL at the end. */
const struct unsupported *unsupported_next(const struct facts *facts, unsigned major,
                                           const struct unsupported *previous);
