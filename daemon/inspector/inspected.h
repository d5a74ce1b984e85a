/* One traced process, as the inspector sees it: its memory, its files and its runtime. */
#pragma once

#include "daemon/inspector/libraries.h"
#include "daemon/inspector/protocol.h"
#include "lib/clr/clr.h"

/* Where names go. Each module is sent once in an answer, ahead of its first method. */
struct answer {
    void (*put)(struct answer *answer, enum record_kind kind, nt_span payload);
    nt_map modules;
};

struct inspected {
    struct files *files;
    uint64_t number;
    uint64_t pid; /* The owner sets it. */
    char version[VERSION_SIZE_MAX + 1];
    uint64_t uid;
    int memory_fd; /* negative if we may not read it */

    struct space space;
    struct space next; /* while the connector is listing it */
    file_list pdbs;    /* of the file that it is about to supply */
    nt_list copies;    /* of the images that have no file */
    size_t copy_count;
    struct libraries libraries;
    bool has_whole_map; /* It lacks no file of it. */
    int64_t map_time;   /* when the map began to arrive */
    int64_t next_time;  /* likewise for the next */

    /* After a sample has waited for a map in vain, none waits for a while. See backlog.h. */
    int64_t no_wait_span, no_wait_until;
    int64_t map_wanted; /* when a map was last asked for */

    nt_clr *clr;
    enum memory_state state;
    nt_clr_scan *scan;
    uint32_t scan_found;
    nt_list link; /* in the owner's queue */
};

/* NULL when out of memory. */
struct inspected *inspected_new(struct files *files, uint64_t number, nt_span version);
void inspected_free(struct inspected *inspected);

/* The connector's messages. The first takes over `fd`. The last writes MESSAGE_MAPPED's body. */
void inspected_begin_map(struct inspected *inspected, uint64_t uid, int fd, int64_t time);
void inspected_add_pdb(struct inspected *inspected, const struct file_id *id, int fd);
void inspected_add_file(struct inspected *inspected, const struct supplied_file *supplied, int fd);
void inspected_end_map(struct inspected *inspected, nt_buf *body);

/* Answers for those addresses in the body of a MESSAGE_LOOK_UP that it can name. */
void inspected_look_up(struct inspected *inspected, nt_cursor body, struct answer *answer);

/* Lists the next slice of JIT-compiled methods. A scan begins if none is under way. */
struct scanned inspected_scan(struct inspected *inspected, struct answer *answer);
void inspected_stop_scan(struct inspected *inspected);

/* False also if that cannot be told. */
bool inspected_has_ended(const struct inspected *inspected);

/* These two serve as an nt_unwind_source's `read` and `find_start`. */
bool inspected_read_code(struct inspected *inspected, uint64_t address, void *out, size_t size);
uint64_t inspected_find_start(struct inspected *inspected, uint64_t address);

/* Drops what it can read again, or no longer needs. */
void inspected_tidy(struct inspected *inspected, int64_t time);
