/*
 * A session is one purpose for which a process is traced, under the name that `ps` and the files
 * use. It outlives the EventPipe streams that serve it: after a failure or after it was shed, it
 * waits and then starts again. scheduler.h moves sessions through their states.
 *
 *     waiting ──> starting ──> running ──> stopping ──> waiting, or freed if it is retired
 */
#pragma once

#include "conf/providers.h"
#include "daemon/process/rate.h"
#include "lib/base/list.h"
#include "lib/merge/recorder-event.h"

#define SESSION_NAME_SIZE 96
#define SESSION_REASON_SIZE 256

/* As a pause, or as the time of a start or a stop. */
#define SESSION_NEVER INT64_MAX

/* An event that two sessions would record belongs to the one whose kind comes first. */
enum session_kind {
    SESSION_BASELINE,    /* It is always on. */
    SESSION_CYCLE,       /* It is on for `duration` in each `every`. */
    SESSION_REQUEST,     /* An operator asked for it, for `duration`. */
    SESSION_TRIGGER,     /* A trigger asked for it, for `duration`. */
    SESSION_ALLOCATIONS, /* The daemon samples allocations for a moment, unasked. */
    SESSION_NAMES,       /* It hears of methods and modules as they are loaded and unloaded. */
    SESSION_RUNDOWN,     /* It has the runtime list its methods, which happens at a stop. */
    SESSION_RESET,       /* It makes the runtime forget the keywords of streams that have ended. */
    SESSION_STACKS,      /* It runs the runtime's sampler for a stack snapshot. */
    SESSION_HEAP,        /* It receives a heap snapshot, for a file of its own. */
    SESSION_HEAP_WALK,   /* Its start forces the collection that makes that snapshot. */
    SESSION_IDS,         /* It makes the runtime give out activity ids from then on. */
    SESSION_KINDS,
};

struct session_policy {
    bool records;    /* Its events go into the file, which also says when it is on. */
    bool configured; /* A reload that no longer asks for it retires it. */
    bool expires;    /* It retires once it has been on for its `duration`. */
    bool repeats;    /* It stops after its `duration`, and starts again `every` so often. */
    bool momentary;  /* It stops after its `duration`, if any, and is never tried again. */
    uint64_t rundown_keywords;
    uint64_t buffer_size;  /* Zero stands for the configured size. */
    unsigned room_share;   /* Its buffer takes at most one part in this many of the free memory. */
    unsigned room_parts;   /* Unless this is zero, it takes so many parts. */
    uint64_t room_reserve; /* This much of the free memory does not count. */
};

/* Sets of events that a session does without, where the runtime can filter. */
enum session_omission {
    OMIT_HANDLING = 1 << 0, /* Filters, finally blocks, and catches that fail no request. */
    OMIT_THREADS = 1 << 1,  /* What every new thread writes, and every worker that goes to sleep. */
    OMIT_VERBOSE = 1 << 2,  /* What level 5 adds to the default keywords and to those of names. */
    OMIT_REQUEST_DETAILS = 1 << 3, /* Where it cannot filter these, they are dropped on arrival. */
};

struct session_plan {
    enum session_kind kind;
    char name[SESSION_NAME_SIZE];
    char group[SESSION_NAME_SIZE]; /* One choice of providers may be split into several sessions. */
    conf_providers providers;
    bool shares; /* It uses one stream with the other sessions that share. */
    unsigned omissions;
    bool priced_requests; /* It has the requests of the default profile, which the budget covers. */
    uint64_t rate;        /* The limit in bytes a second, or zero for none. */
    bool has_exception_rate; /* That limit is the setting exception_rate, and not rate. */
    int64_t duration;
    int64_t every;
};

enum session_state {
    SESSION_WAITING,
    SESSION_STARTING,
    SESSION_RUNNING,
    SESSION_STOPPING,
};

/* What operators are told of a session that is not retired. */
enum session_condition {
    SESSION_IS_RUNNING,
    SESSION_IS_STARTING,
    SESSION_IS_WAITING, /* for its turn, or for another tool to leave */
    SESSION_IS_SHED,
    SESSION_IS_FAILED,
    SESSION_CONDITIONS,
};

/* Why a session that should be on is not. Its `reason` has the details. */
enum session_hindrance {
    SESSION_UNHINDERED,
    SESSION_FAILED,
    SESSION_OVER_RATE,
    SESSION_OVER_BUDGET,
    SESSION_OTHER_TOOL,
};

struct session {
    nt_list link;
    struct session_plan plan; /* It owns these providers. */
    enum session_state state;
    enum session_hindrance hindrance;
    char reason[SESSION_REASON_SIZE]; /* Why it last stopped. */
    bool retired;                     /* It will not start again. */
    bool wanted;                      /* The configuration that is being applied asks for it. */
    bool has_run;
    nt_recorder_event_kind last_emitted; /* The kind of its latest recorder event, or zero. */
    int64_t last_emitted_at;
    bool changed; /* Its providers or omissions differ from those in its SessionOn. */

    int64_t start_at;
    int64_t stop_at;
    int64_t requested; /* When it last left the waiting state. */
    int64_t pause;     /* How long it will wait once it has stopped. */
    unsigned setbacks; /* How many it has had in a row. */
    unsigned failures; /* How many of those were failures. */

    struct rate_limit limit;
    int64_t shed_rate; /* What it sent in bytes a second, if it is over its rate. */
    uint64_t shed_count;
};

extern const struct session_policy session_policies[SESSION_KINDS];

static inline const struct session_policy *session_policy(const struct session *session) {
    return &session_policies[session->plan.kind];
}

/* Returns the most that a buffer may take of `room` bytes of free memory. */
static inline uint64_t session_share_of(const struct session_policy *policy, uint64_t room) {
    return (room - NT_MIN(room, policy->room_reserve)) / policy->room_share *
           (policy->room_parts ?: 1);
}

static inline bool session_records(const struct session *session) {
    return session_policy(session)->records;
}

/* Whether it has the kernel's CPU samples, which never share a session with other providers. */
static inline bool session_is_cpu(const struct session *session) {
    return session->plan.providers.count && conf_provider_is_cpu(session->plan.providers.items);
}

/* Whether it has what CONF_REQUESTS_PROVIDER stands for, and then it has nothing else. */
static inline bool session_is_requests(const struct session *session) {
    return session->plan.omissions & OMIT_REQUEST_DETAILS;
}

static inline bool session_is_shed(const struct session *session) {
    return session->hindrance == SESSION_OVER_RATE || session->hindrance == SESSION_OVER_BUDGET;
}

/* Copies `plan`. NULL when out of memory. */
struct session *session_new(const struct session_plan *plan);

/* Also takes it off its list. */
void session_free(struct session *session);

/* Counts a setback, and returns the pause that it earns: `first`, doubled for each in a row. */
int64_t session_set_back(struct session *session, int64_t first, int64_t time);

/* Lets it start again as soon as it can. A new limit deserves a new try. */
static inline void session_end_pause(struct session *session) {
    session->start_at = session->pause = session->setbacks = session->failures = 0;
}

enum session_condition session_condition(const struct session *session);
const char *session_condition_name(enum session_condition condition);
