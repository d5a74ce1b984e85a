/*
 * Finishes .part files that were left open: by a daemon that was killed, or by this one when the
 * disk failed. It blocks, so it runs before the loop or on the disk's thread.
 */
#pragma once

#include "lib/store/listing.h"

struct unfinished {
    nt_stem stem;
    uint64_t size; /* If the file is our own, what lies beyond this was counted as discarded. */
    bool own;
    bool summarize; /* Its summary is to be made, unless it has one. */
};

/*
 * Cuts the file to its last sound block and gives it its finished name, or removes it if it holds
 * no event. After a failure it may be tried again.
 */
int recovery_finish(const char *path, int folder_fd, const struct unfinished *unfinished,
                    nt_error *error);

/*
 * Works out the summary of a trace that has none. It fails only for what may pass, such as a full
 * disk: a trace that cannot be read is logged, and stays without.
 */
int recovery_summarize(const char *path, int folder_fd, const nt_stem *stem);

/* Returns the UTC time of the last event in the entry's trace, or zero if it has none. */
int64_t recovery_last_event(const char *path, int folder_fd, nt_spool_entry *entry);
