#include "cli/lines.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "lib/analysis/crash.h"
#include "lib/base/json.h"
#include "lib/decode/layout.h"
#include "lib/decode/render.h"
#include "lib/decode/scalar.h"
#include "lib/runtime/readable.h"

#define JSON_FRACTION_DIGITS 9
#define TEXT_FRACTION_DIGITS 6
#define FRAME_INDENT "\n    "
#define FRAME_PREFIX FRAME_INDENT "at "

void lines_deinit(lines *format) {
    for (size_t i = 0; i < LINES_STACKS_KEPT; i++) {
        nt_stack_unref(format->kept[i].stack);
        nt_buf_deinit(&format->kept[i].text);
    }
    free(format->folding.items);
    nt_buf_deinit(&format->scratch);
}

static void look_up_second(lines *format, int64_t second) {
    time_t when = (time_t)second;
    struct tm date = {0};

    if (format->json)
        gmtime_r(&when, &date);
    else
        localtime_r(&when, &date);
    strftime(format->date, sizeof(format->date), "%Y-%m-%dT%H:%M:%S.", &date);

    unsigned minutes = (unsigned)labs(date.tm_gmtoff) / 60;
    if (minutes)
        snprintf(format->zone, sizeof(format->zone), "%c%02u:%02u", date.tm_gmtoff < 0 ? '-' : '+',
                 minutes / 60 % 24, minutes % 60);
    else
        snprintf(format->zone, sizeof(format->zone), "Z");
    format->second = second;
}

static void put_time(lines *format, nt_buf *out, int64_t utc) {
    int64_t fraction = nt_time_past(utc, NT_SECOND);
    int64_t second = (utc - fraction) / NT_SECOND;
    char digits[JSON_FRACTION_DIGITS];

    if (second != format->second || !format->date[0])
        look_up_second(format, second);
    for (size_t i = sizeof(digits); i--; fraction /= 10)
        digits[i] = (char)('0' + fraction % 10);
    nt_buf_put_text(out, format->date);
    nt_buf_put(out, digits, format->json ? JSON_FRACTION_DIGITS : TEXT_FRACTION_DIGITS);
    nt_buf_put_text(out, format->zone);
}

static void put_scratch(lines *format, nt_buf *out) {
    nt_text_printable(out, nt_buf_span(&format->scratch));
    out->failed |= format->scratch.failed;
    nt_buf_clear(&format->scratch);
}

static bool is_inferred(const nt_method *method) {
    return method && (method->flags & NT_METHOD_INFERRED);
}

/* This and put_text_frames() return whether any name that they wrote is inferred. */
static bool put_json_frames(lines *format, nt_buf *out, const nt_stack *stack,
                            const nt_symbols *symbols) {
    nt_json json = {.out = out};
    bool inferred = false;

    for (size_t i = 0; i < nt_stack_frames(stack); i++) {
        inferred |= nt_symbols_put_frame(&format->scratch, symbols, stack, i);
        nt_json_drain(&json, NULL, &format->scratch);
    }
    return inferred;
}

/* Fills format->folding, which has the room. Returns as nt_fold_stack() does. */
static bool fold(lines *format, const nt_stack *stack, const nt_symbols *symbols) {
    for (size_t i = 0; i < nt_stack_frames(stack); i++) {
        const nt_method *method = nt_symbols_find(symbols, stack->frames[i]);

        format->folding.items[i] = (nt_fold_frame){0};
        if (method && !nt_method_is_native(method)) {
            nt_method_parts parts = nt_method_name_parts(method->name);

            nt_readable_method(&format->scratch, &parts);
            format->folding.items[i] = nt_fold_frame_of(&parts, nt_buf_span(&format->scratch));
            format->scratch.size = 0;
        }
    }
    return nt_fold_stack(format->folding.items, nt_stack_frames(stack));
}

