/*
 * The events with which ASP.NET Core, System.Net and database drivers tell of requests and calls:
 * which they are, and what their payloads say. requests.h pairs them.
 *
 * Hosting's events have no status. Its EventCounters have a total of 5xx, but the default does not
 * ask for them: they reach every EventListener in the application, and a tool that asks for a
 * longer interval then gets none.
 */
#pragma once

#include "lib/analysis/derived.h"

#define NT_NAME_HOSTING "Microsoft.AspNetCore.Hosting"

typedef enum nt_origin_id {
    NT_ORIGIN_HOSTING,
    NT_ORIGIN_HTTP,
    NT_ORIGIN_DNS,
    NT_ORIGIN_SOCKETS,
    NT_ORIGIN_NPGSQL,
    NT_ORIGIN_SQL_CLIENT,
    NT_ORIGIN_DIAGNOSTICS, /* Its calls are the commands of EF Core. */
    NT_ORIGINS,
} nt_origin_id;

/* What a Stop event has in common with its Start. */
typedef enum nt_pairing {
    NT_PAIRED_BY_ID,
    NT_PAIRED_BY_PARENT, /* The Stop comes from outside the activity, with its parent's id. */
    NT_PAIRED_BY_OBJECT, /* Both have the number of the command's object. */
} nt_pairing;

/* This is a provider that requests or calls come from. */
typedef struct nt_origin {
    const char *provider;
    nt_derived_kind kind;
    nt_call_kind call_kind;
    nt_pairing pairing;
    bool is_general; /* It carries whatever a session asks of it, and mostly other things. */
} nt_origin;

extern const nt_origin nt_origins[NT_ORIGINS];

typedef enum nt_request_step {
    NT_STEP_START,
    NT_STEP_FAILURE, /* The thread's next Stop is that of one that failed. */
    NT_STEP_STOP,
    NT_STEP_LEFT_QUEUE,
    NT_STEP_RESPONSE, /* It gives the status of the request that it is written in. */
} nt_request_step;

/* What one event says. Each step fills some of it. */
typedef struct nt_step_facts {
    nt_buf name;      /* This is a route or a dependency. */
    nt_buf operation; /* Both are normalized and cut to size. */
    nt_buf scratch;
    uint64_t object;
    int64_t waited;
    uint16_t status;
    bool failed;
    bool irrelevant; /* It is about something else after all. */
} nt_step_facts;

#define NT_RECENT_STARTS 32

/*
 * A service sends the same few Start events over and over, and normalizing their texts is most of
 * the cost of a request. So the results for recent payloads are kept. Zeroed, it is ready.
 */
typedef struct nt_step_reader {
    nt_step_facts facts; /* These are of the last event that was read. */
    struct nt_recent_start {
        uint64_t hash;
        size_t name_size;
        nt_buf texts; /* The operation follows the name. */
    } * recent;       /* It is NULL, or has NT_RECENT_STARTS places. */
} nt_step_reader;

typedef struct nt_request_event {
    nt_origin_id origin;
    const char *name;
    nt_request_step step;
    void (*read)(const nt_record *record, nt_step_facts *facts);
} nt_request_event;

/* Each returns NULL if there is none. */
const nt_origin *nt_origin_find(nt_span provider);
const nt_request_event *nt_request_event_find(const nt_metadata *metadata);

/* What a payload lacks is left empty, since the request was still made. Fails with -ENOMEM. */
int nt_step_reader_read(nt_step_reader *reader, const nt_request_event *event,
                        const nt_record *record);

void nt_step_reader_deinit(nt_step_reader *reader);
