/*
 * Turns the answers of `explain`, asked again and again as the spool grows, into log records: one
 * when an incident is first found, and one when it is over. It remembers what it has sent. Times
 * are UTC. The only error is -ENOMEM.
 */
#pragma once

#include "lib/explain/incident.h"
#include "lib/otlp/metrics.h"

/* It remembers this many. Further ones are left out and counted. */
#define NT_OTLP_INCIDENTS_MAX 1024

/* Zeroed, it is ready. */
typedef struct nt_otlp_incidents {
    int64_t judged; /* The owner sets this to where it starts. It is then the last range's end. */
    NT_ARRAY(struct nt_otlp_sent_incident) sent;
} nt_otlp_incidents;

void nt_otlp_incidents_deinit(nt_otlp_incidents *incidents);

/* Whether some incident's end has yet to be sent. */
bool nt_otlp_incidents_are_open(const nt_otlp_incidents *incidents);

/* Returns the range to ask about, when the records have reached `until`. */
nt_interval nt_otlp_incidents_range(const nt_otlp_incidents *incidents, int64_t until);

/* Takes the answer for that range. Nothing more was recorded from its end until `now`. */
int nt_otlp_incidents_take(nt_otlp_incidents *incidents, const nt_explanation *explanation,
                           nt_interval range, int64_t now, nt_otlp_metrics *metrics);

/* Takes a growth that is longer than the ranges, unless their answers have it open. */
int nt_otlp_incidents_take_leak(nt_otlp_incidents *incidents, const nt_incident *incident,
                                const nt_stacks *stacks, nt_otlp_metrics *metrics);

/* These carry it over a restart. Damage fails the cursor. */
void nt_otlp_incidents_save(const nt_otlp_incidents *incidents, nt_buf *out);
int nt_otlp_incidents_load(nt_otlp_incidents *incidents, nt_cursor *cursor);
