/*
 * The part of a tracker that follows requests and calls.
 *
 * A Stop goes with the Start that has its activity id, and a call belongs to the nearest open
 * request among its id's ancestors. A Stop without an id of its own has only a group to choose
 * from: the calls of its provider under the same parent, or all that have no parent or no id. It is
 * certain only if that group has one member. Otherwise it ends one of them, which keeps the counts
 * exact, and all become doubtful.
 *
 * EF Core's command counts only where its driver does not tell of it too.
 *
 * A Stop whose Start was not seen is ignored, since nothing says what it was.
 */
#pragma once

#include "lib/analysis/sessions.h"
#include "lib/analysis/underway.h"

/* It must not move. */
typedef struct nt_requests {
    size_t memory_limit; /* Past this, those that have been open longest are given up. */
    nt_underway_shared shared;
    nt_list open;         /* The oldest comes first. */
    nt_map by_key;        /* This has those with an id or an object. */
    nt_map groups;        /* This has the newest of each group, whose members form a ring. */
    nt_map failing;       /* This has the origin that each thread has told of a failure for. */
    int64_t unsure_until; /* Until then, a Stop without an id may be that of one given up. */
    bool has_ef_core;     /* Its commands have been seen. */
    nt_step_reader reader;
} nt_requests;

/* Borrows both. The caller goes on to set `memory_limit`. */
void nt_requests_init(nt_requests *requests, const nt_collections *collections,
                      const nt_pool *pool);
void nt_requests_deinit(nt_requests *requests);

int nt_requests_take(nt_requests *requests, const nt_request_event *event, const nt_record *record,
                     nt_observer observer);

/* Returns the open request in which the record was written, or NULL. */
nt_underway *nt_requests_find(const nt_requests *requests, const nt_record *record);

/* Counts an exception for its request or call, and gives it its route. */
void nt_requests_note_exception(nt_requests *requests, nt_derived *exception);

/* Takes an ExceptionCatch/Start event, which may show that its request has failed. */
void nt_requests_note_catch(nt_requests *requests, const nt_record *record);

/* Takes over `open`, which the StillOpen event in `record` tells of. */
int nt_requests_adopt(nt_requests *requests, nt_open open, const nt_record *record,
                      const nt_recorder_event *event, nt_observer observer);

/*
 * Fills in the StillOpen event of a request or a call. Returns false if it should have none,
 * because it may have ended and would seem certain in the next file.
 */
bool nt_requests_restate(const nt_underway *underway, nt_recorder_event *event,
                         nt_event_labels *labels);

/* Some thread lost events, and the Stop of anything that is open may be among them. */
int nt_requests_interrupt(nt_requests *requests, int64_t time, nt_observer observer);

/* Passes over those whose provider is still in `sessions`, unless that is NULL. */
int nt_requests_sweep(nt_requests *requests, const nt_sweep *sweep, const nt_sessions *sessions);
