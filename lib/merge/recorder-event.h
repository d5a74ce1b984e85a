/*
 * The events of the provider Nettraced, in which a file says how it was recorded. Each belongs to
 * the process that it is about, or to the host (pid 0). docs/file-format.md describes them.
 */
#pragma once

#include "lib/crash/crash.h"
#include "lib/merge/process-labels.h"
#include "lib/nettrace/metadata.h"

/* In a list of providers, this stands for all those of requests and calls. */
#define NT_NAME_REQUESTS "Nettraced.Requests"

/* The default records those providers in this session, which does not stand for activities. */
#define NT_REQUESTS_SESSION "requests"

/* These are the event ids. The table in recorder-event.c lists the fields of each. */
typedef enum nt_recorder_event_kind {
    NT_RECORDER_ATTACH = 1,
    NT_RECORDER_DETACH,
    NT_RECORDER_SESSION_START,
    NT_RECORDER_SESSION_STOP,
    NT_RECORDER_SHED, /* The session is off until it starts again. */
    NT_RECORDER_EXIT,
    NT_RECORDER_GAP,       /* Nothing was recorded between two times. */
    NT_RECORDER_DISCARDED, /* This much of the file's loss is the recorder's doing. */
    NT_RECORDER_LATE,
    NT_RECORDER_TRIGGER,
    NT_RECORDER_USAGE,
    NT_RECORDER_TRUNCATED,      /* A session's last events are missing, and are not counted. */
    NT_RECORDER_UNSUPPORTED,    /* The process cannot send some kinds of events. */
    NT_RECORDER_STILL_OPEN,     /* A wait, a pause or an activity began before this file. */
    NT_RECORDER_RELABEL,        /* Its labels have changed. The recording goes on as it was. */
    NT_RECORDER_RESOURCES,      /* These figures go with each Usage that follows. */
    NT_RECORDER_STACK_SNAPSHOT, /* `count` ThreadStack events follow, with the same time. */
    NT_RECORDER_THREAD_STACK,
    NT_RECORDER_SAMPLES_LOST,     /* So many CPU samples are missing, and no other event. */
    NT_RECORDER_HEAP_SNAPSHOT,    /* One says that it has begun, and one how it has ended. */
    NT_RECORDER_ALLOCATION_BURST, /* It says why that session has just begun. */
    NT_RECORDER_CRASH,            /* The process's Exit follows, with the same time. */
    NT_RECORDER_FROZEN,           /* It has stood still from `since` to this event at least. */
    NT_RECORDER_KINDS,
} nt_recorder_event_kind;

/* The reasons of an exit. */
#define NT_EXIT_EXITED "exited"   /* `code` is the exit status. */
#define NT_EXIT_KILLED "killed"   /* `code` is the signal. */
#define NT_EXIT_UNKNOWN "unknown" /* The kernel did not tell. */

/* This says whether the kernel killed a process for lack of memory. Later values are surer. */
typedef enum nt_oom_kill {
    NT_OOM_UNKNOWN,
    NT_OOM_NO,
    NT_OOM_POSSIBLE, /* It killed some process around then, and nothing says which. */
    NT_OOM_LIKELY,   /* It killed one in that process's cgroup. */
    NT_OOM_CONFIRMED,
    NT_OOM_KILLS,
} nt_oom_kill;

/* These say what ran out of memory, where the kernel told. */
#define NT_OOM_OF_CGROUP "cgroup"
#define NT_OOM_OF_HOST "host"

/* These say whether all streams of a process that has exited came to their end mark. */
#define NT_LAST_EVENTS_RECEIVED "received"
#define NT_LAST_EVENTS_MISSING "missing"

/* The features that a process may lack. */
#define NT_FEATURE_EVENT_SOURCE "EventSource"
#define NT_FEATURE_STACKS "stacks"
#define NT_FEATURE_CONTENTION "contention"
#define NT_FEATURE_CGROUP "cgroup"         /* Its limits, throttling and pressure are unknown. */
#define NT_FEATURE_CPU "cpu"               /* It has no CPU samples. */
#define NT_FEATURE_KERNEL_CPU "kernel_cpu" /* It has none of its time in the kernel. */
#define NT_FEATURE_ALL_CPUS "all_cpus"     /* It has none on some of the CPUs. */

/* Why a stack snapshot or a heap snapshot was taken. */
#define NT_CAUSE_REQUEST "request"
#define NT_CAUSE_STARVATION "starvation"
#define NT_CAUSE_OPEN_WAIT "open_wait"
#define NT_CAUSE_CONVOY "convoy"
#define NT_CAUSE_DISK_WAIT "disk_wait"
#define NT_CAUSE_SLOW_REQUESTS "slow_requests"
#define NT_CAUSE_TRIGGER "trigger"

