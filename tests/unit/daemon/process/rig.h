/*
 * A scheduler on a clock that the test moves, with a make-believe runtime that answers when it is
 * told to. What the scheduler does is noted in words:
 *
 *     start(baseline+names)   stop(baseline+names)   on(baseline)   off(baseline)   shed(baseline)
 */
#pragma once

#include "daemon/process/plan.h"
#include "daemon/process/tools.h"
#include "lib/base/dict.h"

struct process_rig {
    struct scheduler scheduler;
    struct planner planner;
    struct tools tools;
    conf *config;
    conf_decision decision;
    int64_t time;
    bool refuses; /* Starts fail at once. */
    bool mute;    /* Questions about the free memory go unanswered. */
    uint64_t room;

    nt_buf notes, taken;
    char reason[SESSION_REASON_SIZE]; /* That of the last event for the file. */
    int64_t told_at;
    unsigned logged; /* How many messages the log has had. */
    nt_dict on;      /* The sessions that the file has as on. */
};

/* Plans the sessions that `configuration` gives a process, and starts nothing. */
void process_rig_init(struct process_rig *rig, bool names_apart, const char *configuration);
void process_rig_deinit(struct process_rig *rig);

/* Plans again, as a reload does. */
void process_rig_configure(struct process_rig *rig, const char *configuration);

/* Wants what `nettrace attach` would, under the name "attach". */
void process_rig_attach(struct process_rig *rig, const char *profiles, int64_t duration);

/* Lets time pass, and ticks. */
void process_rig_tick(struct process_rig *rig, int64_t elapsed);

/* Has the runtime start or end the oldest stream that waits for that. False if there is none. */
bool process_rig_answer(struct process_rig *rig);

/* Ticks and answers until nothing is left to answer, and returns the notes since the last call. */
const char *process_rig_settle(struct process_rig *rig);

struct session *process_rig_session(struct process_rig *rig, const char *name);

/* The newest stream that carries the session. */
struct stream *process_rig_stream(struct process_rig *rig, const char *name);
