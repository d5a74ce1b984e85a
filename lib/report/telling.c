#include "lib/report/telling.h"

#include <inttypes.h>
#include <signal.h>

#include "lib/base/units.h"

static const char *const signals[] = {
    [SIGHUP] = "SIGHUP",   [SIGINT] = "SIGINT",   [SIGQUIT] = "SIGQUIT", [SIGILL] = "SIGILL",
    [SIGABRT] = "SIGABRT", [SIGBUS] = "SIGBUS",   [SIGFPE] = "SIGFPE",   [SIGKILL] = "SIGKILL",
    [SIGSEGV] = "SIGSEGV", [SIGTERM] = "SIGTERM",
};

static void put_part(nt_buf *text, const char *before, const char *part) {
    if (*part)
        nt_buf_printf(text, "%s%s", before, part);
}

static void tell_attach(nt_buf *text, const nt_story *story) {
    nt_buf_put_text(text, "Attached");
    put_part(text, ", .NET ", story->runtime);
    put_part(text, ", unit ", story->unit);
    put_part(text, ", container ", story->container);
    put_part(text, ", user ", story->user);
}

static void tell_detach(nt_buf *text, const nt_story *story) {
    nt_buf_put_text(text, "Detached");
    put_part(text, ": ", story->reason);
}

static void tell_shed(nt_buf *text, const nt_story *story) {
    char rate[NT_UNITS_TEXT_SIZE];
    char budget[NT_UNITS_TEXT_SIZE];

    nt_buf_printf(text, "Session '%s' not recorded from here: %s/s was over its budget of %s/s",
                  story->session, nt_format_size((uint64_t)NT_MAX(story->rate, 0), rate),
                  nt_format_size((uint64_t)NT_MAX(story->budget, 0), budget));
}

static void tell_exit(nt_buf *text, const nt_story *story) {
    bool named = (uint64_t)story->code < NT_COUNT(signals) && signals[story->code];

    if (strcmp(story->reason, NT_EXIT_EXITED) == 0)
        nt_buf_printf(text, "Exited with status %" PRId64, story->code);
    else if (strcmp(story->reason, NT_EXIT_KILLED) != 0)
        nt_buf_put_text(text, "Ended; the kernel did not tell how");
    else if (named)
        nt_buf_printf(text, "Killed by %s", signals[story->code]);
    else
        nt_buf_printf(text, "Killed by signal %" PRId64, story->code);
    if (story->oom_kills > 0)
        nt_buf_put_text(text, "; the out-of-memory killer struck in its cgroup");
}

static void tell_gap(nt_buf *text, const nt_story *story) {
    char duration[NT_UNITS_TEXT_SIZE];

    nt_buf_printf(text, "Nothing was recorded for %s",
                  nt_format_duration(story->until - story->since, duration));
    put_part(text, ": ", story->reason);
}

static void tell_discarded(nt_buf *text, const nt_story *story) {
    nt_buf_printf(text, "The recorder discarded %" PRId64 " %s", story->count,
                  nt_plural((uint64_t)story->count, "event", "events"));
    put_part(text, ": ", story->reason);
}

static void tell_truncated(nt_buf *text, const nt_story *story) {
    nt_buf_printf(text, "Session '%s' may have lost events from here, uncounted", story->session);
    put_part(text, ": ", story->reason);
}

static void tell_trigger(nt_buf *text, const nt_story *story) {
    nt_buf_printf(text, "Trigger '%s' fired", story->name);
    put_part(text, ": ", story->reason);
    put_part(text, "; action: ", story->action);
}

static const struct {
    const char *kind;
    void (*tell)(nt_buf *text, const nt_story *story);
    bool stands_out;
} tellers[NT_STORY_KINDS] = {
    [NT_STORY_ATTACH] = {"attach", tell_attach, false},
    [NT_STORY_DETACH] = {"detach", tell_detach, false},
    [NT_STORY_SHED] = {"shed", tell_shed, true},
    [NT_STORY_EXIT] = {"exit", tell_exit, true},
    [NT_STORY_GAP] = {"gap", tell_gap, true},
    [NT_STORY_DISCARDED] = {"discarded", tell_discarded, true},
    [NT_STORY_TRIGGER] = {"trigger", tell_trigger, true},
    [NT_STORY_TRUNCATED] = {"truncated", tell_truncated, true},
};

nt_telling nt_telling_of(const nt_story *story, int64_t time, nt_buf *text) {
    nt_buf_clear(text);
    if (tellers[story->kind].tell)
        tellers[story->kind].tell(text, story);
    return (nt_telling){tellers[story->kind].kind, story->since > 0 ? story->since : time,
                        tellers[story->kind].stands_out};
}
