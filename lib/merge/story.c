#include "lib/merge/story.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/decode/ids.h"
#include "lib/nettrace/payload.h"

#define FIELDS_MAX 10

/* Keeps the longest event within the 64 KB that TraceEvent allows. */
#define TEXT_SIZE_MAX 1024
#define PROVIDERS_SIZE_MAX 16384

enum field {
    NONE,
    SERVICE,
    ASSEMBLY,
    UNIT,
    CONTAINER,
    USER,
    RUNTIME,
    SESSION,
    PROVIDERS,
    REASON,
    NAME,
    ACTION,
    STARTED, /* the numbers begin here */
    SINCE,
    UNTIL,
    COUNT,
    RATE,
    BUDGET,
    CODE,
    OOM_KILLS,
    DELAY,
    CPU,
    RSS,
    THROTTLED,
    THROTTLED_PERIODS,
    FIELD_COUNT,
};

static const struct {
    const char *name;
    size_t offset;
} fields[FIELD_COUNT] = {
    [SERVICE] = {"Service", offsetof(nt_story, service)},
    [ASSEMBLY] = {"Assembly", offsetof(nt_story, assembly)},
    [UNIT] = {"Unit", offsetof(nt_story, unit)},
    [CONTAINER] = {"Container", offsetof(nt_story, container)},
    [USER] = {"User", offsetof(nt_story, user)},
    [RUNTIME] = {"RuntimeVersion", offsetof(nt_story, runtime)},
    [SESSION] = {"Session", offsetof(nt_story, session)},
    [PROVIDERS] = {"Providers", offsetof(nt_story, providers)},
    [REASON] = {"Reason", offsetof(nt_story, reason)},
    [NAME] = {"Name", offsetof(nt_story, name)},
    [ACTION] = {"Action", offsetof(nt_story, action)},
    [STARTED] = {"StartedUnixNs", offsetof(nt_story, started)},
    [SINCE] = {"SinceUnixNs", offsetof(nt_story, since)},
    [UNTIL] = {"UntilUnixNs", offsetof(nt_story, until)},
    [COUNT] = {"Count", offsetof(nt_story, count)},
    [RATE] = {"BytesPerSecond", offsetof(nt_story, rate)},
    [BUDGET] = {"BudgetBytesPerSecond", offsetof(nt_story, budget)},
    [CODE] = {"Code", offsetof(nt_story, code)},
    [OOM_KILLS] = {"OomKills", offsetof(nt_story, oom_kills)},
    [DELAY] = {"LongestDelayNs", offsetof(nt_story, delay)},
    [CPU] = {"CpuNs", offsetof(nt_story, cpu)},
    [RSS] = {"RssBytes", offsetof(nt_story, rss)},
    [THROTTLED] = {"ThrottledNs", offsetof(nt_story, throttled)},
    [THROTTLED_PERIODS] = {"ThrottledPeriods", offsetof(nt_story, throttled_periods)},
};

/* No name ends in Start or Stop: readers would pair such events up as an activity. */
static const struct {
    const char *name;
    enum field fields[FIELDS_MAX];
} kinds[NT_STORY_KINDS] = {
    [NT_STORY_ATTACH] = {"Attach",
                         {SERVICE, ASSEMBLY, UNIT, CONTAINER, USER, RUNTIME, PROVIDERS, STARTED,
                          SINCE}},
    [NT_STORY_DETACH] = {"Detach", {REASON}},
    [NT_STORY_SESSION_START] = {"SessionOn", {SESSION, PROVIDERS, SINCE}},
    [NT_STORY_SESSION_STOP] = {"SessionOff", {SESSION, REASON}},
    [NT_STORY_SHED] = {"Shed", {SESSION, PROVIDERS, SINCE, RATE, BUDGET}},
    [NT_STORY_EXIT] = {"Exit", {REASON, CODE, OOM_KILLS}},
    [NT_STORY_GAP] = {"Gap", {SINCE, UNTIL, REASON}},
    [NT_STORY_DISCARDED] = {"Discarded", {SINCE, COUNT, REASON}},
    [NT_STORY_LATE] = {"Late", {COUNT, DELAY}},
    [NT_STORY_TRIGGER] = {"Trigger", {NAME, REASON, ACTION}},
    [NT_STORY_USAGE] = {"Usage", {CPU, RSS, THROTTLED, THROTTLED_PERIODS}},
    [NT_STORY_TRUNCATED] = {"Truncated", {SESSION, SINCE, REASON}},
};

static bool is_text(enum field field) {
    return field < STARTED;
}

static void *member(const nt_story *story, enum field field) {
    return (char *)story + fields[field].offset;
}

nt_metadata *nt_story_metadata(nt_story_kind kind) {
    nt_field layout[FIELDS_MAX];
    size_t count = 0;

    for (const enum field *field = kinds[kind].fields; *field; field++)
        layout[count++] = (nt_field){.name = fields[*field].name,
                                     .type = is_text(*field) ? NT_TYPE_STRING16 : NT_TYPE_I64};

    nt_metadata *metadata =
        nt_metadata_new(NT_NAME_NETTRACED, kind, kinds[kind].name, (nt_fields){layout, count});
    if (metadata)
        metadata->level = NT_LEVEL_INFORMATIONAL;
    return metadata;
}

void nt_story_write(nt_buf *out, const nt_story *story) {
    for (const enum field *field = kinds[story->kind].fields; *field; field++) {
        if (!is_text(*field)) {
            nt_buf_put(out, member(story, *field), sizeof(int64_t));
            continue;
        }

        const char *text = *(const char **)member(story, *field);
        size_t limit = *field == PROVIDERS ? PROVIDERS_SIZE_MAX : TEXT_SIZE_MAX;
        nt_text_to_utf16(out, nt_text_prefix(nt_span_of(text ? text : ""), limit));
    }
}

struct reading {
    nt_story *story;
    nt_buf *texts;
    size_t offsets[STARTED]; /* of each text in `texts`, which moves as it grows */
};

static int read_value(void *context, const nt_value *value) {
    struct reading *reading = context;

    for (const enum field *field = kinds[reading->story->kind].fields; *field; field++) {
        if (strcmp(fields[*field].name, value->field->name) != 0)
            continue;
        if (is_text(*field) && value->kind == NT_VALUE_UTF16) {
            reading->offsets[*field] = reading->texts->size;
            nt_text_from_utf16(reading->texts, value->bytes);
            nt_buf_put_u8(reading->texts, 0);
        } else if (!is_text(*field) && value->kind == NT_VALUE_SIGNED) {
            *(int64_t *)member(reading->story, *field) = nt_time_clamp(value->integer);
        }
    }
    return 0;
}

int nt_story_read(const nt_metadata *metadata, nt_span payload, nt_buf *texts, nt_story *story) {
    struct reading reading = {.story = story, .texts = texts};

    if (metadata->known_provider != NT_PROVIDER_NETTRACED || metadata->event_id < NT_STORY_ATTACH ||
        metadata->event_id >= NT_STORY_KINDS)
        return 0;
    *story = (nt_story){.kind = (nt_story_kind)metadata->event_id};
    nt_buf_clear(texts);
    nt_buf_put_u8(texts, 0);
    if (nt_payload_walk(metadata->fields, payload, sizeof(uint64_t), read_value, &reading) < 0)
        return 0;
    if (texts->failed)
        return -ENOMEM;
    for (enum field field = SERVICE; is_text(field); field++)
        *(const char **)member(story, field) = (const char *)texts->data + reading.offsets[field];
    return 1;
}
