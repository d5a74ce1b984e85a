/*
 * The daemon's main process without a disk, a journal or a control socket. The caller plays the
 * connector, and through it the runtimes. Its configuration has a trigger and a forward of each
 * kind.
 *
 * Every command that it sends must be one that the connector allows, and what it records must make
 * a valid file.
 */
#pragma once

#include "daemon/control/dispatch.h"
#include "daemon/core/core.h"
#include "daemon/metrics/textfile.h"
#include "tests/fuzz/trace.h"

struct stage {
    struct core core; /* It has no tick and no disk, so it cannot rotate or reload. */
    struct control_state control;
    struct textfile textfile;
    struct request request; /* the one client's */
    nt_buf answer;
    trace_output output;
    int connector;               /* our end of the link */
    NT_ARRAY(uint64_t) commands; /* the requests that were sent, oldest first */
    size_t answered;
    NT_ARRAY(int) runtimes; /* our ends of the connections */
};

struct stage *stage_new(void);
void stage_free(struct stage *stage);

/* Delivers a message of the connector. */
void stage_say(struct stage *stage, const struct message *message);

/* Answers the oldest command with a connection that holds `bytes`. False if none is waiting. */
bool stage_reply(struct stage *stage, nt_span bytes, bool hang_up);

/* Runs the loop and the daemon's tick once. */
void stage_tick(struct stage *stage);

/* Begins a control request. */
void stage_ask(struct stage *stage, nt_span line);

/* Lets the request's time run out, and requires that it was answered with one line of JSON. */
void stage_conclude(struct stage *stage);
