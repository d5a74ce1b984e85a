#include "lib/merge/recorder-event.h"

#include <signal.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/decode/ids.h"
#include "lib/nettrace/payload.h"

/* Keeps the longest event within the 64 KB that TraceEvent allows. */
#define TEXT_SIZE_MAX 1024
#define PROVIDERS_SIZE_MAX 16384

/* A shell exits with this status if its command was killed. */
#define KILLED_STATUS (128 + SIGKILL)

enum field {
    NONE,
    LABELS, /* Each label is a field. In the list of a kind, this stands for all of them. */
    SESSION = LABELS + NT_PROCESS_LABELS,
    PROVIDERS,
    REASON,
    NAME,
    ACTION,
    LAST_EVENTS,
    FEATURE,
    WHAT,
    PROVIDER,
    DETAILS,
    STATE,
    SYSTEM_CALL,
    WAIT_CHANNEL,
    OOM_KILL,
    OOM_SCOPE,
    CGROUP,
    CRASH_KIND,
    CRASH_TYPE,
    CRASH_MESSAGE,
    CRASH_STACK,
    CRASH_INNER,
    CAUSE_TYPE,
    CAUSE_MESSAGE,
    CAUSE_STACK,
    CRASH_SOURCE,
    CRASH_PROBLEM,
    CRASH_ADVICE,
    STARTED, /* The numbers begin here. */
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
    PEAK_RSS,
    FILE_RSS,
    LOCK,
    OWNER,
    AGE,
    THREADS,
    DESCRIPTORS,
    MINOR_FAULTS,
    MAJOR_FAULTS,
    CPU_WAIT,
    IO_WAIT,
    CPU_LIMIT,
    MEMORY_LIMIT,
    CPU_PRESSURE,
    MEMORY_PRESSURE,
    IO_PRESSURE,
    CGROUP_CPU_LIMIT,
    FIELD_COUNT,
};