/* The states of a heap snapshot. One whose file has only NT_HEAP_BEGUN was cut short. */
#define NT_HEAP_BEGUN "begun"
#define NT_HEAP_COMPLETE "complete"     /* `count` is the number of objects. */
#define NT_HEAP_INCOMPLETE "incomplete" /* `details` says why, as for the next. */
#define NT_HEAP_REFUSED "refused"

/* Why allocations were sampled unasked. */
#define NT_CAUSE_GROWTH "growth"
#define NT_CAUSE_GC_COST "gc_cost"
#define NT_CAUSE_LARGE_OBJECTS "large_objects"

/* These say what has frozen a process. */
#define NT_FROZEN_BY_SIGNAL "signal" /* A debugger counts as a signal. */
#define NT_FROZEN_BY_CGROUP "cgroup"

/* These say what a thread was doing, as the kernel tells it. */
#define NT_THREAD_RUNNING "running" /* It may also be waiting for a CPU. */
#define NT_THREAD_BLOCKED "blocked"
#define NT_THREAD_IN_IO "io"
#define NT_THREAD_STOPPED "stopped" /* A signal, a debugger or its cgroup has frozen it. */

/* Each figure is -1 if it is unknown. Times are totals, in nanoseconds. */
typedef struct nt_resources {
    int64_t threads, descriptors;
    int64_t minor_faults, major_faults;
    int64_t cpu_wait, io_wait; /* These add up all threads. */
    int64_t cpu_limit;         /* It is in thousandths of a core, and zero if there is none. */
    int64_t memory_limit;      /* It is in bytes, and zero if there is none. */
    int64_t cpu_pressure, memory_pressure, io_pressure; /* Some thread of its cgroup was held up. */
} nt_resources;

#define NT_RESOURCES_UNKNOWN ((nt_resources){-1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1})

/* Each kind uses some of these. NULL is written as an empty string. Times are UTC nanoseconds. */
typedef struct nt_recorder_event {
    nt_recorder_event_kind kind;
    const char *labels[NT_PROCESS_LABELS];
    const char *session;
    const char *providers; /* They are in dotnet-trace's syntax. */
    const char *reason, *name, *action;
    const char *last_events; /* This is an NT_LAST_EVENTS_ word, or empty. */
    const char *feature;     /* This is an NT_FEATURE_ word. */
    const char *what;        /* This is what is open, such as "lock_wait", or an NT_CAUSE_ word. */
    const char *provider, *details;
    const char *state;     /* This is an NT_THREAD_ word, or the state of a heap snapshot. */
    const char *oom_kill;  /* This is a word from nt_oom_kill_word(). */
    const char *oom_scope; /* This is an NT_OOM_OF_ word, or empty. */
    const char *cgroup;    /* This names a group above the process's own, or is empty. */
    const char *system_call, *wait_channel;
    int64_t started; /* The process started at this time. */
    int64_t since, until;
    int64_t count;
    int64_t rate, budget; /* Both are in bytes a second. */
    int64_t code;
    int64_t oom_kills; /* Its cgroup had this many around its exit. */
    int64_t delay;     /* This is the longest, in nanoseconds. */
    int64_t cpu;       /* It has used this many nanoseconds since it started. */
    int64_t rss;       /* This and the next two are in bytes. */
    int64_t peak_rss;  /* This is the most since it started, or zero if that is unknown. */
    int64_t file_rss;  /* So much of `rss` is mapped files. It is zero if that is unknown. */
    int64_t throttled; /* This is its cgroup's total in nanoseconds, or -1. */
    int64_t throttled_periods;
    int64_t cgroup_cpu_limit; /* `cgroup` throttled it at so many thousandths of a core. */
    int64_t lock, owner;      /* The owner is the holder's thread, as the process knows it. */
    int64_t age;              /* A reading was taken this long before its event's time. */
    nt_resources resources;
    nt_crash crash;
} nt_recorder_event;

const char *nt_oom_kill_word(nt_oom_kill kill);

/* Takes an Exit, also one of the first release, which only counted its cgroup's kills. */
nt_oom_kill nt_oom_kill_of(const nt_recorder_event *exit);

/* Returns NULL when out of memory. */
nt_metadata *nt_recorder_event_metadata(nt_recorder_event_kind kind);

void nt_recorder_event_write(nt_buf *out, const nt_recorder_event *event);

/*
 * Fields are matched by name, so files from other releases read too. The strings, never NULL, lie
 * in `texts`, which is cleared first. Returns 0 if this is no recorder event that we know, else 1.
 */
int nt_recorder_event_read(const nt_metadata *metadata, nt_span payload, nt_buf *texts,
                           nt_recorder_event *event);
