#include "lib/report/history.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <signal.h>

#include "lib/analysis/crash.h"
#include "lib/base/units.h"

#define SIGNAL_STATUS 128

static const char *const signals[] = {
    [SIGHUP] = "SIGHUP",   [SIGINT] = "SIGINT",   [SIGQUIT] = "SIGQUIT", [SIGILL] = "SIGILL",
    [SIGABRT] = "SIGABRT", [SIGBUS] = "SIGBUS",   [SIGFPE] = "SIGFPE",   [SIGKILL] = "SIGKILL",
    [SIGSEGV] = "SIGSEGV", [SIGTERM] = "SIGTERM",
};

static void put_part(nt_buf *text, const char *before, const char *part) {
    if (*part)
        nt_buf_printf(text, "%s%s", before, part);
}

static void describe_attach(nt_buf *text, const nt_recorder_event *event) {
    nt_buf_put_text(text, "Attached");
    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++)
        if ((nt_process_label_table[label].shown & NT_SHOWN_IN_REPORTS) && *event->labels[label])
            nt_buf_printf(text, ", %s %s", nt_process_label_table[label].title,
                          event->labels[label]);
}

static void describe_relabel(nt_buf *text, const nt_recorder_event *event) {
    nt_buf_printf(text, "Now known as %s", event->labels[NT_PROCESS_SERVICE]);
    put_part(text, ", version ", event->labels[NT_PROCESS_VERSION]);
}

static void describe_detach(nt_buf *text, const nt_recorder_event *event) {
    nt_buf_put_text(text, "Detached");
    put_part(text, ": ", event->reason);
}

static void describe_shed(nt_buf *text, const nt_recorder_event *event) {
    char rate[NT_UNITS_TEXT_SIZE];
    char budget[NT_UNITS_TEXT_SIZE];

    nt_buf_printf(text, "Session '%s' not recorded from here: ", event->session);
    if (!event->budget)
        nt_buf_put_text(text, event->reason);
    else
        nt_buf_printf(text, "%s/s was over its budget of %s/s",
                      nt_format_size((uint64_t)NT_MAX(event->rate, 0), rate),
                      nt_format_size((uint64_t)NT_MAX(event->budget, 0), budget));
}

/* A runtime that handles the signal exits with the status that a shell would give for it. */
static int64_t stop_signal(const nt_recorder_event *exit) {
    int64_t number = strcmp(exit->reason, NT_EXIT_KILLED) == 0 ? exit->code
                     : strcmp(exit->reason, NT_EXIT_EXITED) == 0
                         ? NT_MAX(exit->code, 0) - SIGNAL_STATUS
                         : 0;

    return number == SIGTERM || number == SIGINT ? number : 0;
}

bool nt_history_is_clean_exit(const nt_recorder_event *event) {
    return event->kind == NT_RECORDER_EXIT && event->oom_kills <= 0 &&
           (stop_signal(event) || (strcmp(event->reason, NT_EXIT_EXITED) == 0 && !event->code));
}

const char *nt_history_group_name(const char *cgroup) {
    /* A kubelet names a pod's group after its UID, in the way of systemd or of cgroupfs. */
    static const char *const pods[] = {"*kubepods*-pod*.slice", "pod[0-9a-f]*-*-*-*-*"};

    for (size_t i = 0; i < NT_COUNT(pods); i++) {
        if (fnmatch(pods[i], cgroup, 0) == 0)
            return "its pod";
    }
    return cgroup;
}

void nt_history_put_memory_limit(nt_buf *text, const nt_recorder_event *exit) {
    const char *scope = exit->oom_scope ?: "";
    char limit[NT_UNITS_TEXT_SIZE];

    nt_format_size((uint64_t)NT_MAX(exit->resources.memory_limit, 0), limit);
    if (strcmp(scope, NT_OOM_OF_HOST) == 0)
        nt_buf_put_text(text, ", when the host ran out");
    else if (strcmp(scope, NT_OOM_OF_CGROUP) == 0 && *exit->cgroup)
        nt_buf_printf(text, ", at the limit of %s on %s", limit,
                      nt_history_group_name(exit->cgroup));
    else if (strcmp(scope, NT_OOM_OF_CGROUP) == 0)
        nt_buf_printf(text, ", at its limit of %s", limit);
    else if (exit->resources.memory_limit > 0)
        nt_buf_printf(text, ", under a limit of %s", limit);
}

/* Tells of a kill for lack of memory that is not known to have been this process's. */
static void put_nearby_kill(nt_buf *text, const nt_recorder_event *exit) {
    nt_oom_kill kill = nt_oom_kill_of(exit);

    if (kill == NT_OOM_LIKELY) {
        nt_buf_put_text(text, "; the out-of-memory killer struck in its cgroup");
        nt_history_put_memory_limit(text, exit);
    } else if (kill == NT_OOM_POSSIBLE) {
        nt_buf_printf(text,
                      "; the out-of-memory killer struck in %s around then, and nothing says whom",
                      *exit->cgroup         ? nt_history_group_name(exit->cgroup)
                      : exit->oom_kills > 0 ? "its cgroup"
                                            : "some cgroup");
    } else if (kill != NT_OOM_CONFIRMED && exit->oom_kills > 0) {
        nt_buf_put_text(text, "; the out-of-memory killer struck another process in its cgroup");
    }
}