static const struct {
    const char *name;
    size_t offset;
    size_t limit; /* A text is cut at this size, or else at TEXT_SIZE_MAX. */
} fields[FIELD_COUNT] = {
    [SESSION] = {"Session", offsetof(nt_recorder_event, session)},
    [PROVIDERS] = {"Providers", offsetof(nt_recorder_event, providers), PROVIDERS_SIZE_MAX},
    [REASON] = {"Reason", offsetof(nt_recorder_event, reason)},
    [NAME] = {"Name", offsetof(nt_recorder_event, name)},
    [ACTION] = {"Action", offsetof(nt_recorder_event, action)},
    [LAST_EVENTS] = {"LastEvents", offsetof(nt_recorder_event, last_events)},
    [FEATURE] = {"Feature", offsetof(nt_recorder_event, feature)},
    [WHAT] = {"What", offsetof(nt_recorder_event, what)},
    [PROVIDER] = {"Provider", offsetof(nt_recorder_event, provider)},
    [DETAILS] = {"Details", offsetof(nt_recorder_event, details)},
    [STATE] = {"State", offsetof(nt_recorder_event, state)},
    [SYSTEM_CALL] = {"SystemCall", offsetof(nt_recorder_event, system_call)},
    [WAIT_CHANNEL] = {"WaitChannel", offsetof(nt_recorder_event, wait_channel)},
    [OOM_KILL] = {"OomKill", offsetof(nt_recorder_event, oom_kill)},
    [OOM_SCOPE] = {"OomScope", offsetof(nt_recorder_event, oom_scope)},
    [CGROUP] = {"Cgroup", offsetof(nt_recorder_event, cgroup)},
    [CRASH_KIND] = {"Kind", offsetof(nt_recorder_event, crash.kind)},
    [CRASH_TYPE] = {"ExceptionType", offsetof(nt_recorder_event, crash.type)},
    [CRASH_MESSAGE] = {"Message", offsetof(nt_recorder_event, crash.message)},
    [CRASH_STACK] = {"Stack", offsetof(nt_recorder_event, crash.stack), NT_CRASH_STACK_MAX},
    [CRASH_INNER] = {"InnerExceptions", offsetof(nt_recorder_event, crash.inner),
                     NT_CRASH_INNER_MAX},
    [CAUSE_TYPE] = {"CauseType", offsetof(nt_recorder_event, crash.cause_type)},
    [CAUSE_MESSAGE] = {"CauseMessage", offsetof(nt_recorder_event, crash.cause_message)},
    [CAUSE_STACK] = {"CauseStack", offsetof(nt_recorder_event, crash.cause_stack),
                     NT_CRASH_STACK_MAX},
    [CRASH_SOURCE] = {"Source", offsetof(nt_recorder_event, crash.source)},
    [CRASH_PROBLEM] = {"Reason", offsetof(nt_recorder_event, crash.problem)},
    [CRASH_ADVICE] = {"Action", offsetof(nt_recorder_event, crash.advice)},
    [STARTED] = {"StartedUnixNs", offsetof(nt_recorder_event, started)},
    [SINCE] = {"SinceUnixNs", offsetof(nt_recorder_event, since)},
    [UNTIL] = {"UntilUnixNs", offsetof(nt_recorder_event, until)},
    [COUNT] = {"Count", offsetof(nt_recorder_event, count)},
    [RATE] = {"BytesPerSecond", offsetof(nt_recorder_event, rate)},
    [BUDGET] = {"BudgetBytesPerSecond", offsetof(nt_recorder_event, budget)},
    [CODE] = {"Code", offsetof(nt_recorder_event, code)},
    [OOM_KILLS] = {"OomKills", offsetof(nt_recorder_event, oom_kills)},
    [DELAY] = {"LongestDelayNs", offsetof(nt_recorder_event, delay)},
    [CPU] = {"CpuNs", offsetof(nt_recorder_event, cpu)},
    [RSS] = {"RssBytes", offsetof(nt_recorder_event, rss)},
    [THROTTLED] = {"ThrottledNs", offsetof(nt_recorder_event, throttled)},
    [THROTTLED_PERIODS] = {"ThrottledPeriods", offsetof(nt_recorder_event, throttled_periods)},
    [PEAK_RSS] = {"PeakRssBytes", offsetof(nt_recorder_event, peak_rss)},
    [FILE_RSS] = {"FileRssBytes", offsetof(nt_recorder_event, file_rss)},
    [LOCK] = {"LockId", offsetof(nt_recorder_event, lock)},
    [OWNER] = {"OwnerThreadId", offsetof(nt_recorder_event, owner)},
    [AGE] = {"AgeNs", offsetof(nt_recorder_event, age)},
    [THREADS] = {"Threads", offsetof(nt_recorder_event, resources.threads)},
    [DESCRIPTORS] = {"Descriptors", offsetof(nt_recorder_event, resources.descriptors)},
    [MINOR_FAULTS] = {"MinorFaults", offsetof(nt_recorder_event, resources.minor_faults)},
    [MAJOR_FAULTS] = {"MajorFaults", offsetof(nt_recorder_event, resources.major_faults)},
    [CPU_WAIT] = {"CpuWaitNs", offsetof(nt_recorder_event, resources.cpu_wait)},
    [IO_WAIT] = {"IoWaitNs", offsetof(nt_recorder_event, resources.io_wait)},
    [CPU_LIMIT] = {"CpuLimitMillicores", offsetof(nt_recorder_event, resources.cpu_limit)},
    [MEMORY_LIMIT] = {"MemoryLimitBytes", offsetof(nt_recorder_event, resources.memory_limit)},
    [CPU_PRESSURE] = {"CpuPressureNs", offsetof(nt_recorder_event, resources.cpu_pressure)},
    [MEMORY_PRESSURE] = {"MemoryPressureNs",
                         offsetof(nt_recorder_event, resources.memory_pressure)},
    [IO_PRESSURE] = {"IoPressureNs", offsetof(nt_recorder_event, resources.io_pressure)},
    [CGROUP_CPU_LIMIT] = {"CgroupCpuLimitMillicores",
                          offsetof(nt_recorder_event, cgroup_cpu_limit)},
};

/* The list of a kind's fields ends with NONE, however long it is. */
#define FIELDS(...) ((const enum field[]){__VA_ARGS__, NONE})