static bool put_text_frames(lines *format, nt_buf *out, const nt_stack *stack,
                            const nt_symbols *symbols) {
    nt_buf *text = &format->scratch;
    bool inferred = false;

    if (!NT_ARRAY_RESERVE(&format->folding, stack->count)) {
        out->failed = true;
        return false;
    }

    bool resumed = !format->plumbing && fold(format, stack, symbols);
    for (size_t i = 0; i < nt_stack_frames(stack); i++) {
        if (!format->plumbing && format->folding.items[i].folded)
            continue;

        const nt_method *method = nt_symbols_find(symbols, stack->frames[i]);
        if (method && !nt_method_is_native(method)) {
            nt_method_parts parts = nt_method_name_parts(method->name);
            const char *parameters = strchr(parts.signature, '(');
            const nt_location *location = nt_symbols_locate(symbols, method);

            /* A state machine's parameters are not those of the method that it stands for. */
            nt_readable_method(text, &parts);
            if (parameters && !nt_readable_is_state_machine(&parts))
                nt_buf_put_text(text, parameters);
            if (location)
                nt_buf_printf(text, " (from %s:%" PRIu32 ")", location->file, location->line);
            nt_buf_put_text(text, is_inferred(method) ? " (inferred)" : "");
            inferred |= is_inferred(method);
        } else {
            nt_symbols_put_frame(text, symbols, stack, i);
        }
        nt_buf_put_text(out, FRAME_PREFIX);
        put_scratch(format, out);
    }
    if (nt_stack_is_cut(symbols, stack) && !resumed)
        nt_buf_put_text(out, FRAME_PREFIX NT_FRAME_CUT);
    return inferred;
}

/* Naming frames is most of the work, and the same few stacks come again and again. */
static bool put_stack(lines *format, nt_buf *out, const nt_record *record) {
    const nt_symbols *symbols = &nt_record_process(record)->symbols;
    nt_stack *stack = record->stack;
    lines_stack *kept = &format->kept[(uintptr_t)stack / sizeof(*stack) % LINES_STACKS_KEPT];
    bool inferred = false;

    if (kept->stack != stack || kept->revision != symbols->revision ||
        kept->methods != symbols->methods.count) {
        nt_stack_unref(kept->stack);
        nt_buf_clear(&kept->text);
        inferred = format->json ? put_json_frames(format, &kept->text, stack, symbols)
                                : put_text_frames(format, &kept->text, stack, symbols);

        /* An inferred name can become exact without either of the two changing. */
        kept->stack = inferred ? NULL : nt_stack_ref(stack);
        kept->revision = symbols->revision;
        kept->methods = symbols->methods.count;
    }
    nt_buf_put_span(out, nt_buf_span(&kept->text));
    out->failed |= kept->text.failed;
    return inferred;
}

static void put_json_stack(lines *format, nt_json *json, const nt_record *record) {
    const nt_symbols *symbols = &nt_record_process(record)->symbols;

    nt_json_open(json, "stack", '[');
    if (record->stack && put_stack(format, json->out, record)) {
        nt_json_close(json, ']');
        nt_json_open(json, "inferred", '[');
        for (size_t i = 0; i < record->stack->count; i++)
            if (is_inferred(nt_symbols_find(symbols, record->stack->frames[i])))
                nt_json_number(json, NULL, i);
    }
    nt_json_close(json, ']');
    if (nt_stack_is_cut(symbols, record->stack))
        nt_json_bool(json, "stack_cut", true);
}

static void put_activity(nt_buf *out, const char *before, const nt_guid *id,
                         const nt_record *record, const char *after) {
    nt_buf_put_text(out, before);
    nt_scalar_put_activity(out, id, nt_record_process(record)->identity.pid);
    nt_buf_put_text(out, after);
}

