/*
 * The events of the provider Nettraced, in which a file tells how it was recorded. Each belongs to
 * the process that it is about, or to the host (pid 0). docs/file-format.md describes them.
 */
#pragma once

#include "lib/nettrace/metadata.h"

/* These are the event ids. */
typedef enum nt_story_kind {
    NT_STORY_ATTACH = 1,    /* service, assembly, unit, container, user, runtime, providers, ... */
    NT_STORY_DETACH,        /* reason */
    NT_STORY_SESSION_START, /* session, providers, since */
    NT_STORY_SESSION_STOP,  /* session, reason */
    NT_STORY_SHED,          /* session, providers, since, rate, budget: off until it starts again */
    NT_STORY_EXIT,          /* reason (an NT_EXIT_ word), code, oom_kills */
    NT_STORY_GAP,           /* since, until, reason: nothing was recorded */
    NT_STORY_DISCARDED,     /* since, count, reason: the recorder's share of the file's loss */
    NT_STORY_LATE,          /* count, delay */
    NT_STORY_TRIGGER,       /* name, reason, action */
    NT_STORY_USAGE,         /* cpu, rss, throttled, throttled_periods */
    NT_STORY_TRUNCATED,     /* session, since, reason: its last events are missing, uncounted */
    NT_STORY_KINDS,
} nt_story_kind;

#define NT_EXIT_EXITED "exited"   /* code is the exit status */
#define NT_EXIT_KILLED "killed"   /* code is the signal */
#define NT_EXIT_UNKNOWN "unknown" /* the kernel did not tell */

/* Each kind uses some of these. NULL is written as an empty string. Times are UTC nanoseconds. */
typedef struct nt_story {
    nt_story_kind kind;
    const char *service, *assembly, *unit, *container, *user, *runtime;
    const char *session;
    const char *providers; /* in dotnet-trace's syntax */
    const char *reason, *name, *action;
    int64_t started; /* when the process did */
    int64_t since, until;
    int64_t count;
    int64_t rate, budget; /* bytes a second */
    int64_t code;
    int64_t oom_kills; /* in its cgroup, around its exit */
    int64_t delay;     /* the longest, in nanoseconds */
    int64_t cpu;       /* nanoseconds since it started */
    int64_t rss;       /* bytes */
    int64_t throttled; /* nanoseconds, its cgroup's total; -1 if unknown */
    int64_t throttled_periods;
} nt_story;

/* NULL when out of memory. */
nt_metadata *nt_story_metadata(nt_story_kind kind);

void nt_story_write(nt_buf *out, const nt_story *story);

/*
 * Fields are matched by name, so files from other releases read too. The strings, never NULL, lie
 * in `texts`, which is cleared first. Returns 0 if this is no story event that we know, else 1.
 */
int nt_story_read(const nt_metadata *metadata, nt_span payload, nt_buf *texts, nt_story *story);