/* No name ends in Start or Stop: readers would pair such events up as an activity. */
static const struct {
    const char *name;
    const enum field *fields;
} kinds[NT_RECORDER_KINDS] = {
    [NT_RECORDER_ATTACH] = {"Attach", FIELDS(LABELS, PROVIDERS, STARTED, SINCE)},
    [NT_RECORDER_DETACH] = {"Detach", FIELDS(REASON)},
    [NT_RECORDER_SESSION_START] = {"SessionOn", FIELDS(SESSION, PROVIDERS, SINCE)},
    [NT_RECORDER_SESSION_STOP] = {"SessionOff", FIELDS(SESSION, REASON)},
    [NT_RECORDER_SHED] = {"Shed", FIELDS(SESSION, PROVIDERS, SINCE, RATE, BUDGET, REASON)},
    [NT_RECORDER_EXIT] = {"Exit", FIELDS(REASON, CODE, OOM_KILLS, LAST_EVENTS, OOM_KILL, OOM_SCOPE,
                                         CGROUP, MEMORY_LIMIT)},
    [NT_RECORDER_GAP] = {"Gap", FIELDS(SINCE, UNTIL, REASON)},
    [NT_RECORDER_DISCARDED] = {"Discarded", FIELDS(SINCE, COUNT, REASON)},
    [NT_RECORDER_LATE] = {"Late", FIELDS(COUNT, DELAY)},
    [NT_RECORDER_TRIGGER] = {"Trigger", FIELDS(NAME, REASON, ACTION)},
    [NT_RECORDER_USAGE] = {"Usage",
                           FIELDS(CPU, RSS, THROTTLED, THROTTLED_PERIODS, PEAK_RSS, AGE, FILE_RSS)},
    [NT_RECORDER_TRUNCATED] = {"Truncated", FIELDS(SESSION, SINCE, REASON)},
    [NT_RECORDER_UNSUPPORTED] = {"Unsupported", FIELDS(FEATURE, REASON, ACTION)},
    [NT_RECORDER_STILL_OPEN] = {"StillOpen",
                                FIELDS(WHAT, SINCE, LOCK, OWNER, PROVIDER, NAME, DETAILS)},
    [NT_RECORDER_RELABEL] = {"Relabel", FIELDS(LABELS)},
    [NT_RECORDER_RESOURCES] = {"Resources",
                               FIELDS(THREADS, DESCRIPTORS, MINOR_FAULTS, MAJOR_FAULTS, CPU_WAIT,
                                      IO_WAIT, CPU_LIMIT, MEMORY_LIMIT, CPU_PRESSURE,
                                      MEMORY_PRESSURE, IO_PRESSURE, CGROUP, CGROUP_CPU_LIMIT)},
    [NT_RECORDER_STACK_SNAPSHOT] = {"StackSnapshot", FIELDS(WHAT, REASON, COUNT, DETAILS)},
    [NT_RECORDER_THREAD_STACK] = {"ThreadStack", FIELDS(NAME, STATE, SYSTEM_CALL, WAIT_CHANNEL)},
    [NT_RECORDER_SAMPLES_LOST] = {"SamplesLost", FIELDS(SINCE, UNTIL, COUNT)},
    [NT_RECORDER_ALLOCATION_BURST] = {"AllocationBurst", FIELDS(SESSION, WHAT, REASON)},
    [NT_RECORDER_CRASH] = {"Crash", FIELDS(CRASH_KIND, CRASH_TYPE, CRASH_MESSAGE, CRASH_STACK,
                                           CRASH_INNER, CAUSE_TYPE, CAUSE_MESSAGE, CAUSE_STACK,
                                           CRASH_SOURCE, CRASH_PROBLEM, CRASH_ADVICE)},
    [NT_RECORDER_FROZEN] = {"Frozen", FIELDS(SINCE, REASON)},
    [NT_RECORDER_HEAP_SNAPSHOT] = {"HeapSnapshot",
                                   FIELDS(STATE, WHAT, REASON, NAME, COUNT, DETAILS)},
};

const char *nt_oom_kill_word(nt_oom_kill kill) {
    static const char *const words[NT_OOM_KILLS] = {
        [NT_OOM_UNKNOWN] = "unknown",     [NT_OOM_NO] = "no",
        [NT_OOM_POSSIBLE] = "possible",   [NT_OOM_LIKELY] = "likely",
        [NT_OOM_CONFIRMED] = "confirmed",
    };

    return words[kill < NT_OOM_KILLS ? kill : NT_OOM_UNKNOWN];
}

nt_oom_kill nt_oom_kill_of(const nt_recorder_event *exit) {
    for (nt_oom_kill kill = 0; exit->oom_kill && kill < NT_OOM_KILLS; kill++)
        if (strcmp(exit->oom_kill, nt_oom_kill_word(kill)) == 0)
            return kill;
    if (exit->oom_kills <= 0)
        return NT_OOM_UNKNOWN;

    bool fits = strcmp(exit->reason, NT_EXIT_EXITED) == 0
                    ? exit->code == KILLED_STATUS
                    : strcmp(exit->reason, NT_EXIT_KILLED) != 0 || exit->code == SIGKILL;
    return fits ? NT_OOM_LIKELY : NT_OOM_NO;
}

