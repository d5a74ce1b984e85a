/*
 * What the CPU samples of all processes share in the main process: whether the kernel gives any,
 * and the rounds in which the inspector empties the rings.
 *
 *     connector: timers, filter ──> rings ──> inspector ──> cpu_sampler ──> cpu_feed ──> merger
 *
 * Only addresses arrive here. The inspector is not trusted, and may hang.
 */
#pragma once

#include "daemon/inspector/protocol.h"
#include "daemon/names/namer.h"
#include "daemon/process/unsupported.h"

/* How a sampled process is reached. */
struct cpu_client {
    void (*on_sample)(struct cpu_client *client, const struct sample_head *head, nt_span frames);
};

struct cpu_sampler {
    struct cpu_status status;
    uint64_t samples, lost; /* Of all processes, for status and metrics. */
    int64_t drained;        /* Every sample up to this time has come. */
    nt_metadata *metadata;

    struct namer *namer;
    nt_map clients;      /* by pid */
    uint64_t generation; /* The next two members are about this inspector. */
    int64_t drain_asked; /* It is zero unless an answer is awaited. */
    int64_t drain_due;
    bool announced; /* The log has said that there are no samples. */
    char reason[160];
};

/* Needs cpu_sampler_deinit() even after -ENOMEM. */
int cpu_sampler_init(struct cpu_sampler *sampler, struct namer *namer);
void cpu_sampler_deinit(struct cpu_sampler *sampler);

/* Takes the connector's MESSAGE_CPU_STATUS. */
void cpu_sampler_take_status(struct cpu_sampler *sampler, const struct message *message);

/* A client takes the place of an earlier one with that pid, whose process must have ended. */
int cpu_sampler_join(struct cpu_sampler *sampler, uint64_t pid, struct cpu_client *client);
void cpu_sampler_leave(struct cpu_sampler *sampler, uint64_t pid, const struct cpu_client *client);

/* Has the rings emptied now, or as soon as the round that is under way has ended. */
void cpu_sampler_hurry(struct cpu_sampler *sampler, int64_t time);

/*
 * Begins a round if one is due. Returns the time up to which the merge may go, which is never much
 * further back than a quiet stream would hold it.
 */
int64_t cpu_sampler_tick(struct cpu_sampler *sampler, int64_t hold_back, int64_t time);

/* Says once in the log why there are no samples, if so. Call it when a process goes without. */
void cpu_sampler_log_cause(struct cpu_sampler *sampler);

/* One word for scripts that says why there are no samples, or NULL if there are. */
const char *cpu_sampler_cause(const struct cpu_sampler *sampler);

/*
 * What a process's samples lack, and why: NT_FEATURE_CPU if there are none. The feature is NULL if
 * they lack nothing. Without `facts`, this is for any process. The texts last until the next
 * status.
 */
struct unsupported cpu_sampler_lack(const struct cpu_sampler *sampler, const struct facts *facts);

static inline bool cpu_lack_is_total(struct unsupported lack) {
    return lack.feature && strcmp(lack.feature, NT_FEATURE_CPU) == 0;
}
