/*
 * A cause looks at an episode, and says whether and how it was at work there. Adding one takes a
 * file in causes/ and a row in NT_CAUSES. chain.h then tells which were only effects of others.
 */
#pragma once

#include "lib/base/units.h"
#include "lib/explain/incident.h"
#include "lib/explain/signs.h"

/* Of two that could each explain the other, the one that comes first here does. */
#define NT_CAUSES(ROW)                                                                             \
    ROW(crash_loop)                                                                                \
    ROW(oom_kill)                                                                                  \
    ROW(crash)                                                                                     \
    ROW(frozen)                                                                                    \
    ROW(deadlock)                                                                                  \
    ROW(throttling)                                                                                \
    ROW(managed_leak)                                                                              \
    ROW(native_leak)                                                                               \
    ROW(failing_dependency)                                                                        \
    ROW(n_plus_one)                                                                                \
    ROW(exception_storm)                                                                           \
    ROW(large_objects)                                                                             \
    ROW(gc_pause)                                                                                  \
    ROW(lock_convoy)                                                                               \
    ROW(blocking_io)                                                                               \
    ROW(allocation_churn)                                                                          \
    ROW(cpu_burn)                                                                                  \
    ROW(sync_over_async)                                                                           \
    ROW(slow_sql)                                                                                  \
    ROW(slow_dependency)                                                                           \
    ROW(cpu_wait)                                                                                  \
    ROW(blocked_pool)                                                                              \
    ROW(hung_requests)                                                                             \
    ROW(memory_growth)                                                                             \
    ROW(killed)                                                                                    \
    ROW(unexplained)

#define NT_KIND_ENUMERATOR(name) nt_kind_##name,
typedef enum nt_kind {
    NT_CAUSES(NT_KIND_ENUMERATOR) NT_KINDS
} nt_kind;

#define NT_KIND(name) (1U << nt_kind_##name)

/* Whatever holds a process's threads up has these effects. */
#define NT_KINDS_OF_DELAY (NT_KIND(blocked_pool) | NT_KIND(hung_requests) | NT_KIND(unexplained))

/* A call seems slow when its answer has to wait for a thread. */
#define NT_KINDS_OF_SLOW_CALLS (NT_KIND(slow_sql) | NT_KIND(slow_dependency))

#define NT_KINDS_OF_GARBAGE (NT_KIND(gc_pause) | NT_KIND(allocation_churn) | NT_KIND(large_objects))
#define NT_KINDS_OF_GROWTH (NT_KIND(managed_leak) | NT_KIND(native_leak) | NT_KIND(memory_growth))
#define NT_KINDS_OF_CPU (NT_KIND(cpu_burn) | NT_KIND(cpu_wait))

/* Blocked threads show in these. */
#define NT_SIGNS_OF_BLOCKING                                                                       \
    (NT_SIGN(NT_SIGN_STARVATION) | NT_SIGN(NT_SIGN_SLOW_ROUTE) | NT_SIGN(NT_SIGN_SLOW_NEW_ROUTE) | \
     NT_SIGN(NT_SIGN_HUNG))

/* A stack snapshot is taken at the first hint of trouble, or a moment after the last. */
#define NT_LOOK_MARGIN (2 * NT_SECOND)

typedef struct nt_scene {
    const nt_observed *observed;
    nt_interval span;
    nt_sign sign; /* It is NT_SIGNS for what a cause has found by itself. */
    size_t index; /* That is what it then gave to `find`. */
    nt_sum during;
    nt_sum normal;  /* It is empty if there is none. */
    bool inherited; /* The normal is that of the process which this one replaced. */
    bool absolute;  /* See nt_sign_episode, as for `overtaken`. */
    nt_sum earlier; /* An absolute scene has no normal, and has the time before it here. */
    bool overtaken;

    /* These say what its users felt, in seconds of extra waiting for each second. */
    double slowness;     /* This is on routes that have a normal. */
    double new_slowness; /* This is on all routes. */
} nt_scene;