static bool is_text(enum field field) {
    return field < STARTED;
}

static bool is_label(enum field field) {
    return field >= LABELS && field < LABELS + NT_PROCESS_LABELS;
}

static const char *name_of(enum field field) {
    return is_label(field) ? nt_process_label_table[field - LABELS].field : fields[field].name;
}

static void *member(const nt_recorder_event *event, enum field field) {
    return is_label(field) ? (void *)&event->labels[field - LABELS]
                           : (char *)event + fields[field].offset;
}

/* Fills `out` with the fields of a kind, every label among them, and ends it with NONE. */
static const enum field *list_fields(nt_recorder_event_kind kind, enum field out[FIELD_COUNT]) {
    size_t count = 0;

    for (const enum field *field = kinds[kind].fields; *field; field++)
        for (unsigned i = 0; i < (*field == LABELS ? NT_PROCESS_LABELS : 1); i++)
            out[count++] = *field + i;
    out[count] = NONE;
    return out;
}

nt_metadata *nt_recorder_event_metadata(nt_recorder_event_kind kind) {
    enum field list[FIELD_COUNT];
    nt_field layout[FIELD_COUNT];
    size_t count = 0;

    for (const enum field *field = list_fields(kind, list); *field; field++)
        layout[count++] = (nt_field){.name = name_of(*field),
                                     .type = is_text(*field) ? NT_TYPE_STRING16 : NT_TYPE_I64};

    nt_metadata *metadata =
        nt_metadata_new(NT_NAME_NETTRACED, kind, kinds[kind].name, (nt_fields){layout, count});
    if (metadata)
        metadata->level = NT_LEVEL_INFORMATIONAL;
    return metadata;
}

void nt_recorder_event_write(nt_buf *out, const nt_recorder_event *event) {
    enum field list[FIELD_COUNT];

    for (const enum field *field = list_fields(event->kind, list); *field; field++) {
        if (!is_text(*field)) {
            nt_buf_put(out, member(event, *field), sizeof(int64_t));
            continue;
        }

        const char *text = *(const char **)member(event, *field);
        size_t limit = fields[*field].limit ?: TEXT_SIZE_MAX;
        nt_text_to_utf16(out, nt_text_prefix(nt_span_of(text ? text : ""), limit));
    }
}

struct reading {
    nt_recorder_event *event;
    enum field fields[FIELD_COUNT];
    const enum field *next; /* This one comes next, unless another release wrote the event. */
    nt_buf *texts;
    size_t offsets[STARTED]; /* Each text begins here in `texts`, which moves as it grows. */
};

static const enum field *find_field(const enum field *list, const char *name) {
    for (; *list; list++)
        if (strcmp(name_of(*list), name) == 0)
            return list;
    return NULL;
}

static int read_value(void *context, const nt_value *value) {
    struct reading *reading = context;
    const enum field *field = find_field(reading->next, value->field->name)
                                  ?: find_field(reading->fields, value->field->name);

    if (!field)
        return 0;
    reading->next = field + 1;
    if (is_text(*field) && value->kind == NT_VALUE_UTF16) {
        reading->offsets[*field] = reading->texts->size;
        nt_text_from_utf16(reading->texts, value->bytes);
        nt_buf_put_u8(reading->texts, 0);
    } else if (!is_text(*field) && value->kind == NT_VALUE_SIGNED) {
        *(int64_t *)member(reading->event, *field) = nt_time_clamp(value->integer);
    }
    return 0;
}

int nt_recorder_event_read(const nt_metadata *metadata, nt_span payload, nt_buf *texts,
                           nt_recorder_event *event) {
    struct reading reading = {.event = event, .texts = texts};

    if (metadata->known_provider != NT_PROVIDER_NETTRACED ||
        metadata->event_id < NT_RECORDER_ATTACH || metadata->event_id >= NT_RECORDER_KINDS)
        return 0;
    *event = (nt_recorder_event){.kind = (nt_recorder_event_kind)metadata->event_id};
    reading.next = list_fields(event->kind, reading.fields);
    nt_buf_clear(texts);
    nt_buf_put_u8(texts, 0);
    if (nt_payload_walk(metadata->fields, payload, sizeof(uint64_t), read_value, &reading) < 0)
        return 0;
    if (texts->failed)
        return -ENOMEM;
    for (enum field field = LABELS; is_text(field); field++)
        *(const char **)member(event, field) = (const char *)texts->data + reading.offsets[field];
    return 1;
}
