/* The last that the journal has of a process's standard error. It can block for ever. */
#pragma once

#include "daemon/connector/stderr-source.h"

/* As stderr_source_read(), with a line for each entry. */
int journal_tail_read(const struct stderr_source *source, size_t limit, int out_fd,
                      struct stderr_tail *tail);
