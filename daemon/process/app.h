/*
 * One .NET process. It is probed, the configuration decides about it, and it is attached for as
 * long as it has a session that records. An app that is not attached only waits to be asked for.
 */
#pragma once

#include "conf/target.h"
#include "daemon/process/apps.h"
#include "ipc/client.h"

#define APP_REASON_SIZE 256
#define APP_EXCEPTIONS_SUFFIX " exceptions"

/* When to take a rundown for method names: see refresh.c. */
struct refresh {
    bool needed;       /* whatever the stacks have shown */
    bool warned;       /* that its table is full */
    unsigned count;    /* so far */
    int64_t began;     /* the last */
    int64_t allowed;   /* the next */
    bool images_known; /* asked for since the last module was loaded */
    int64_t images_allowed;
    bool reset_owed; /* see refresh_reset() */
};

/* What an app sent in the last few seconds. */
struct meter {
    int64_t since;
    uint64_t events, bytes;         /* its totals then */
    uint64_t event_rate, byte_rate; /* a second */
};

struct app {
    struct apps *apps;
    nt_list link;
    uint64_t number; /* the connector's */
    uint64_t pid;    /* the host's, or a substitute */
    struct facts facts;
    int64_t started; /* on our timeline */
    ipc_client *client;

    bool probed;
    int64_t probe_at; /* when to try again; zero while a probe is under way */
    unsigned probe_failures;
    unsigned major;                           /* of its runtime */
    char *name, *runtime, *os, *architecture; /* once probed */
    uint8_t cookie[IPC_COOKIE_SIZE];          /* once probed; zeros on .NET Core 3.1 */
    conf_decision decision;                   /* once probed */
    char reason[APP_REASON_SIZE];             /* why it is not attached, or is being detached */

    nt_process *process; /* while attached */
    nt_list sessions;    /* by rank: an event that two would record is the first one's */
    bool announced;
    bool was_attached;
    bool crowded_out; /* by [limits] processes, until there is room */
    bool held_off;    /* an operator has detached it, whatever the configuration says */
    struct refresh refresh;
    int64_t usage_at;
    bool threads_wanted, threads_asked;
    uint64_t events, lost, bytes; /* from the sessions that record, since it was found */
    struct meter meter;

    bool resume_owed;
    bool gone;
    struct ending ending;
};

int app_new(struct apps *apps, uint64_t number, nt_span facts);
void app_free(struct app *app);

/* Its service's name, or what is known so far. */
const char *app_name(const struct app *app);

/*
 * A process whose pid we cannot see is found twice if it comes to the port and has a socket too.
 * Returns the other app that is this process, if that one is attached.
 */
const struct app *app_twin(const struct app *app);

/* Logs "NAME (pid N): message". */
void app_log(const struct app *app, int priority, const char *format, ...) NT_PRINTF(3, 4);

/* Whether some session records it, or will again by itself. */
bool app_is_attached(const struct app *app);

/* Brings the sessions that the configuration asks for in line with it. */
void app_decide(struct app *app);

/*
 * Adds a session on top of the configured ones, until `duration` has passed, attaching first if
 * need be. It replaces an earlier one of the same name. Exceptions go to a second session, whose
 * name has APP_EXCEPTIONS_SUFFIX added.
 */
int app_overlay(struct app *app, const char *name, const conf_providers *providers,
                int64_t duration, nt_error *error);

/* Stops every session. It stays detached until the next app_decide() or app_overlay(). */
void app_detach(struct app *app, const char *reason);

/* Returns false once there is nothing left to do but app_free(). */
bool app_tick(struct app *app, int64_t time);

void app_on_waiting(struct app *app);
void app_on_threads(struct app *app, nt_span ids);
void app_on_usage(struct app *app, const struct usage *usage);
void app_on_gone(struct app *app, const struct ending *ending);

/* For its sessions: one has started, or has met a thread whose id on the host is unknown. */
void app_on_session_started(struct app *app);
void app_want_threads(struct app *app);
