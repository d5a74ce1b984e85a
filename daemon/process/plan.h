/* Turns a choice of providers into sessions: which go apart, and which share a stream. */
#pragma once

#include "conf/target.h"
#include "daemon/process/scheduler.h"

/* The session that has the CPU samples of the configuration. */
#define PLAN_CPU_SESSION "cpu"

/* The one that has its requests, calls and database commands. */
#define PLAN_REQUESTS_SESSION NT_REQUESTS_SESSION

/* What the plans of one process depend on. */
struct planner {
    struct scheduler *scheduler;
    const conf_decision *decision;
    uint64_t apart;      /* The default keywords that the budget has given sessions of their own. */
    bool names_apart;    /* Names no longer raise the level of the default keywords. */
    bool requests_apart; /* Requests have a stream of their own, without stacks. */
    bool no_requests;    /* Its runtime is too old for them. */
    bool no_cpu;         /* The process cannot be sampled. */
    bool cpu_left_out;   /* Some plan has gone without CPU samples for that reason. */
};

/* Whether that choice of providers gives the process a session of requests. */
bool plan_has_requests(const struct planner *planner, const conf_providers *choice);

/* These two return 0 or -ENOMEM. */

/* Wants the sessions of the decision, and retires those of an earlier one. */
int plan_configured(struct planner *planner, int64_t time);

/* Wants sessions of `kind` on top of those, for `duration`. They replace the earlier `group`. */
int plan_added(struct planner *planner, enum session_kind kind, const char *group,
               const conf_providers *providers, int64_t duration, int64_t time);

/*
 * The session that records nothing but this keyword of the default profile, which is split off the
 * baseline if need be. NULL if there is none.
 */
struct session *plan_set_apart(struct planner *planner, uint64_t keyword, int64_t time);

/* Moves names to a stream of their own, since the events that their level adds have cost enough. */
void plan_set_names_apart(struct planner *planner, int64_t time);

/* Does the same for requests, and returns their session, or NULL if there is none. */
struct session *plan_set_requests_apart(struct planner *planner, int64_t time);
