/*
 * One process as `explain` sees it: its timeline, and the facts that are no rates. observe.h fills
 * it in, and judge.h judges it. Times are UTC. The only error is -ENOMEM.
 */
#pragma once

#include "lib/analysis/growth.h"
#include "lib/analysis/stack-snapshot.h"
#include "lib/explain/incident.h"
#include "lib/explain/readings.h"
#include "lib/explain/timeline.h"
#include "lib/report/open-waits.h"

/* A process keeps this many freezes, and as many deadlocks: the first ones, and the last. */
#define NT_FACTS_MAX 256

/* A request that makes one call this often is tallied under NT_BY_REPEAT. */
#define NT_REPEATS_MIN 10

typedef struct nt_observed nt_observed;

/* All processes, and what they share. Zero it, and set `shared.clock`. */
typedef struct nt_host {
    nt_report_shared shared;
    nt_interval range;            /* This is what was asked about. */
    const nt_explanation *narrow; /* See nt_explain_widen(). It may be NULL. */
    bool by_digests;              /* What is open when a trace begins counts in an earlier one. */
    bool keeps_readings;          /* A digest is being made, so each process fills `readings`. */
    size_t slots_in_all;          /* The timelines share about so many. Zero means the default. */
    NT_ARRAY(nt_observed *) processes;
    nt_dict names;
    nt_map activities; /* This has what each named stack is in the middle of, by its id. */
} nt_host;

/* Its texts and its stack belong to the host, and may be NULL. */
typedef struct nt_fact {
    nt_interval span;
    const char *text, *culprit;
    const nt_named_stack *stack;
} nt_fact;

typedef NT_ARRAY(nt_fact) nt_facts;

/* From `since` on, a process's own cgroup had this limit. Zero stands for none. */
typedef struct nt_cpu_limit {
    int64_t since;
    int64_t millicores;
} nt_cpu_limit;

/* From `since` on, this cgroup above its own throttled a process. An empty name is its own. */
typedef struct nt_throttler {
    int64_t since;
    const char *cgroup;
    int64_t millicores;
} nt_throttler;

/* A process had these labels at one time. Each belongs to the host, or is NULL if it is unknown. */
typedef struct nt_label_set {
    const char *values[NT_PROCESS_LABELS];
} nt_label_set;

typedef enum nt_end {
    NT_END_NONE, /* It is still running, or nobody knows how it ended. */
    NT_END_CLEAN,
    NT_END_FAILED, /* It exited with another status than 0. */
    NT_END_KILLED,
    NT_END_OUT_OF_MEMORY,
    NT_END_CRASHED,
} nt_end;

struct nt_observed {
    nt_host *host;
    nt_reported *reported; /* It has the process, its span, its coverage and its losses. */
    const nt_observed *earlier, *later; /* These are its service's, in the order of their spans. */
    nt_timeline timeline;
    nt_growth_log growth; /* Its times are UTC too. */
    bool growth_is_finished;
    nt_readings readings;
    NT_ARRAY(nt_label_set) former_labels; /* Only a digest needs these. */
    struct nt_joined *joined; /* It is NULL unless digests have given the process. See join.h. */
    nt_facts freezes;         /* The culprit is an NT_FROZEN_BY_ word. */
    nt_facts deadlocks;       /* The text says who waits for whom. */
    NT_ARRAY(nt_throttler) throttlers;
    struct {
        nt_end how;
        nt_crash_kind crash;
        nt_fact fact;
        const char *signal; /* After a crash, this says which one killed it, or is NULL. */
        nt_oom_kill oom_kill;
        const char *oom_limit; /* See nt_history_put_memory_limit(). It may be NULL. */
    } end;
    struct {
        uint64_t peak, limit;
    } memory;
    NT_ARRAY(nt_cpu_limit) cpu_limits;
    uint64_t lost; /* This counts only the events of the range. */
    bool may_have_lost;

    nt_map first_seen; /* This has a time for the name of each route and call. */
    nt_map messages;   /* This has the first for each type and stack of an exception. */
    size_t routes;
    bool has_served;
    int64_t sampled_until;
    nt_open_waits open_waits;
    nt_stack_snapshot snapshot; /* This is the one that is arriving, if it expects any threads. */
};

void nt_host_deinit(nt_host *host);

/* Adds a process, which it then owns. Returns NULL when out of memory. */
nt_observed *nt_host_add(nt_host *host, nt_process *process, int64_t utc);

/* Returns how many slots each timeline may have now. */
size_t nt_host_slots(const nt_host *host);

/*
 * Returns a copy that lasts as long as the host and is the same for equal texts, or NULL when out
 * of memory. Past a limit it returns a placeholder.
 */
const char *nt_host_keep(nt_host *host, const char *text);

/* Keeps what the host's scratch buffer holds, and clears that. Returns NULL when out of memory. */
const char *nt_observed_keep_scratch(nt_observed *observed);

/* Keeps the message of a tally of NT_BY_EXCEPTION, if it is the first for that type and stack. */
int nt_observed_keep_message(nt_observed *observed, const nt_tally *thrown, nt_span message);

/* A fact that overlaps the last one and has its culprit only makes that longer. */
int nt_facts_add(nt_facts *facts, nt_fact fact);

/* Returns a blank and a sentence if its peak of memory is above its limit, or else "". */
const char *nt_observed_excess(const nt_observed *observed);

/* No event says who listens on a port. So this goes by the host's name, or else by the path. */
bool nt_observed_answers(const nt_observed *observed, const char *call);

/* Returns a message of the exceptions in a tally of NT_BY_EXCEPTION, or NULL. */
const char *nt_observed_message(const nt_observed *observed, const nt_tally *thrown);

/* Whether the recording ends about then, while the process goes on. */
static inline bool nt_observed_ends_by(const nt_observed *observed, int64_t time) {
    return !observed->reported->exited && time >= observed->reported->span.until - 2 * NT_SECOND;
}

static inline const nt_process *nt_observed_process(const nt_observed *observed) {
    return observed->reported->process;
}

/* It is empty if unknown. */
static inline const char *nt_observed_version(const nt_observed *observed) {
    return nt_process_labels_get(&nt_observed_process(observed)->labels, NT_PROCESS_VERSION);
}
