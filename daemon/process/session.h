/*
 * A purpose for which an app is traced, and the EventPipe sessions that serve it one after another:
 * a session that fails, sends too much or has grown too large is stopped, and started again when
 * its time has come. Load is shed that way, at its source, and never by not reading.
 */
#pragma once

#include "daemon/process/app.h"
#include "daemon/process/budget.h"
#include "ipc/session.h"
#include "lib/merge/source.h"

#define SESSION_NAME_SIZE 96

/* In order of rank. */
enum session_kind {
    SESSION_NAMES,
    SESSION_SNAPSHOT, /* runs once, for its rundown */
    SESSION_BASELINE,
    SESSION_EXCEPTIONS,
    SESSION_CYCLE,   /* on for `duration` in each `every` */
    SESSION_OVERLAY, /* ends after `duration` */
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
    SESSION_IS_WAITING, /* for its turn */
    SESSION_IS_SHED,
    SESSION_IS_FAILED,
    SESSION_CONDITIONS,
};

struct session_plan {
    enum session_kind kind;
    const char *name;
    conf_providers providers;
    bool exceptions; /* they are all that it has */
    bool resets;     /* a snapshot that takes no rundown: see refresh_reset() */
    uint64_t buffer_size;
    uint64_t rate; /* bytes a second; zero for no budget */
    int64_t duration;
    int64_t every;
};

struct session {
    struct app *app;
    nt_list link;
    struct session_plan plan; /* with its own name and providers */
    char name[SESSION_NAME_SIZE];
    enum session_state state;
    bool wanted;  /* scratch, while a configuration is applied */
    bool retired; /* it will not start again */
    bool failed;  /* the last EventPipe session did, and `reason` says how */
    int64_t start_at;
    int64_t stop_at;
    unsigned setbacks; /* in a row */
    uint64_t shed_count;

    /* Of the EventPipe session under way. */
    ipc_session *ipc;
    nt_source *source; /* NULL once its stream has failed */
    int64_t requested;
    int64_t empty_at;             /* when its socket was last known to be empty */
    int64_t delivered;            /* its stream has promised that nothing older is to come */
    nt_interval covered;          /* when the runtime surely had it on */
    bool cut_off;                 /* its bytes are dropped, and the story has said that it is off */
    bool filtered;                /* the runtime leaves out the events of exception handling */
    int64_t pause;                /* before the next start, once it has stopped */
    char reason[APP_REASON_SIZE]; /* why it is stopping */
    struct budget budget;
    int64_t shed_rate; /* what it sent, in bytes a second, if it was shed; else zero */
};

/* Copies `plan`, and starts at once unless it is a cycle. */
int session_new(struct app *app, const struct session_plan *plan);

/* Cuts it off if it still runs. */
void session_free(struct session *session);

/* Takes on the rest of `plan` if that needs no restart, and says whether it did. */
bool session_adopt(struct session *session, const struct session_plan *plan);

/* Frees its tables at once, drops what still comes, and starts again after a pause. */
void session_cut_off(struct session *session, const char *reason);

/* Stops it for good. */
void session_retire(struct session *session, const char *reason);

/* Returns false once there is nothing left to do but session_free(). */
bool session_tick(struct session *session, int64_t time);

/* The time up to which it has delivered its events. `swept` is from ipc_hub_swept(). */
int64_t session_watermark(struct session *session, int64_t swept);

enum session_condition session_condition(const struct session *session);
const char *session_condition_name(enum session_condition condition);

/* Whether its events are for the file, rather than for names. */
static inline bool session_records(const struct session *session) {
    return session->plan.kind >= SESSION_BASELINE;
}
