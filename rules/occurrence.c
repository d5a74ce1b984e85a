#include "rules/occurrence.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <xxhash.h>

#include "lib/analysis/crash.h"
#include "lib/base/units.h"
#include "lib/decode/layout.h"
#include "lib/decode/render.h"
#include "lib/decode/values.h"
#include "lib/merge/selection.h"

bool occurrence_is_log(const nt_metadata *metadata) {
    return metadata->known_provider == NT_PROVIDER_OTHER &&
           (strcmp(metadata->name, "FormattedMessage") == 0 ||
            strcmp(metadata->name, "MessageJson") == 0) &&
           strcmp(metadata->provider, "Microsoft-Extensions-Logging") == 0;
}

bool occurrence_repeats_log(struct recent_logs *recent, const nt_record *record) {
    static const char *const names[] = {"Level", "LoggerName", "EventId"};
    uint64_t thread = nt_thread_id(record->thread) ^ nt_record_process(record)->identity.pid << 32;
    uint64_t *latest = &recent->hashes[XXH3_64bits(&thread, sizeof(thread)) % RECENT_LOGS];
    nt_value values[NT_COUNT(names)];
    uint64_t hash = thread;

    nt_values_get(nt_layout_of(record->metadata).fields, nt_record_payload(record), names, values,
                  NT_COUNT(names));
    for (size_t i = 0; i < NT_COUNT(values); i++)
        hash = XXH3_64bits_withSeed(values[i].bytes.data, values[i].bytes.size, hash);

    bool is_json = strcmp(record->metadata->name, "MessageJson") == 0;
    bool repeats = is_json && *latest == hash;
    *latest = is_json ? 0 : hash;
    return repeats;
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

bool occurrence_reaches_level(nt_derived *reading, const conf_condition *when,
                              struct level *level) {
    double share = (double)when->share / (100 * CONF_PERCENT);
    bool above;

    if (when->on == CONF_ON_CPU && reading->usage.cores < 0)
        return false;
    if (when->on == CONF_ON_CPU)
        above = reading->usage.cores >= share;
    else if (when->size)
        above = reading->memory.rss >= when->size;
    else
        above = (double)reading->memory.rss >= share * (double)reading->memory.limit;

    if (!above || !level->above)
        *level = (struct level){.above = above, .since = reading->start};
    reading->began = level->since;
    if (!above || level->announced ||
        (when->on == CONF_ON_CPU && nt_derived_age(reading) < when->lasting))
        return false;
    return level->announced = true;
}

/*
 * A wait or a request matches once: when it is first seen past the threshold, whether or not it has
 * ended.
 */
static bool has_just_passed(const nt_derived *wait, int64_t threshold) {
    return nt_derived_age(wait) >= threshold && (!wait->peeked || wait->peeked < threshold);
}

/* A pattern can match the whole route, as "GET /orders" does, or its path alone. */
static bool is_slow_request(const nt_derived *request, const conf_condition *when) {
    const char *space = strchr(request->route, ' ');

    return request->request.outcome.certain && has_just_passed(request, when->duration) &&
           (conf_list_passes(&when->route, request->route) ||
            (space && conf_list_matches(&when->route, space + 1)));
}

bool occurrence_matches(const struct occurrence *occurrence, const conf_condition *when) {
    if (!conf_list_passes(&when->service, nt_process_name(nt_derived_process(occurrence->derived))))
        return false;
    if (when->on == CONF_ON_GC_PAUSE)
        return occurrence->derived->duration >= when->duration;
    if (when->on == CONF_ON_LOCK_WAIT)
        return has_just_passed(occurrence->derived, when->duration);
    if (when->on == CONF_ON_SLOW_REQUEST)
        return is_slow_request(occurrence->derived, when);
    return when->on != CONF_ON_EXCEPTION ||
           matches_type(&when->type, occurrence->derived->exception.type);
}

static void describe_pause(const struct occurrence *occurrence, nt_buf *out) {
    const nt_gc *gc = &occurrence->derived->gc;
    const char *reason = nt_style_name(NT_STYLE_GC_REASON, gc->reason);
    char text[NT_UNITS_TEXT_SIZE];

    nt_buf_printf(out, "GC pause of %s", nt_format_duration(occurrence->derived->duration, text));
    if (gc->known)
        nt_buf_printf(out, " (generation %" PRIu32 ", %s)", gc->generation, reason ? reason : "?");
}

static void describe_exception(const struct occurrence *occurrence, nt_buf *out) {
    nt_buf_put_span(out, occurrence->derived->exception.type);
    nt_buf_put_text(out, occurrence->derived->exception.message.size ? ": " : "");
    nt_buf_put_span(out, occurrence->derived->exception.message);
}

static void describe_starvation(const struct occurrence *occurrence, nt_buf *out) {
    nt_buf_printf(out, "thread-pool starvation, now %" PRIu32 " threads",
                  occurrence->derived->pool.threads);
}

static void describe_event(const struct occurrence *occurrence, nt_buf *out) {
    const nt_metadata *metadata = occurrence->derived->record->metadata;

    nt_buf_printf(out, "%s/", metadata->provider);
    nt_layout_put_name(out, metadata);
    nt_buf_put_u8(out, ' ');
    nt_render_text(out, nt_layout_of(metadata).fields,
                   nt_record_payload(occurrence->derived->record));
}

/* Adds the type and the message from a MessageJson's ExceptionJson, if it has any. */
static void describe_logged_exception(nt_fields fields, nt_span payload, nt_buf *out) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    if (!nt_values_text(fields, payload, "ExceptionJson", &text))
        return;

    json_t *exception = json_loads(nt_buf_text(&text), 0, NULL);
    const char *type = json_string_value(json_object_get(exception, "TypeName"));
    const char *message = json_string_value(json_object_get(exception, "Message"));

    if (type && message)
        nt_buf_printf(out, " (%s%s%s)", type, *message ? ": " : "", message);
    json_decref(exception);
}