/* An incident that may yet turn out to be the effect of another. */
typedef struct nt_case {
    nt_incident incident; /* Its summary's `failed` stands for all of its texts. */
    nt_kind kind;
    const nt_observed *observed;
    unsigned explains; /* It has NT_KIND() of each that this one accounts for. */
    unsigned resists;  /* These do not account for it, whatever they say. */
    double harm;       /* What users felt, from 0 to 1. */
    bool absolute;
    int64_t lasted_until; /* If it is not zero, it went on until then beside something worse. */
    bool is_asked_about;  /* It, or one of its effects, is of a process that the user chose. */
    bool is_symptom;      /* Whatever explains hung requests explains this too. */
    bool may_go_on; /* Its recording was shed, so it also explains what began with it and lasted. */
    const nt_observed *origin;    /* It began in this process, if that is not `observed`. */
    const char *call;             /* The cause lies with whoever answers this one. */
    const nt_observed *neighbour; /* Or it lies with this process. */
} nt_case;

typedef struct nt_cause {
    const char *view;
    int gravity; /* This is how serious it is before anybody feels it. 50 is usual. */
    unsigned explains;

    /* It may be a job's doing, and is no incident if it recurs and nobody feels it. */
    bool may_be_routine;

    /* It judges the episodes of these signs. */
    unsigned signs;

    /* Or it has facts of its own. This gives the time of one, or false when `index` is past all. */
    bool (*find)(const nt_observed *observed, size_t index, nt_interval *span);

    /* Returns whether it was at work. Only then is what it has written into `found` kept. */
    bool (*judge)(const nt_scene *scene, nt_case *found);
} nt_cause;

#define NT_CAUSE_DECLARATION(name) extern const nt_cause nt_cause_##name;
NT_CAUSES(NT_CAUSE_DECLARATION)

const nt_cause *nt_cause_of(nt_kind kind);
const char *nt_kind_name(nt_kind kind);

/* These are for format strings: nt_say_time(0.25).text is "250 ms". */
typedef struct nt_said {
    char text[NT_UNITS_TEXT_SIZE];
} nt_said;

nt_said nt_say_time(double seconds);
nt_said nt_say_size(double bytes);
nt_said nt_say_number(double number); /* with two or three digits that matter */

/* These append to the summary, add a line of evidence, and append to what is undecided. */
#define nt_case_say(found, ...) nt_buf_printf(&(found)->incident.summary, __VA_ARGS__)
void nt_case_note(nt_case *found, const char *format, ...) NT_PRINTF(2, 3);
#define nt_case_doubt(found, ...) nt_buf_printf(&(found)->incident.undecided, __VA_ARGS__)

/* Ends the summary with a full stop, unless a name or a message has brought its own. */
void nt_case_end_sentence(nt_case *found);

/* Adds a figure against its normal to the evidence, if it was recorded. */
void nt_case_compare(nt_case *found, const nt_scene *scene, nt_figure figure);

/* Makes it last at least until then. */
void nt_case_extend(nt_case *found, int64_t until);

/* Takes the culprit, the stack and the route from a tally. */
void nt_case_blame(nt_case *found, const nt_tally *tally);

static inline double nt_scene_rate(const nt_scene *scene, nt_figure figure) {
    return nt_sum_rate(&scene->during, figure);
}

static inline double nt_scene_rise(const nt_scene *scene, nt_figure figure) {
    return nt_sum_rate(&scene->during, figure) - nt_sum_rate(&scene->normal, figure);
}

static inline bool nt_scene_has_normal(const nt_scene *scene) {
    return scene->normal.figures[NT_ON_ANY] > 0;
}

/*
 * Returns the tally whose amount has risen most, or NULL. That is for each unit of `base`, and so
 * is `rise`, which may be NULL.
 */
const nt_tally *nt_scene_riser(const nt_scene *scene, nt_subject subject, nt_figure base,
                               double *rise);

/* Whether a tally's stack has any of the application's own code. */
bool nt_scene_is_own(const nt_scene *scene, const nt_tally *tally);

/* Returns the route or call that has lost most time, by nt_signs_slowness(), or NULL. */
const nt_tally *nt_scene_slowest(const nt_scene *scene, nt_subject subject, bool or_new);

/* Appends such as "took 1.2 s on average, against 12 ms normally". */
void nt_scene_put_latency(nt_buf *out, const nt_scene *scene, const nt_tally *tally);

/* Says what the users felt, and sets the harm. */
void nt_case_describe_felt(nt_case *found, const nt_scene *scene);
