/*
 * Finds out why processes crashed. The connector hands over the end of a dead process's standard
 * error, and a thread here looks for the runtime's last words in it. A log that arrives late is
 * read again until those stop growing. Each search ends by a deadline, whatever the connector does.
 *
 * Before Linux 6.15 the exit status is often gone before it can be read. The log is then searched
 * if the runtime did not end its sessions. Among processes that share a file, each crash goes to at
 * most one, and a process that is left with several to choose from gets none.
 */
#pragma once

#include "daemon/base/worker.h"
#include "daemon/connector/link.h"
#include "lib/crash/crash.h"

#define CRASH_CLAIMS 64

/*
 * A crash's text in a shared log belongs to one process, so others that ran with it cannot claim
 * it.
 */
struct crash_claim {
    struct log_file_id file;
    uint64_t offset;
    int64_t ended;
};

/* Zero it, and set `link`. */
struct crashes {
    struct link *link;
    struct worker worker; /* It is opened when it is first needed. */
    struct crash_claim claims[CRASH_CLAIMS];
    size_t claims_made;
    size_t long_searches;
};

/* The process that a search is about. The pointers are borrowed until crash_search_free(). */
struct crashed_process {
    uint64_t number, pid;
    const struct stderr_place *place;
    const nt_process_labels *labels;
    int64_t found;
    bool is_certain; /* Its exit status is that of a crash, and not just unknown. */
    bool keep_messages;
};

struct crash_search;

/* Free all searches first. The loop must run afterwards. */
void crashes_deinit(struct crashes *crashes);

/* Call it as soon as the process has ended. Returns NULL when out of memory. */
struct crash_search *crash_search_new(struct crashes *crashes, struct crashed_process process,
                                      int64_t time);

/* Takes NULL. */
void crash_search_free(struct crash_search *search);

/* Takes a MESSAGE_STDERR_TAIL, and `fd` unless that is negative. */
void crash_search_take(struct crash_search *search, uv_loop_t *loop, const struct message *message,
                       int fd);

/* Does what is due. Returns false once the search is over. */
bool crash_search_tick(struct crash_search *search, int64_t time);

/* Gives what is known so far, borrowed from the search. Returns false if it did not crash. */
bool crash_search_result(struct crash_search *search, nt_crash *crash);