static void describe_log(const struct occurrence *occurrence, nt_buf *out) {
    nt_fields fields = nt_layout_of(occurrence->derived->record->metadata).fields;
    nt_span payload = nt_record_payload(occurrence->derived->record);

    nt_values_text(fields, payload, "LoggerName", out);
    nt_buf_put_text(out, ": ");
    /* On .NET Core 3.1, MessageJson has only the template and its arguments. */
    if (!nt_values_text(fields, payload, "FormattedMessage", out))
        nt_values_text(fields, payload, "ArgumentsJson", out);
    describe_logged_exception(fields, payload, out);
}

static void describe_exit(const struct occurrence *occurrence, nt_buf *out) {
    static const char *const remarks[NT_OOM_KILLS] = {
        [NT_OOM_POSSIBLE] = ", perhaps for lack of memory",
        [NT_OOM_LIKELY] = ", most likely out of memory",
        [NT_OOM_CONFIRMED] = ", out of memory",
    };
    const nt_recorder_event *exit = occurrence->derived->recorder;

    if (strcmp(exit->reason, NT_EXIT_KILLED) == 0)
        nt_buf_printf(out, "killed by signal %" PRId64, exit->code);
    else if (strcmp(exit->reason, NT_EXIT_EXITED) == 0)
        nt_buf_printf(out, "exited with status %" PRId64, exit->code);
    else
        nt_buf_put_text(out, "ended, with an unknown status");
    nt_buf_put_text(out, remarks[nt_oom_kill_of(exit)] ?: "");
    if (occurrence->crash && nt_crash_has_text(nt_crash_kind_of(occurrence->crash))) {
        nt_buf_put_text(out, ": ");
        nt_crash_describe(out, occurrence->crash, false);
    }
}

static void describe_cpu(const struct occurrence *occurrence, nt_buf *out) {
    char text[NT_UNITS_TEXT_SIZE];

    nt_buf_printf(out, "CPU at %.0f%% of a core, and high for %s",
                  100 * occurrence->derived->usage.cores,
                  nt_format_duration(nt_derived_age(occurrence->derived), text));
}

static void describe_memory(const struct occurrence *occurrence, nt_buf *out) {
    char rss[NT_UNITS_TEXT_SIZE];
    char limit[NT_UNITS_TEXT_SIZE];

    nt_buf_printf(out, "resident memory %s %s",
                  occurrence->derived->memory.is_peak ? "peaked at" : "at",
                  nt_format_size(occurrence->derived->memory.rss, rss));
    if (occurrence->derived->memory.limit_known)
        nt_buf_printf(out, " of %s", nt_format_size(occurrence->derived->memory.limit, limit));
    else
        nt_buf_put_text(out, ", with its limit unknown");
}

static void describe_lock_wait(const struct occurrence *occurrence, nt_buf *out) {
    const nt_derived *wait = occurrence->derived;
    char text[NT_UNITS_TEXT_SIZE];

    nt_buf_printf(out, "thread %" PRIu64 " %s %s for a lock", nt_thread_id(wait->thread),
                  wait->ending == NT_ENDED ? "waited" : "has waited",
                  nt_format_duration(nt_derived_age(wait), text));
    if (wait->lock.owner && wait->ending != NT_ENDED)
        nt_buf_printf(out, " that thread %" PRIu64 " holds", wait->lock.owner);
}

static void describe_request(const struct occurrence *occurrence, nt_buf *out) {
    const nt_derived *request = occurrence->derived;
    char text[NT_UNITS_TEXT_SIZE];

    nt_buf_printf(out, "%s %s %s", request->route,
                  request->ending == NT_ENDED ? "took" : "has been open for",
                  nt_format_duration(nt_derived_age(request), text));
    if (request->ending != NT_ENDED && request->request.callee)
        nt_buf_printf(out, ", and waits for %s", request->request.callee->dependency);
}

void occurrence_describe(const struct occurrence *occurrence, nt_buf *out) {
    static void (*const describers[])(const struct occurrence *, nt_buf *) = {
        [CONF_ON_GC_PAUSE] = describe_pause,
        [CONF_ON_EXCEPTION] = describe_exception,
        [CONF_ON_STARVATION] = describe_starvation,
        [CONF_ON_LOG] = describe_log,
        [CONF_ON_EVENT] = describe_event,
        [CONF_ON_EXIT] = describe_exit,
        [CONF_ON_CPU] = describe_cpu,
        [CONF_ON_MEMORY] = describe_memory,
        [CONF_ON_LOCK_WAIT] = describe_lock_wait,
        [CONF_ON_SLOW_REQUEST] = describe_request,
    };

    describers[occurrence->on](occurrence, out);
}
