/*
 * Serves one OTLP destination, on its uploader's thread: reads from a feed, sends its batches one
 * after another, and keeps the feed's state in NAME.otlp in the shipper's folder.
 *
 * Nothing is read while a batch waits, so the spool is the queue. The state is saved only as it was
 * when all had been sent, so a kill repeats some records and loses none.
 *
 * A batch that is refused, or whose success is not OTLP's, is counted and not sent again. The
 * position is kept when the address changes. A trace gets its receipt once all that came of it has
 * been sent, and the receipts count requests in place of files.
 */
#pragma once

#include "ship/feed.h"

typedef struct ship_exporter ship_exporter;

/* All of it is borrowed. Each hook gets the feed's `context`. */
typedef struct ship_exporter_setup {
    ship_feed_setup feed;
    int state_fd;
    void (*delivered)(void *context, uint64_t bytes);
    void (*failed)(void *context, const char *message);
} ship_exporter_setup;

/* Returns NULL when out of memory. */
ship_exporter *ship_exporter_new(const ship_exporter_setup *setup);

/* Takes NULL. */
void ship_exporter_free(ship_exporter *self);

/* Does a piece of work, and returns when to come again: with `once`, SHIP_NEVER at the end. */
int64_t ship_exporter_work(ship_exporter *self);

/* Saves the state for the last time. Returns whether all that it read has been taken. */
bool ship_exporter_finish(ship_exporter *self);

/* Everything before this has been sent. */
const nt_position *ship_exporter_position(const ship_exporter *self);
