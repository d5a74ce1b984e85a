#include "cli/lines.h"

#include <stdio.h>
#include <time.h>

#include "lib/base/text.h"
#include "lib/decode/layout.h"
#include "lib/decode/render.h"
#include "lib/decode/scalar.h"

#define JSON_FRACTION_DIGITS 9
#define TEXT_FRACTION_DIGITS 6

void lines_deinit(lines *format) {
    for (size_t i = 0; i < LINES_STACKS_KEPT; i++) {
        nt_stack_unref(format->kept[i].stack);
        nt_buf_deinit(&format->kept[i].text);
    }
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
    if (format->json)
        nt_text_json(out, nt_buf_span(&format->scratch));
    else
        nt_text_printable(out, nt_buf_span(&format->scratch));
    out->failed |= format->scratch.failed;
    nt_buf_clear(&format->scratch);
}

static bool is_inferred(const nt_method *method) {
    return method && (method->flags & NT_METHOD_INFERRED);
}

/* Returns whether any name is inferred. */
static bool put_frames(lines *format, nt_buf *out, const nt_stack *stack,
                       const nt_symbols *symbols) {
    bool any_inferred = false;

    for (size_t i = 0; i < stack->count; i++) {
        bool inferred = nt_symbols_put_frame(&format->scratch, symbols, stack->frames[i]);

        nt_buf_put_text(out, !format->json ? "\n    at " : i ? "," : "");
        put_scratch(format, out);
        if (inferred && !format->json)
            nt_buf_put_text(out, " (inferred)");
        any_inferred |= inferred;
    }
    return any_inferred;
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
        inferred = put_frames(format, &kept->text, stack, symbols);

        /* An inferred name can become exact without either of the two changing. */
        kept->stack = inferred ? NULL : nt_stack_ref(stack);
        kept->revision = symbols->revision;
        kept->methods = symbols->methods.count;
    }
    nt_buf_put_span(out, nt_buf_span(&kept->text));
    out->failed |= kept->text.failed;
    return inferred;
}

static void put_json_stack(lines *format, nt_buf *out, const nt_record *record) {
    const char *separator = "],\"inferred\":[";

    nt_buf_put_text(out, ",\"stack\":[");
    bool inferred = record->stack && put_stack(format, out, record);
    for (size_t i = 0; inferred && i < record->stack->count; i++) {
        if (!is_inferred(
                nt_symbols_find(&nt_record_process(record)->symbols, record->stack->frames[i])))
            continue;
        nt_buf_put_text(out, separator);
        nt_scalar_put_unsigned(out, i);
        separator = ",";
    }
    nt_buf_put_u8(out, ']');
}

static void put_activity(nt_buf *out, const char *before, const nt_guid *id,
                         const nt_record *record, const char *after) {
    if (nt_guid_is_zero(id))
        return;
    nt_buf_put_text(out, before);
    nt_scalar_put_activity(out, id, nt_record_process(record)->identity.pid);
    nt_buf_put_text(out, after);
}

static void put_json_event(lines *format, nt_buf *out, const nt_record *record) {
    const nt_metadata *metadata = record->metadata;

    nt_buf_put_text(out, ",\"provider\":");
    nt_text_json(out, nt_span_of(metadata->provider));
    nt_buf_put_text(out, ",\"event\":");
    nt_layout_put_name(&format->scratch, metadata);
    put_scratch(format, out);
    nt_buf_put_text(out, ",\"id\":");
    nt_scalar_put_unsigned(out, metadata->event_id);
    nt_buf_put_text(out, ",\"level\":");
    nt_scalar_put_unsigned(out, metadata->level);
    if (record->labels) {
        put_activity(out, ",\"activity\":\"", &record->labels->activity, record, "\"");
        put_activity(out, ",\"related_activity\":\"", &record->labels->related_activity, record,
                     "\"");
    }
    nt_buf_put_text(out, ",\"fields\":");
    nt_render_json(out, nt_layout_of(metadata).fields, nt_record_payload(record));
}

static void put_json(lines *format, nt_buf *out, const nt_record *record, int64_t utc) {
    const nt_process *process = nt_record_process(record);

    nt_buf_put_text(out, "{\"time\":\"");
    put_time(format, out, utc);
    nt_buf_put_u8(out, '"');
    if (process->host) {
        nt_buf_put_text(out, ",\"host\":");
        nt_text_json(out, nt_span_of(process->host));
    }
    nt_buf_put_text(out, ",\"pid\":");
    nt_scalar_put_unsigned(out, process->identity.pid);
    nt_buf_put_text(out, ",\"tid\":");
    nt_scalar_put_unsigned(out, nt_thread_id(record->thread));
    nt_buf_put_text(out, ",\"process\":");
    nt_text_json(out, nt_span_of(nt_process_name(process)));
    if (record->metadata)
        put_json_event(format, out, record);
    else
        nt_buf_printf(out,
                      ",\"provider\":\"" NT_NAME_NETTRACED "\",\"event\":\"" LINES_LOST_EVENT
                      "\",\"id\":0,\"level\":3,\"fields\":{\"count\":%u}",
                      record->lost);
    put_json_stack(format, out, record);
    nt_buf_put_u8(out, '}');
}

static void put_text_event(lines *format, nt_buf *out, const nt_record *record) {
    const nt_metadata *metadata = record->metadata;
    nt_layout layout = nt_layout_of(metadata);

    /* The names from the tables say enough, and their providers' are long. */
    if (metadata->name[0] || !layout.name[0]) {
        nt_buf_put_text(&format->scratch, metadata->provider);
        nt_buf_put_u8(&format->scratch, '/');
    }
    nt_layout_put_name(&format->scratch, metadata);
    put_scratch(format, out);
    if (record->labels)
        put_activity(out, " [", &record->labels->activity, record, "]");

    size_t without_fields = out->size;
    nt_buf_put_u8(out, ' ');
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
    nt_scalar_put_unsigned(out, process->identity.pid);
    if (nt_thread_id(record->thread)) {
        nt_buf_put_u8(out, '/');
        nt_scalar_put_unsigned(out, nt_thread_id(record->thread));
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
