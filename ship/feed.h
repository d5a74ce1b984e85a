/*
 * Follows the spool for one OTLP destination, and fills an outbox with log records and metrics. It
 * reads the files that the daemon writes, through the same analysis stage and the same rules.
 *
 * Its state is its position, the metrics' totals and the incidents that it has sent. Whenever the
 * outbox has been sent, that state can be saved, and a later feed goes on from it.
 */
#pragma once

#include "lib/otlp/outbox.h"
#include "lib/store/follower.h"
#include "ship/transport.h"

typedef struct ship_feed ship_feed;

/* All of it is borrowed for the life of the feed. */
typedef struct ship_feed_setup {
    const conf *config;
    ship_destination *destination; /* Its `wait` says when to abandon a long piece of work. */
    bool once;                     /* The first wait will be the end. */
    void (*warn)(void *context, const char *message);
    void *context;
} ship_feed_setup;

/* Without a `state`, it begins with the newest file. A state that is damaged gives -EBADMSG. */
int ship_feed_open(ship_feed **out, const ship_feed_setup *setup, nt_span state, nt_error *error);

/* Takes NULL. */
void ship_feed_free(ship_feed *feed);

/* Works like nt_follower_step(). When it is waiting, everything so far is in sealed batches. */
int ship_feed_step(ship_feed *feed, nt_error *error);

nt_otlp_outbox *ship_feed_outbox(ship_feed *feed);

/* Counts what the receiver did not take, for the metrics. Fails with -ENOMEM. */
int ship_feed_drop(ship_feed *feed, nt_otlp_signal signal, const char *reason, uint64_t count);

const nt_position *ship_feed_position(const ship_feed *feed);

/* Replaces the contents of `state`. Check nt_buf_status(). */
void ship_feed_save(const ship_feed *feed, nt_buf *state);
