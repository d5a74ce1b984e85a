/* The one line of progress on stderr, which is shown only on a terminal. */
#pragma once

#include "lib/store/input.h"
#include "lib/store/paths.h"

/* Replaces the line. The text must be printable. */
void cli_progress_show(const char *format, ...) NT_PRINTF(1, 2);

/* Removes it, ahead of other output. */
void cli_progress_erase(void);

/* Shows the share of `paths` that has been read, once the work has lasted a while. */
nt_progress cli_progress_reading(const nt_paths *paths);

/* Sets the total that counts as 100%, once it is known which files need not be read. */
void cli_progress_expect(uint64_t bytes);