static void describe_exit(nt_buf *text, const nt_recorder_event *event) {
    bool named = (uint64_t)event->code < NT_COUNT(signals) && signals[event->code];

    if (nt_oom_kill_of(event) == NT_OOM_CONFIRMED) {
        nt_buf_put_text(text, "Killed for lack of memory");
        nt_history_put_memory_limit(text, event);
    } else if (strcmp(event->reason, NT_EXIT_EXITED) == 0) {
        nt_buf_printf(text, "Exited with status %" PRId64, event->code);
        if (stop_signal(event))
            nt_buf_printf(text, ", as after %s", signals[stop_signal(event)]);
    } else if (strcmp(event->reason, NT_EXIT_KILLED) != 0) {
        nt_buf_put_text(text, "Ended; the kernel did not tell how");
    } else if (named) {
        nt_buf_printf(text, "%s by %s", stop_signal(event) ? "Stopped" : "Killed",
                      signals[event->code]);
    } else {
        nt_buf_printf(text, "Killed by signal %" PRId64, event->code);
    }
    put_nearby_kill(text, event);
    if (strcmp(event->last_events, NT_LAST_EVENTS_MISSING) == 0)
        nt_buf_put_text(text, "; its last events are missing");
}

static void describe_crash(nt_buf *text, const nt_recorder_event *event) {
    bool is_certain = nt_crash_kind_of(&event->crash) != NT_CRASH_UNCONFIRMED;

    nt_buf_put_text(text, is_certain ? "Crashed: " : "Crashed or was killed: ");
    nt_crash_describe(text, &event->crash, true);
}

static void describe_gap(nt_buf *text, const nt_recorder_event *event) {
    char duration[NT_UNITS_TEXT_SIZE];

    nt_buf_printf(text, "Nothing was recorded for %s",
                  nt_format_duration(event->until - event->since, duration));
    put_part(text, ": ", event->reason);
}

static void describe_discarded(nt_buf *text, const nt_recorder_event *event) {
    nt_buf_printf(text, "The recorder discarded %" PRId64 " %s", event->count,
                  nt_plural((uint64_t)event->count, "event", "events"));
    put_part(text, ": ", event->reason);
}

static void describe_truncated(nt_buf *text, const nt_recorder_event *event) {
    nt_buf_printf(text, "Session '%s' may have lost events from here, uncounted", event->session);
    put_part(text, ": ", event->reason);
}

static void describe_trigger(nt_buf *text, const nt_recorder_event *event) {
    nt_buf_printf(text, "Trigger '%s' fired", event->name);
    put_part(text, ": ", event->reason);
    put_part(text, "; action: ", event->action);
}

static void describe_burst(nt_buf *text, const nt_recorder_event *event) {
    nt_buf_put_text(text, "Sampled allocations for a moment");
    put_part(text, ", since ", event->reason);
}

static void describe_freeze(nt_buf *text, const nt_recorder_event *event) {
    nt_buf_put_text(text, strcmp(event->reason, NT_FROZEN_BY_CGROUP) == 0
                              ? "Frozen with its cgroup"
                              : "Stopped by a signal or a debugger");
}

static const struct {
    const char *kind;
    void (*describe)(nt_buf *text, const nt_recorder_event *event);
    bool stands_out;
} kinds[NT_RECORDER_KINDS] = {
    [NT_RECORDER_ATTACH] = {"attach", describe_attach, false},
    [NT_RECORDER_RELABEL] = {"relabel", describe_relabel, false},
    [NT_RECORDER_DETACH] = {"detach", describe_detach, false},
    [NT_RECORDER_SHED] = {"shed", describe_shed, true},
    [NT_RECORDER_CRASH] = {"crash", describe_crash, true},
    [NT_RECORDER_EXIT] = {"exit", describe_exit, true},
    [NT_RECORDER_GAP] = {"gap", describe_gap, true},
    [NT_RECORDER_DISCARDED] = {"discarded", describe_discarded, true},
    [NT_RECORDER_TRIGGER] = {"trigger", describe_trigger, true},
    [NT_RECORDER_TRUNCATED] = {"truncated", describe_truncated, true},
    [NT_RECORDER_FROZEN] = {"frozen", describe_freeze, true},
    [NT_RECORDER_ALLOCATION_BURST] = {"allocation_burst", describe_burst, false},
};

nt_finding nt_history_describe(const nt_recorder_event *event, int64_t time, nt_buf *text) {
    nt_buf_clear(text);
    if (kinds[event->kind].describe)
        kinds[event->kind].describe(text, event);

    int64_t since = event->since > 0 ? event->since : time;
    char duration[NT_UNITS_TEXT_SIZE];

    if (event->kind == NT_RECORDER_FROZEN && time > since)
        nt_buf_printf(text, " for at least %s", nt_format_duration(time - since, duration));
    return (nt_finding){kinds[event->kind].kind,
                        {since, NT_MAX(since, time)},
                        .routine = nt_history_is_clean_exit(event)};
}

bool nt_history_stands_out(const nt_recorder_event *event) {
    return kinds[event->kind].stands_out;
}
