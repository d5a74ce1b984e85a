/*
 * Learns the labels of a process's container. It asks the connector for copies of the engine's
 * files, reads them on a thread, and asks again for a while if they do not tell everything yet.
 */
#pragma once

#include "daemon/base/worker.h"
#include "daemon/connector/link.h"

struct container_search;

/* All searches share one. Zero it, and close its worker in the end. */
struct container_reader {
    struct worker worker; /* It is opened when it is first needed. */
    size_t waiting_bytes; /* The copies that it has yet to read hold this much memory. */
};

/* Gets what one copy told. No more follows once `is_last`, and then `is_whole` says how it went. */
typedef void container_search_fn(struct container_search *search, const nt_process_labels *labels,
                                 bool is_last, bool is_whole);

/* A zeroed one is idle. */
struct container_search {
    struct link *link;
    struct container_reader *reader;
    uint64_t number;
    container_search_fn *on_labels;

    int64_t next_ask; /* It is zero unless the search waits to ask again. */
    bool is_asking;
    unsigned tries;
    struct container_reading *reading;
};

/* Set the members up to `on_labels` first. */
void container_search_begin(struct container_search *search);
void container_search_deinit(struct container_search *search);

/* Takes over the descriptor of a MESSAGE_CONTAINER, which is negative if none came. */
void container_search_take(struct container_search *search, uv_loop_t *loop, int fd);

void container_search_tick(struct container_search *search, int64_t time);

static inline bool container_search_is_idle(const struct container_search *search) {
    return !search->is_asking && !search->reading && !search->next_ask;
}