static void put_json(lines *format, nt_buf *out, const nt_record *record, int64_t utc) {
    const nt_process *process = nt_record_process(record);
    const nt_metadata *metadata = record->metadata;
    const nt_event_labels *labels = record->labels;
    nt_json *json = &(nt_json){.out = out};

    nt_json_open(json, NULL, '{');
    nt_buf_put_u8(nt_json_value(json, "time"), '"');
    put_time(format, out, utc);
    nt_buf_put_u8(out, '"');
    if (process->host)
        nt_json_text(json, "host", process->host);
    nt_json_number(json, "pid", process->identity.pid);
    nt_json_number(json, "tid", nt_thread_id(record->thread));
    nt_json_text(json, "process", nt_process_name(process));
    if (metadata) {
        nt_json_text(json, "provider", metadata->provider);
        nt_layout_put_name(&format->scratch, metadata);
        nt_json_drain(json, "event", &format->scratch);
        nt_json_number(json, "id", metadata->event_id);
        nt_json_number(json, "level", metadata->level);
        if (labels && !nt_guid_is_zero(&labels->activity))
            put_activity(nt_json_value(json, "activity"), "\"", &labels->activity, record, "\"");
        if (labels && !nt_guid_is_zero(&labels->related_activity))
            put_activity(nt_json_value(json, "related_activity"), "\"", &labels->related_activity,
                         record, "\"");
        nt_render_json(nt_json_value(json, "fields"), nt_layout_of(metadata).fields,
                       nt_record_payload(record));
    } else {
        nt_json_text(json, "provider", NT_NAME_NETTRACED);
        nt_json_text(json, "event", LINES_LOST_EVENT);
        nt_json_number(json, "id", 0);
        nt_json_number(json, "level", NT_LEVEL_WARNING);
        nt_json_open(json, "fields", '{');
        nt_json_number(json, "count", record->lost);
        nt_json_close(json, '}');
    }
    put_json_stack(format, json, record);
    nt_json_close(json, '}');
}

/* Its fields hold whole stacks, which would make one unreadable line. False for any other event. */
static bool put_crash(lines *format, nt_buf *out, const nt_record *record) {
    NT_CLEANUP(nt_buf_deinit) nt_buf texts = {0};
    nt_recorder_event event;

    if (!nt_record_is_from_recorder(record) || record->metadata->event_id != NT_RECORDER_CRASH ||
        nt_recorder_event_read(record->metadata, nt_record_payload(record), &texts, &event) <= 0)
        return false;
    nt_crash_describe(&format->scratch, &event.crash, true);
    put_scratch(format, out);
    if (!format->stacks)
        return true;
    nt_crash_put_stack(out, event.crash.stack, FRAME_INDENT, "at ");
    if (*event.crash.cause_type) {
        nt_buf_put_text(out, "\n  caused by ");
        nt_text_printable(out, nt_span_of(event.crash.cause_type));
        nt_crash_put_stack(out, event.crash.cause_stack, FRAME_INDENT, "at ");
    }
    return true;
}

static void put_text_event(lines *format, nt_buf *out, const nt_record *record) {
    const nt_metadata *metadata = record->metadata;
    nt_layout layout = nt_layout_of(metadata);

    /* The runtime's own events go without their provider, whose name is long and adds nothing. */
    if (metadata->name[0] || !layout.name[0]) {
        nt_buf_put_text(&format->scratch, metadata->provider);
        nt_buf_put_u8(&format->scratch, '/');
    }
    nt_layout_put_name(&format->scratch, metadata);
    put_scratch(format, out);
    if (record->labels && !nt_guid_is_zero(&record->labels->activity))
        put_activity(out, " [", &record->labels->activity, record, "]");

    size_t without_fields = out->size;
    nt_buf_put_u8(out, ' ');
    if (!put_crash(format, out, record))
        nt_render_text(out, layout.fields, nt_record_payload(record));
    if (out->size == without_fields + 1)
        out->size = without_fields;
}

static void put_text(lines *format, nt_buf *out, const nt_record *record, int64_t utc) {
    const nt_process *process = nt_record_process(record);

    put_time(format, out, utc);
    nt_buf_put_u8(out, ' ');
    nt_text_printable(out, nt_span_of(nt_process_name(process)));
    nt_buf_put_u8(out, '[');
    nt_buf_put_decimal(out, process->identity.pid);
    if (nt_thread_id(record->thread)) {
        nt_buf_put_u8(out, '/');
        nt_buf_put_decimal(out, nt_thread_id(record->thread));
    }
    nt_buf_put_text(out, "] ");
    if (record->metadata)
        put_text_event(format, out, record);
    else
        nt_buf_printf(out, NT_NAME_NETTRACED "/" LINES_LOST_EVENT " count=%u", record->lost);
    if (format->stacks && record->stack)
        put_stack(format, out, record);
}

void lines_put(lines *format, nt_buf *out, const nt_record *record, int64_t utc) {
    if (format->json)
        put_json(format, out, record, utc);
    else
        put_text(format, out, record, utc);
    nt_buf_put_u8(out, '\n');
}
