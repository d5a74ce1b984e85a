#include "lib/report/coverage.h"

#include <errno.h>
#include <stdlib.h>

/* Sessions start and stop one after the other, so a topic that is off this long counts as on. */
#define SLACK NT_SECOND

void nt_coverage_deinit(nt_coverage_log *log) {
    free(log->changes.items);
    *log = (nt_coverage_log){0};
}

/* Returns how many changes there were up to and including `time`. */
static size_t count_until(const nt_coverage_log *log, int64_t time) {
    size_t low = 0;

    if (log->changes.count && log->changes.items[log->changes.count - 1].time <= time)
        return log->changes.count;
    for (size_t high = log->changes.count; low < high;) {
        size_t middle = low + (high - low) / 2;

        if (log->changes.items[middle].time <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static unsigned topics_after(const nt_coverage_log *log, size_t count) {
    return count ? log->changes.items[count - 1].topics : 0;
}

static int change(nt_coverage_log *log, int64_t time, unsigned topics) {
    log->changes.count = count_until(log, time);
    if (topics == topics_after(log, log->changes.count))
        return 0;
    return NT_ARRAY_PUSH(&log->changes, (nt_change){time, topics}) ? 0 : -ENOMEM;
}

int nt_coverage_add(nt_coverage_log *log, nt_interval span, unsigned topics) {
    if (log->changes.count && span.from > log->until) {
        log->broken = NT_TOPIC(NT_TOPICS) - 1;
        if (change(log, log->until, 0) < 0)
            return -ENOMEM;
    }
    log->until = span.until;
    return change(log, span.from, topics);
}

/* Returns the first moment from `time` on at which the topic is `on`, or `limit`. */
static int64_t next_time(const nt_coverage_log *log, nt_topic topic, bool on, int64_t time,
                         int64_t limit) {
    size_t count = count_until(log, time);

    while (time < limit && !!(topics_after(log, count) & NT_TOPIC(topic)) != on) {
        if (count == log->changes.count)
            return limit;
        time = log->changes.items[count].time;
        while (count < log->changes.count && log->changes.items[count].time == time)
            count++;
    }
    return NT_MIN(time, limit);
}

bool nt_coverage_find_break(const nt_coverage_log *log, nt_topic topic, nt_interval span,
                            nt_interval *found) {
    found->from = next_time(log, topic, false, span.from, span.until);
    found->until = next_time(log, topic, true, found->from, span.until);
    return log->stated && found->from < found->until;
}

int64_t nt_coverage_time(const nt_coverage_log *log, nt_topic topic, nt_interval span) {
    int64_t time = span.until - span.from;

    if (!log->stated)
        return log->seen & NT_TOPIC(topic) ? time : 0;
    for (nt_interval off; nt_coverage_find_break(log, topic, span, &off); span.from = off.until)
        time -= off.until - off.from;
    return time;
}

static bool was_ever_on(const nt_coverage_log *log, nt_topic topic) {
    unsigned topics = log->seen;

    for (size_t i = 0; i < log->changes.count; i++)
        topics |= log->changes.items[i].topics;
    return topics & NT_TOPIC(topic);
}

nt_recorded nt_coverage_verdict(const nt_coverage_log *log, nt_topic topic, nt_interval span) {
    /* The recorder may learn only after the attach that a runtime lacks something. */
    if (log->unavailable & ~log->seen & NT_TOPIC(topic))
        return NT_RECORDED_NO;
    if (!was_ever_on(log, topic))
        return log->stated ? NT_RECORDED_NO : NT_RECORDED_UNKNOWN;

    int64_t on = nt_coverage_time(log, topic, span);
    int64_t off = span.until - span.from - on;
    int64_t slack = log->broken & NT_TOPIC(topic) ? 0 : NT_MIN(SLACK, on);
    return off <= slack ? NT_RECORDED_YES : NT_RECORDED_PARTLY;
}

const char *nt_recorded_name(nt_recorded recorded) {
    static const char *const names[] = {"yes", "partly", "no", "unknown"};
    return names[recorded];
}
