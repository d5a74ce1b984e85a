/*
 * Reads a spool while the daemon writes it: file after file by sequence number, and each in the
 * order that it was written. A late event therefore comes when it arrived, with its true time.
 * Records' times are UTC. It never waits, except for a pipe: the caller decides when to ask again.
 *
 * Each step hands out whole blocks, so the position after it says exactly which records the
 * consumer has had. Damage and files that were deleted unread give a warning, and reading goes on.
 */
#pragma once

#include "lib/merge/record.h"
#include "lib/merge/selection.h"
#include "lib/store/position.h"

typedef struct nt_follower nt_follower;

typedef struct nt_follower_options {
    const nt_selection *selection; /* It is borrowed. */
    nt_position position;          /* Reading resumes here. */
    nt_position pause;             /* If this is known, one step ends exactly there. */
    nt_consumer consumer;
    void (*warn)(void *context, const char *path, const nt_error *error);
    void *context;
} nt_follower_options;

typedef enum nt_follower_state {
    NT_FOLLOWER_WAITING, /* It has handed out all that there is for now. */
    NT_FOLLOWER_READING,
    NT_FOLLOWER_DONE, /* The selection's range has ended, or a trace outside a spool has. */
} nt_follower_state;

/* `path` is a spool folder, the file in one to start with, any other trace, or "-". */
int nt_follower_open(nt_follower **out, const char *path, const nt_follower_options *options,
                     nt_error *error);

/* Takes NULL. */
void nt_follower_free(nt_follower *follower);

/* Does a bounded piece of work. Returns an nt_follower_state, or an error that is final. */
int nt_follower_step(nt_follower *follower, nt_error *error);

/* Only a spool has positions. */
bool nt_follower_in_spool(const nt_follower *follower);
const nt_position *nt_follower_position(const nt_follower *follower);

bool nt_follower_damaged(const nt_follower *follower);
