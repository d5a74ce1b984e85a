#include "lib/report/schedule.h"

#include "lib/base/clock.h"

/* A process's sessions start and stop one after the other. That much is no break. */
#define SLACK NT_SECOND

/* The daemon has a handful per process. This bounds what a forged file can claim. */
#define SESSIONS_MAX 128

void nt_schedule_deinit(nt_schedule *schedule) {
    nt_dict_deinit(&schedule->sessions);
    free(schedule->changes.items);
    *schedule = (nt_schedule){0};
}

/* How many changes there were up to and including `time`. */
static size_t count_until(const nt_schedule *schedule, int64_t time) {
    size_t low = 0;

    for (size_t high = schedule->changes.count; low < high;) {
        size_t middle = low + (high - low) / 2;

        if (schedule->changes.items[middle].time <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static unsigned topics_after(const nt_schedule *schedule, size_t count) {
    return count ? schedule->changes.items[count - 1].topics : 0;
}

static int note_sessions(nt_schedule *schedule, int64_t time) {
    nt_change change = {.time = time};

    for (const unsigned *topics = NULL; (topics = nt_dict_next(&schedule->sessions, topics));)
        change.topics |= *topics;
    schedule->changes.count = count_until(schedule, time);
    if (change.topics == topics_after(schedule, schedule->changes.count))
        return 0;
    return NT_ARRAY_PUSH(&schedule->changes, change) ? 0 : -ENOMEM;
}

static int start_session(nt_schedule *schedule, const nt_story *story) {
    if (schedule->sessions.count >= SESSIONS_MAX)
        return 0;

    unsigned *topics =
        nt_dict_insert(&schedule->sessions, nt_span_of(story->session), sizeof(*topics));
    if (!topics)
        return -ENOMEM;
    *topics = nt_topics_of_providers(story->providers);
    return 0;
}

static void stop_session(nt_schedule *schedule, const nt_story *story) {
    unsigned *topics = nt_dict_find(&schedule->sessions, nt_span_of(story->session));

    if (topics)
        nt_dict_remove(&schedule->sessions, topics);
}

int nt_schedule_tell(nt_schedule *schedule, const nt_story *story, int64_t time) {
    switch (story->kind) {
    case NT_STORY_ATTACH:
    case NT_STORY_DETACH:
    case NT_STORY_EXIT:
        schedule->attached = story->kind == NT_STORY_ATTACH;
        nt_dict_deinit(&schedule->sessions);
        break;
    case NT_STORY_SESSION_START:
        if (start_session(schedule, story) < 0)
            return -ENOMEM;
        break;
    case NT_STORY_SHED:
        schedule->broken |= nt_topics_of_providers(story->providers);
        stop_session(schedule, story);
        break;
    case NT_STORY_SESSION_STOP:
        stop_session(schedule, story);
        break;
    default:
        return 0;
    }
    schedule->told = true;
    return note_sessions(schedule, time);
}

int nt_schedule_blank(nt_schedule *schedule, nt_interval gap) {
    if (gap.from >= gap.until || !schedule->changes.count)
        return 0;

    size_t before = count_until(schedule, gap.from - 1);
    size_t through = count_until(schedule, gap.until);
    size_t later = schedule->changes.count - through;
    nt_change resumed = {gap.until, topics_after(schedule, through)};

    if (!NT_ARRAY_RESERVE(&schedule->changes, schedule->changes.count + 2))
        return -ENOMEM;

    nt_change *changes = schedule->changes.items;
    schedule->broken = NT_TOPIC(NT_TOPICS) - 1;
    memmove(&changes[before + 2], &changes[through], later * sizeof(*changes));
    changes[before] = (nt_change){gap.from, 0};
    changes[before + 1] = resumed;
    schedule->changes.count = before + 2 + later;
    return 0;
}

/* The first moment from `time` on at which the topic is `on`, or `limit`. */
static int64_t next_time(const nt_schedule *schedule, nt_topic topic, bool on, int64_t time,
                         int64_t limit) {
    size_t count = count_until(schedule, time);

    while (time < limit && !!(topics_after(schedule, count) & NT_TOPIC(topic)) != on) {
        if (count == schedule->changes.count)
            return limit;
        time = schedule->changes.items[count].time;
        count = count_until(schedule, time);
    }
    return NT_MIN(time, limit);
}

bool nt_schedule_find_break(const nt_schedule *schedule, nt_topic topic, nt_interval span,
                            nt_interval *found) {
    found->from = next_time(schedule, topic, false, span.from, span.until);
    found->until = next_time(schedule, topic, true, found->from, span.until);
    return schedule->told && found->from < found->until;
}

int64_t nt_schedule_time(const nt_schedule *schedule, nt_topic topic, nt_interval span) {
    int64_t time = span.until - span.from;

    if (!schedule->told)
        return schedule->seen & NT_TOPIC(topic) ? time : 0;
    for (nt_interval off; nt_schedule_find_break(schedule, topic, span, &off);
         span.from = off.until)
        time -= off.until - off.from;
    return time;
}

static bool was_ever_on(const nt_schedule *schedule, nt_topic topic) {
    unsigned topics = schedule->seen;

    for (size_t i = 0; i < schedule->changes.count; i++)
        topics |= schedule->changes.items[i].topics;
    return topics & NT_TOPIC(topic);
}

nt_recorded nt_schedule_verdict(const nt_schedule *schedule, nt_topic topic, nt_interval span) {
    if (!was_ever_on(schedule, topic))
        return schedule->told ? NT_RECORDED_NO : NT_RECORDED_UNKNOWN;

    int64_t on = nt_schedule_time(schedule, topic, span);
    int64_t off = span.until - span.from - on;
    int64_t slack = schedule->broken & NT_TOPIC(topic) ? 0 : NT_MIN(SLACK, on);
    return off <= slack ? NT_RECORDED_YES : NT_RECORDED_PARTLY;
}

const char *nt_recorded_name(nt_recorded recorded) {
    static const char *const names[] = {"yes", "partly", "no", "unknown"};
    return names[recorded];
}
