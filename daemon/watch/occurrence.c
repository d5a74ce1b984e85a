#include "daemon/watch/occurrence.h"

#include <inttypes.h>
#include <stdio.h>

#include "lib/base/units.h"
#include "lib/decode/layout.h"
#include "lib/decode/render.h"
#include "lib/decode/values.h"
#include "lib/merge/selection.h"

bool occurrence_is_log(const nt_metadata *metadata) {
    return metadata->known_provider == NT_PROVIDER_OTHER &&
           strcmp(metadata->name, "FormattedMessage") == 0 &&
           strcmp(metadata->provider, "Microsoft-Extensions-Logging") == 0;
}

static bool matches_type(const conf_list *patterns, nt_span type) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    if (!patterns->count)
        return true;
    nt_buf_put_span(&text, type);
    return conf_list_matches(patterns, nt_buf_text(&text));
}

/* Unlike with --event, a pattern can also match the id. */
bool occurrence_is_event_of(const nt_metadata *metadata, const conf_condition *when) {
    char id[sizeof("4294967295")];

    if (when->on != CONF_ON_EVENT || !conf_list_passes(&when->provider, metadata->provider))
        return false;
    snprintf(id, sizeof(id), "%" PRIu32, metadata->event_id);
    return nt_patterns_take_event(&when->event, conf_list_matches, metadata) ||
           conf_list_matches(&when->event, id);
}

bool occurrence_matches(const struct occurrence *occurrence, const conf_condition *when) {
    if (!conf_list_passes(&when->service, nt_process_name(nt_record_process(occurrence->record))))
        return false;
    if (when->on == CONF_ON_GC_PAUSE)
        return occurrence->happening->duration >= when->threshold;
    return when->on != CONF_ON_EXCEPTION ||
           matches_type(&when->type, occurrence->happening->exception.type);
}

int64_t occurrence_start(const struct occurrence *occurrence) {
    return occurrence->happening ? occurrence->happening->start : occurrence->record->time;
}

static void describe_pause(const struct occurrence *occurrence, nt_buf *out) {
    const nt_gc *gc = &occurrence->happening->gc;
    const char *reason = nt_style_name(NT_STYLE_GC_REASON, gc->reason);
    char text[NT_UNITS_TEXT_SIZE];

    nt_buf_printf(out, "GC pause of %s", nt_format_duration(occurrence->happening->duration, text));
    if (gc->known)
        nt_buf_printf(out, " (generation %" PRIu32 ", %s)", gc->generation, reason ? reason : "?");
}

static void describe_exception(const struct occurrence *occurrence, nt_buf *out) {
    nt_buf_put_span(out, occurrence->happening->exception.type);
    nt_buf_put_text(out, occurrence->happening->exception.message.size ? ": " : "");
    nt_buf_put_span(out, occurrence->happening->exception.message);
}

static void describe_starvation(const struct occurrence *occurrence, nt_buf *out) {
    nt_buf_printf(out, "thread-pool starvation, now %" PRIu32 " threads",
                  occurrence->happening->pool.threads);
}

static void describe_event(const struct occurrence *occurrence, nt_buf *out) {
    const nt_metadata *metadata = occurrence->record->metadata;

    nt_buf_printf(out, "%s/", metadata->provider);
    nt_layout_put_name(out, metadata);
    nt_buf_put_u8(out, ' ');
    nt_render_text(out, nt_layout_of(metadata).fields, nt_record_payload(occurrence->record));
}

static void describe_log(const struct occurrence *occurrence, nt_buf *out) {
    nt_fields fields = nt_layout_of(occurrence->record->metadata).fields;
    nt_span payload = nt_record_payload(occurrence->record);

    nt_values_text(fields, payload, "LoggerName", out);
    nt_buf_put_text(out, ": ");
    nt_values_text(fields, payload, "FormattedMessage", out);
}

static void describe_exit(const struct occurrence *occurrence, nt_buf *out) {
    const nt_story *exit = occurrence->exit;

    if (strcmp(exit->reason, NT_EXIT_KILLED) == 0)
        nt_buf_printf(out, "killed by signal %" PRId64, exit->code);
    else if (strcmp(exit->reason, NT_EXIT_EXITED) == 0)
        nt_buf_printf(out, "exited with status %" PRId64, exit->code);
    else
        nt_buf_put_text(out, "ended, with an unknown status");
    nt_buf_put_text(out, exit->oom_kills ? ", out of memory" : "");
}

void occurrence_describe(const struct occurrence *occurrence, nt_buf *out) {
    static void (*const describers[])(const struct occurrence *, nt_buf *) = {
        [CONF_ON_GC_PAUSE] = describe_pause,        [CONF_ON_EXCEPTION] = describe_exception,
        [CONF_ON_STARVATION] = describe_starvation, [CONF_ON_LOG] = describe_log,
        [CONF_ON_EVENT] = describe_event,           [CONF_ON_EXIT] = describe_exit,
    };

    describers[occurrence->on](occurrence, out);
}
