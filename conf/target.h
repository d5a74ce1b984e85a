/* [target NAME], and deciding from the whole configuration how one process is recorded. */
#pragma once

#include "conf/profile.h"

/* In a process's environment: "off", or the profiles that it asks for. */
#define CONF_PROFILE_VARIABLE "NETTRACED_PROFILE"

typedef struct conf_target {
    conf_section section;
    conf_list name; /* shell patterns; each list that is not empty must match */
    conf_list unit;
    conf_list user;
    conf_list container;
    conf_list container_name;
    conf_list image;
    conf_list pod;
    conf_list namespace;
    conf_list workload;
    conf_list command_line;
    bool record;
    char *service;
    conf_list profile;
    conf_providers providers;
    bool force;

    /* Once loaded, those that the target does not set are as in conf_target_defaults(). */
    uint64_t buffer_size;
    uint64_t rate;
    uint64_t exception_rate;
    uint64_t cpu_budget;
    uint64_t memory_budget;
    bool old_runtimes;
    conf_rundown rundown;
    bool stack_snapshots;
    bool allocation_bursts;
    bool cpu_samples;
    bool requests;
    nt_text_policy request_paths;
    nt_text_policy statements;
} conf_target;

/* What is known of a process. Any of it may be NULL, which no pattern matches. */
typedef struct conf_process {
    const char *name;
    const char *unit;
    const char *user; /* by name */
    const char *uid;  /* in decimal; `user` patterns match either */
    const char *container;
    const char *container_name;
    const char *image;
    const char *pod;
    const char *namespace;
    const char *workload;
    const char *command_line;
    const char *profile_variable; /* the value of CONF_PROFILE_VARIABLE */
} conf_process;

typedef enum conf_verdict {
    CONF_RECORD,
    CONF_SKIP_OPTED_OUT,      /* by the process's environment */
    CONF_SKIP_TARGET,         /* by a target's "record = no" */
    CONF_SKIP_NO_AUTO_ATTACH, /* only on request */
} conf_verdict;

/* A profile that is on for `duration` in each `every`. */
typedef struct conf_cycle {
    char *name;
    conf_providers providers;
    int64_t duration;
    int64_t every;
} conf_cycle;

/*
 * Owns all it points to, so it outlives a reload. It is filled in whatever the verdict, for the
 * sake of attaching on request.
 */
typedef struct conf_decision {
    conf_verdict verdict;
    char *reason;       /* the verdict, for people */
    char *warning;      /* what was ignored in the process's environment, or NULL; printable */
    char *target;       /* the one that matched, or NULL */
    char *service;      /* the target's `service`, else the process's name, else "unknown" */
    conf_list profiles; /* the names behind `providers` and `cycles` */
    conf_providers providers; /* always on; empty if every profile is duty-cycled */
    NT_ARRAY(conf_cycle) cycles;
    uint64_t buffer_size;
    uint64_t rate; /* bytes a second; 0 for no budget */
    uint64_t exception_rate;
    bool old_runtimes; /* whether a runtime before .NET 6 may be attached */
    conf_rundown rundown;
    bool stack_snapshots;   /* The daemon may take them unasked. */
    bool allocation_bursts; /* It may also sample allocations unasked. */
    bool cpu_samples; /* whether it gets those of the normal rate, where its providers have them */
    bool requests;    /* whether the profile "default" includes them */
    nt_request_privacy request_privacy;

    /*
     * What the runtime provider's `budgeted_keywords` may cost; 0 for no budget. Those are the
     * keywords that nothing but the built-in profile "default" asks for.
     */
    uint64_t cpu_budget;    /* millionths of its own CPU time, or half that of a core if more */
    uint64_t memory_budget; /* bytes of lasting growth */
    uint64_t budgeted_keywords;
} conf_decision;

extern const conf_kind conf_target_kind;

/* Returns the settings of a process that no target matches, from `buffer_size` on. */
conf_target conf_target_defaults(const conf *config);

/* Depends on its arguments alone. Fails only with -ENOMEM, and then leaves `out` zeroed. */
int conf_decide(const conf *config, const conf_process *process, conf_decision *out);

void conf_decision_deinit(conf_decision *decision);

/* Returns whether the default choice, a target or a trigger asks for CPU samples. */
bool conf_asks_for_cpu(const conf *config);
