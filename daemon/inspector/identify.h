/* Finds a process's entry assembly among its mapped files, and reads the application's version. */
#pragma once

#include "daemon/inspector/inspected.h"

/* Appends the version, or nothing if it cannot be had yet. `name` is the assembly's, or a guess. */
void identify_application(struct inspected *inspected, nt_span name, nt_buf *out);
