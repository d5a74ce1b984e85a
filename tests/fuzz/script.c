#include "tests/fuzz/script.h"

#include "lib/analysis/request-events.h"
#include "lib/analysis/topics.h"
#include "lib/base/text.h"
#include "lib/decode/layout.h"
#include "lib/merge/process.h"
#include "lib/nettrace/metadata-codec.h"
#include "lib/nettrace/writer.h"
#include "tests/fuzz/fuzz.h"

#define SEPARATOR 0xfe
#define EVENTS_MAX 256
#define THREADS 8
#define ELEMENTS_MAX 4
#define FRAMES_MAX 8
#define EVENT_ID_LIMIT 320
#define VERSION_LIMIT 6

#define FIELDS(array)                                                                              \
    { array, NT_COUNT(array) }
#define TEXT(text)                                                                                 \
    { .name = (text), .type = NT_TYPE_STRING16 }
#define RUNTIME(event)                                                                             \
    { .provider = NT_NAME_RUNTIME, .id = NT_CLR_##event }
#define RUNDOWN(event)                                                                             \
    { .provider = NT_NAME_RUNDOWN, .id = NT_DC_##event }

/* The bits of an event's flags. */
enum {
    THREAD_MASK = THREADS - 1,
    HAS_STACK = 0x08,
    HAS_ACTIVITY = 0x10,
    IS_LATE = 0x20,
    FOLLOWS_LOSS = 0x40,
    IS_CUT = 0x80,
};

static const nt_field mean[] = {TEXT("Name"),
                                TEXT("DisplayUnits"),
                                TEXT("Metadata"),
                                {.name = "Mean", .type = NT_TYPE_F64},
                                {.name = "Count", .type = NT_TYPE_I32}};
static const nt_field increment[] = {TEXT("Name"), {.name = "Increment", .type = NT_TYPE_F64}};
static const nt_field level[] = {{"Payload", NT_TYPE_OBJECT, 0, FIELDS(mean)}};
static const nt_field increase[] = {{"Payload", NT_TYPE_OBJECT, 0, FIELDS(increment)}};
static const nt_field meter[] = {TEXT("meterName"), TEXT("instrumentName"), TEXT("unit"),
                                 TEXT("tags"),      TEXT("rate"),           TEXT("quantiles")};
static const nt_field logged[] = {TEXT("LoggerName"), TEXT("FormattedMessage")};
static const nt_field request[] = {TEXT("path"), {.name = "size", .type = NT_TYPE_I64}};
static const nt_field call[] = {TEXT("host"),
                                TEXT("address"),
                                {.name = "statusCode", .type = NT_TYPE_I32},
                                {.name = "timeOnQueueMilliseconds", .type = NT_TYPE_F64}};
static const nt_field command[] = {TEXT("sql"), {.name = "objectId", .type = NT_TYPE_I32}};
static const nt_field histogram[] = {TEXT("instrumentName"),
                                     TEXT("tags"),
                                     TEXT("quantiles"),
                                     {.name = "count", .type = NT_TYPE_I32},
                                     {.name = "sum", .type = NT_TYPE_F64}};

/* Without a provider, it is the recorder event of that id. */
static const struct kind {
    const char *provider;
    uint32_t id;
    const char *name;
    nt_fields fields;
} kinds[] = {
    RUNTIME(GC_SUSPEND_START),
    RUNTIME(GC_SUSPEND_STOP),
    RUNTIME(GC_START),
    RUNTIME(GC_STOP),
    RUNTIME(GC_HEAP_STATS),
    RUNTIME(GC_RESTART_STOP),
    RUNTIME(GC_ALLOCATION_TICK),
    RUNTIME(ALLOCATION_SAMPLED),
    RUNTIME(EXCEPTION_THROWN),
    RUNTIME(POOL_ADJUSTMENT),
    RUNTIME(CONTENTION_START),
    RUNTIME(CONTENTION_STOP),
    RUNTIME(WAIT_START),
    RUNTIME(WAIT_STOP),
    RUNTIME(JIT_STARTED),
    RUNTIME(METHOD_LOAD_VERBOSE),
    RUNTIME(METHOD_UNLOAD_VERBOSE),
    RUNTIME(R2R_ENTRY_POINT),
    RUNTIME(MODULE_LOAD),
    RUNTIME(MODULE_UNLOAD),
    RUNDOWN(METHOD_STOP_VERBOSE),
    RUNDOWN(MODULE_STOP),
    RUNDOWN(RUNTIME),
    {.provider = NT_NAME_SAMPLER, .id = NT_SAMPLER_SAMPLE},
    {.provider = NT_NAME_EVENTPIPE, .id = NT_EVENTPIPE_PROCESS_INFO},
    {"Acme", 1, "RequestStart", FIELDS(request)},
    {"Acme", 2, "RequestStop", {0}},
    {"Acme", 3, NT_NAME_EVENT_COUNTERS, FIELDS(level)},
    {"Acme", 3, NT_NAME_EVENT_COUNTERS, FIELDS(increase)},
    {NT_NAME_METRICS, 4, "CounterRateValuePublished", FIELDS(meter)},
    {NT_NAME_METRICS, 6, "HistogramValuePublished", FIELDS(meter)},
    {"Microsoft-Extensions-Logging", 1, "FormattedMessage", FIELDS(logged)},
    {"Microsoft-Diagnostics-DiagnosticSource", 11, "ActivityStart", {0}},
    {"Microsoft-Diagnostics-DiagnosticSource", 12, "ActivityStop", {0}},
    {.id = NT_RECORDER_ATTACH},
    {.id = NT_RECORDER_DETACH},
    {.id = NT_RECORDER_SESSION_START},
    {.id = NT_RECORDER_SESSION_STOP},
    {.id = NT_RECORDER_SHED},
    {.id = NT_RECORDER_EXIT},
    {.id = NT_RECORDER_GAP},
    {.id = NT_RECORDER_DISCARDED},
    {.id = NT_RECORDER_LATE},
    {.id = NT_RECORDER_TRIGGER},
    {.id = NT_RECORDER_USAGE},
    {.id = NT_RECORDER_RESOURCES},
    {.id = NT_RECORDER_STACK_SNAPSHOT},
    {.id = NT_RECORDER_THREAD_STACK},
    {.id = NT_RECORDER_STILL_OPEN},
    {NT_NAME_HOSTING, 3, "RequestStart", FIELDS(request)},
    {NT_NAME_HOSTING, 4, "RequestStop", {0}},
    {NT_NAME_HOSTING, 5, "UnhandledException", {0}},
    {"System.Net.Http", 1, "RequestStart", FIELDS(call)},
    {"System.Net.Http", 2, "RequestStop", FIELDS(call)},
    {"System.Net.Http", 6, "RequestLeftQueue", FIELDS(call)},
    {"System.Net.Sockets", 1, "ConnectStart", FIELDS(call)},
    {"Npgsql.Sql", 3, "CommandStart", FIELDS(command)},
    {"Npgsql.Sql", 4, "CommandStop", {0}},
    {"Microsoft.Data.SqlClient.EventSource", 1, "BeginExecute", FIELDS(command)},
    {"Microsoft.Data.SqlClient.EventSource", 2, "EndExecute", FIELDS(command)},
    {"Microsoft-Diagnostics-DiagnosticSource", 6, "Activity2Start", {0}},
    {"Microsoft-Diagnostics-DiagnosticSource", 7, "Activity2Stop", {0}},
    {NT_NAME_METRICS, 6, "HistogramValuePublished", FIELDS(histogram)},
    RUNTIME(GC_PER_HEAP_HISTORY),
    RUNTIME(GC_DYNAMIC),
    {.id = NT_RECORDER_ALLOCATION_BURST},
};

static const char *const words[] = {
    "",
    "a",
    NT_EXIT_EXITED,
    NT_EXIT_KILLED,
    "1e308",
    "0.5=12;0,95=80",
    "</script><!--\"\\;\n\033[2J\xc2\x9b\xe2\x80\xae\xf0\x9f\x98\x80",
    "void  (class System.String,int32[])",
    "dotnet /srv/Orders.dll --port 80",
    (NT_NAME_RUNTIME ":0x1C001:4"),
    (NT_NAME_RUNTIME ":0xFFFFFFFFFFFF:5," NT_NAME_SAMPLER ",Acme:0:5:EventCounterIntervalSec=1"),
    "request",
    NT_NAME_HOSTING,
    "http.server.request.duration",
    "InterNetworkV6:28:{31,144,0,0,0,0,254,128}",
};

struct script {
    nt_cursor in;
    bool has_recorder_events;
    nt_span service;
    nt_writer writer;
    nt_writer_event event;
    nt_buf scratch;
    uint32_t threads[THREADS];
    uint32_t sequences[THREADS];
    struct type {
        nt_metadata *metadata;
        uint32_t id;
    } types[NT_COUNT(kinds) + 1]; /* the last is made anew each time */
};

/* Most are small, so that ids and addresses meet, and the rest are of any magnitude. */
static uint64_t take_number(nt_cursor *in) {
    uint8_t form = nt_cursor_u8(in);

    if (form < 0x40)
        return form;
    if (form < 0x80)
        return UINT64_C(1) << (form % 64);
    if (form < 0xc0)
        return (UINT64_C(1) << (form % 64)) - 1;
    return form < 0xff ? UINT64_MAX << (form % 64) : nt_cursor_u64(in);
}

static int64_t take_time(nt_cursor *in) {
    return (int64_t)(take_number(in) & NT_TIME_MAX);
}

static nt_span take_text(nt_cursor *in) {
    size_t form = nt_cursor_u8(in);

    if (form < 0xe0)
        return nt_span_of(words[form % NT_COUNT(words)]);
    return nt_cursor_take(in, form - 0xe0);
}

static void put_real(nt_cursor *in, nt_buf *out, nt_type type) {
    uint64_t bits = take_number(in);
    double real = (double)(int64_t)bits;

    if (type == NT_TYPE_F32)
        nt_buf_put_u32(out, (uint32_t)bits);
    else if (nt_cursor_u8(in) % 2)
        nt_buf_put_u64(out, bits);
    else
        nt_buf_put(out, &real, sizeof(real));
}

static size_t size_of(nt_type type) {
    switch (type) {
    case NT_TYPE_U8:
    case NT_TYPE_BOOL8:
        return sizeof(uint8_t);
    case NT_TYPE_U16:
        return sizeof(uint16_t);
    case NT_TYPE_BOOL32:
    case NT_TYPE_I32:
    case NT_TYPE_U32:
        return sizeof(uint32_t);
    case NT_TYPE_GUID:
        return NT_GUID_SIZE;
    default:
        return sizeof(uint64_t);
    }
}

/* A counted array is left empty, and so fits only a count of zero. */
static void put_fields(nt_cursor *in, nt_buf *out, nt_fields fields) {
    for (size_t i = 0; i < fields.count; i++) {
        const nt_field *field = &fields.items[i];

        if (field->type == NT_TYPE_STRING16) {
            nt_text_to_utf16(out, take_text(in));
        } else if (field->type == NT_TYPE_F32 || field->type == NT_TYPE_F64) {
            put_real(in, out, field->type);
        } else if (field->type == NT_TYPE_ARRAY) {
            uint16_t count = nt_cursor_u8(in) % ELEMENTS_MAX;

            for (nt_buf_put_u16(out, count); count > 0; count--)
                put_fields(in, out, field->children);
        } else if (field->type == NT_TYPE_OBJECT) {
            put_fields(in, out, field->children);
        } else if (field->type != NT_TYPE_COUNTED_ARRAY) {
            nt_buf_put(out, (uint64_t[2]){take_number(in)}, size_of(field->type));
        }
    }
}

/* Any other event of the runtime, or one with any names. */
static nt_metadata *invent_metadata(nt_cursor *in) {
    uint32_t id = nt_cursor_u16(in) % (2 * EVENT_ID_LIMIT);

    if (id < EVENT_ID_LIMIT)
        return nt_metadata_new(NT_NAME_RUNTIME, id, "", (nt_fields){0});

    char *provider = nt_text_copy(take_text(in));
    char *name = nt_text_copy(take_text(in));
    REQUIRE(provider && name);

    const nt_field field = TEXT(name);
    nt_metadata *metadata = nt_metadata_new(provider, id, name, (nt_fields){&field, 1});
    free(provider);
    free(name);
    return metadata;
}

static nt_metadata *make_metadata(struct script *script, const struct kind *kind) {
    if (kind->provider)
        return nt_metadata_new(kind->provider, kind->id, kind->name ?: "", kind->fields);
    return script->has_recorder_events ? nt_recorder_event_metadata(kind->id)
                                       : invent_metadata(&script->in);
}

/* The first event of a kind decides its version. */
static const struct type *take_type(struct script *script) {
    size_t index = nt_cursor_u8(&script->in) % NT_COUNT(script->types);
    uint8_t version = nt_cursor_u8(&script->in) % VERSION_LIMIT;
    struct type *type = &script->types[index];
    bool listed = index < NT_COUNT(kinds);

    if (type->metadata && listed)
        return type;
    nt_metadata_unref(type->metadata);
    type->metadata = listed ? make_metadata(script, &kinds[index]) : invent_metadata(&script->in);
    REQUIRE(type->metadata);
    type->metadata->version = version;
    nt_buf_clear(&script->scratch);
    nt_metadata_write_v6(&script->scratch, type->metadata, type->metadata->event_id);
    type->id = nt_writer_add_metadata(&script->writer, nt_buf_span(&script->scratch));
    return type;
}

static void put_pair(nt_buf *out, const char *key, nt_span value) {
    nt_buf_put_u8(out, NT_THREAD_INFO_KEY_VALUE);
    nt_buf_put_string(out, nt_span_of(key));
    nt_buf_put_string(out, value);
}

/* Four threads of one process, two of another, one of a foreign trace, and the host's row. */
static uint32_t add_thread(struct script *script, unsigned index) {
    static const uint64_t pids[THREADS] = {42, 42, 42, 42, 43, 43, 44, 0};
    uint64_t pid = script->has_recorder_events ? pids[index] : pids[0];
    nt_buf *info = &script->scratch;

    nt_buf_clear(info);
    nt_buf_put_u8(info, NT_THREAD_INFO_PID);
    nt_buf_put_varuint(info, pid);
    nt_buf_put_u8(info, NT_THREAD_INFO_TID);
    nt_buf_put_varuint(info, pid ? index : 0);
    if (pid != 44) {
        put_pair(info, NT_ROW_BOOT_ID, nt_span_of("b007"));
        put_pair(info, NT_ROW_START_TIME, nt_span_of("1"));
        put_pair(info, NT_ROW_SERVICE, script->service);
    }
    return nt_writer_add_thread(&script->writer, nt_buf_span(info));
}

static uint32_t add_stack(struct script *script) {
    nt_stack *stack = nt_stack_new(1 + nt_cursor_u8(&script->in) % FRAMES_MAX);

    REQUIRE(stack);
    for (size_t i = 0; i < stack->count; i++)
        stack->frames[i] = take_number(&script->in);

    uint32_t id = nt_writer_add_stack(&script->writer, stack);
    nt_stack_unref(stack);
    return id;
}

/* From 0x80 on, the byte becomes a short path such as EventSource makes, with its checksum. */
static void put_activity(nt_guid *id, uint8_t byte) {
    uint32_t parts[4] = {
        byte < 0x80 ? byte : (0x11U + (byte & 1U)) | (byte & 0x06U) << 11 | (byte & 0x78U) << 5};

    parts[3] = byte < 0x80 ? 0 : parts[0] + 0x599D99AD;
    memcpy(id, parts, sizeof(parts));
}

static uint32_t add_labels(struct script *script, unsigned flags) {
    nt_event_labels labels = {.late = flags & IS_LATE};

    if (flags & HAS_ACTIVITY)
        put_activity(&labels.activity, nt_cursor_u8(&script->in));
    if (labels.late)
        labels.original_time = script->event.time - take_time(&script->in);
    nt_buf_clear(&script->scratch);
    nt_event_labels_write(&script->scratch, &labels);
    return script->scratch.size
               ? nt_writer_add_labels(&script->writer, nt_buf_span(&script->scratch))
               : 0;
}

/* Its kind, version, flags and delay, what the flags call for, and its fields. The rest is zeros.
 */
static void add_event(struct script *script) {
    const struct type *type = take_type(script);
    unsigned flags = nt_cursor_u8(&script->in);
    unsigned thread = flags & THREAD_MASK;
    nt_writer_event *event = &script->event;
    nt_buf *payload = &script->scratch;

    event->time = nt_time_clamp(event->time + take_time(&script->in));
    if (!script->threads[thread])
        script->threads[thread] = add_thread(script, thread);
    event->metadata = type->id;
    event->thread = event->capture = script->threads[thread];
    event->sequence = script->sequences[thread] += flags & FOLLOWS_LOSS ? 3 : 1;
    event->stack = flags & HAS_STACK ? add_stack(script) : 0;
    event->labels = add_labels(script, flags);
    nt_buf_clear(payload);
    put_fields(&script->in, payload, nt_layout_of(type->metadata).fields);
    event->size = (uint32_t)payload->size;
    if (flags & IS_CUT)
        event->size = nt_cursor_u8(&script->in) % (event->size + 1);
    nt_writer_add_event(&script->writer, event, nt_buf_text(payload));
}

/* Parts are separated rather than counted, so that a change to one leaves the others as they are.
 */
static nt_cursor take_part(nt_cursor *all) {
    const uint8_t *end = memchr(all->at, SEPARATOR, nt_cursor_left(all));
    nt_cursor part = nt_cursor_child(all, (size_t)((end ? end : all->end) - all->at));

    nt_cursor_take(all, end != NULL);
    return part;
}

void script_write(nt_span bytes, bool has_recorder_events, nt_buf *out) {
    nt_cursor all = nt_cursor_over(bytes.data, bytes.size);
    struct script script = {.in = take_part(&all), .has_recorder_events = has_recorder_events};
    nt_header header = {.pointer_size = sizeof(uint64_t), .clock.utc = take_time(&script.in)};

    script.service = take_text(&script.in);
    nt_writer_begin(&script.writer, &header);
    for (size_t i = 0; i == 0 || (i < EVENTS_MAX && nt_cursor_left(&all)); i++) {
        script.in = take_part(&all);
        add_event(&script);
    }
    nt_writer_end(&script.writer);
    REQUIRE(nt_writer_status(&script.writer) == 0);
    nt_buf_put_span(out, nt_buf_span(&script.writer.out));
    nt_writer_deinit(&script.writer);
    nt_buf_deinit(&script.scratch);
    for (size_t i = 0; i < NT_COUNT(script.types); i++)
        nt_metadata_unref(script.types[i].metadata);
}
