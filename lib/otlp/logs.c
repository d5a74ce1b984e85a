#include "lib/otlp/logs.h"

#include <xxhash.h>

#include "lib/analysis/crash.h"
#include "lib/base/text.h"
#include "lib/decode/layout.h"
#include "lib/decode/render.h"

#define STACKS_MEMORY_MAX NT_MIB

/* An exception is thrown again at each await that it passes, but only its first stack is useful. */
#define RETHROWER "System.Runtime.ExceptionServices.ExceptionDispatchInfo"
#define RETHROWN_WITHIN NT_SECOND
#define RECENT_THROWS 16

/* These are the severities of syslog's priorities, as OpenTelemetry's data model gives them. */
static const unsigned severities[] = {
    NT_OTLP_FATAL, NT_OTLP_ERROR + 2, NT_OTLP_ERROR + 1, NT_OTLP_ERROR,
    NT_OTLP_WARN,  NT_OTLP_INFO + 1,  NT_OTLP_INFO,      NT_OTLP_DEBUG,
};

/* This is kept for each process that has thrown. */
struct thrower {
    nt_bucket bucket;
    uint64_t suppressed;
    struct {
        uint64_t hash;
        int64_t time;
    } recent[RECENT_THROWS];
};

static void begin_record(nt_otlp_record *record, const nt_otlp_logs *logs,
                         const nt_derived *derived, uint64_t *suppressed) {
    record->time = derived->began;
    nt_otlp_add_resource(&record->resource, &logs->metrics->outbox->host,
                         nt_derived_process(derived));
    if (derived->thread->local_tid)
        nt_otlp_add_number(&record->attributes, "thread.id",
                           (int64_t)nt_thread_id(derived->thread));
    nt_otlp_add_name(&record->attributes, "thread.name", derived->thread->name);
    nt_otlp_add_name(&record->attributes, "nettraced.route", derived->route);
    if (suppressed && *suppressed) {
        nt_otlp_add_number(&record->attributes, "nettraced.suppressed", (int64_t)*suppressed);
        *suppressed = 0;
    }
}

static void put_stack(nt_buf *out, nt_otlp_logs *logs, const nt_derived *derived) {
    if (nt_stacks_memory(&logs->stacks) > STACKS_MEMORY_MAX)
        nt_stacks_deinit(&logs->stacks);
    logs->stacks.fold = logs->stacks.locate = true;

    const nt_named_stack *stack =
        nt_stacks_name(&logs->stacks, nt_derived_process(derived), derived->stack);
    if (stack)
        nt_otlp_put_frames(out, &logs->stacks, stack);
    out->failed |= !stack;
}

static void put_heading(nt_buf *out, nt_span type, nt_span message) {
    nt_text_clean(out, nt_text_prefix(type, NT_OTLP_NAME_MAX));
    nt_buf_put_text(out, type.size && message.size ? ": " : "");
    nt_text_clean(out, nt_text_prefix(message, NT_OTLP_TEXT_MAX));
}

/* A stack trace is laid out as Exception.ToString() has it, which is what receivers expect. */
static void add_exception(nt_otlp_record *record, nt_otlp_logs *logs, const nt_derived *derived,
                          bool with_stack) {
    NT_CLEANUP(nt_buf_deinit) nt_buf trace = {0};
    nt_span type = derived->exception.type;
    nt_span message = derived->exception.message;

    record->event = "exception";
    put_heading(&record->body, type, message);
    nt_otlp_add_text(&record->attributes, "exception.type", type, NT_OTLP_NAME_MAX);
    nt_otlp_add_text(&record->attributes, "exception.message", message, NT_OTLP_TEXT_MAX);
    if (!with_stack || !derived->stack)
        return;
    put_heading(&trace, type, message);
    put_stack(&trace, logs, derived);
    nt_otlp_add_lines(&record->attributes, "exception.stacktrace", &trace);
}

static void add_crash(nt_otlp_record *record, const nt_crash *crash, bool with_stack) {
    NT_CLEANUP(nt_buf_deinit) nt_buf trace = {0};
    nt_span message = nt_span_of(crash->message);

    nt_otlp_add_name(&record->attributes, "nettraced.crash.kind", crash->kind);
    nt_otlp_add_name(&record->attributes, "exception.type", crash->type);
    nt_otlp_add_text(&record->attributes, "exception.message", message, NT_OTLP_TEXT_MAX);
    if (!with_stack || (!*crash->stack && !*crash->cause_stack))
        return;
    put_heading(&trace, nt_span_of(*crash->type ? crash->type : crash->kind), message);
    if (*crash->cause_type) {
        nt_buf_put_text(&trace, "\n ---> ");
        put_heading(&trace, nt_span_of(crash->cause_type), nt_span_of(crash->cause_message));
        nt_crash_put_stack(&trace, crash->cause_stack, "\n   ", "at ");
        nt_buf_put_text(&trace, "\n   --- End of inner exception stack trace ---");
    }
    nt_crash_put_stack(&trace, crash->stack, "\n   ", "at ");
    nt_otlp_add_lines(&record->attributes, "exception.stacktrace", &trace);
}

static void add_event(nt_otlp_record *record, const nt_record *event) {
    NT_CLEANUP(nt_buf_deinit) nt_buf fields = {0};
    const nt_metadata *metadata = event->metadata;

    nt_otlp_add_name(&record->attributes, "nettraced.event.provider", metadata->provider);
    nt_otlp_add_name(&record->attributes, "nettraced.event.name", nt_layout_of(metadata).name);
    nt_otlp_add_number(&record->attributes, "nettraced.event.id", metadata->event_id);
    nt_render_json(&fields, nt_layout_of(metadata).fields, nt_record_payload(event));
    nt_otlp_add_lines(&record->attributes, "nettraced.event.fields", &fields);
}

static void add_choice(nt_otlp_record *record, nt_otlp_logs *logs, const nt_otlp_choice *choice,
                       bool with_stack) {
    NT_CLEANUP(nt_buf_deinit) nt_buf stack = {0};
    const nt_derived *derived = choice->derived;

    choice->describe(choice->context, &record->body);
    if (derived->kind == NT_DERIVED_KINDS)
        add_event(record, derived->record);
    else if (derived->kind == NT_MEMORY)
        nt_otlp_add_number(&record->attributes, "nettraced.rss", (int64_t)derived->memory.rss);
    else if (nt_derived_age(derived))
        nt_otlp_add_seconds(&record->attributes, "nettraced.duration", nt_derived_age(derived));
    if (choice->crash)
        add_crash(record, choice->crash, with_stack);
    if (with_stack && derived->stack)
        put_stack(&stack, logs, derived);
    nt_otlp_add_lines(&record->attributes, "code.stacktrace", &stack);
}

static int suppress(nt_otlp_logs *logs, const nt_derived *derived, uint64_t *suppressed) {
    ++*suppressed;
    return nt_otlp_metrics_drop(logs->metrics, derived, NT_OTLP_LOGS, "rate", 1);
}

int nt_otlp_logs_forward(nt_otlp_logs *logs, nt_otlp_rule *rule, const nt_otlp_choice *choice) {
    NT_CLEANUP(nt_otlp_record_deinit)
    nt_otlp_record record = {"nettraced.forward", .severity = severities[rule->priority]};
    const nt_derived *derived = choice->derived;
    bool is_exception = derived->kind == NT_EXCEPTION;

    /* An exception that is over the rule's rate may still be within its process's. */
    if (!nt_bucket_take(&rule->bucket, logs->elapsed, 1, rule->rate, rule->burst))
        return is_exception && logs->rate ? 0 : suppress(logs, derived, &rule->suppressed);
    logs->forwarded = is_exception;
    if (logs->metrics->outbox->muted) {
        rule->suppressed = 0;
        return 0;
    }
    begin_record(&record, logs, derived, &rule->suppressed);
    nt_otlp_add_name(&record.attributes, "nettraced.forward.name", rule->name);
    nt_otlp_add_name(&record.attributes, "nettraced.forward.on", choice->occasion);
    if (is_exception)
        add_exception(&record, logs, derived, rule->stacks);
    else
        add_choice(&record, logs, choice, rule->stacks);
    return nt_otlp_record_send(&record, logs->metrics->outbox);
}

/*
 * Some exceptions, such as a faulted task's, are only ever thrown by RETHROWER. So one counts as a
 * repeat only if the same was thrown just before.
 */
static bool is_rethrown(struct thrower *thrower, const nt_derived *derived) {
    nt_span type = derived->exception.type;
    nt_span message = derived->exception.message;
    uint64_t hash =
        XXH3_64bits_withSeed(message.data, message.size, XXH3_64bits(type.data, type.size));
    typeof(*thrower->recent) *recent = &thrower->recent[hash % RECENT_THROWS];

    if (recent->hash == hash && llabs(derived->start - recent->time) < RETHROWN_WITHIN &&
        nt_stack_has_type(&nt_derived_process(derived)->symbols, derived->stack, RETHROWER))
        return true;
    *recent = (typeof(*recent)){hash, derived->start};
    return false;
}

static int on_exception(nt_otlp_logs *logs, void **state, const nt_derived *derived) {
    NT_CLEANUP(nt_otlp_record_deinit) nt_otlp_record record = {.severity = NT_OTLP_WARN};
    struct thrower *thrower = *state ?: (*state = calloc(1, sizeof(*thrower)));
    bool forwarded = logs->forwarded;

    logs->forwarded = false;
    if (!thrower)
        return -ENOMEM;
    if (!logs->rate || is_rethrown(thrower, derived) || forwarded)
        return 0;
    if (!nt_bucket_take(&thrower->bucket, logs->elapsed, 1, logs->rate,
                        logs->rate * NT_OTLP_BURST_SECONDS))
        return suppress(logs, derived, &thrower->suppressed);
    if (logs->metrics->outbox->muted) {
        thrower->suppressed = 0;
        return 0;
    }
    begin_record(&record, logs, derived, &thrower->suppressed);
    add_exception(&record, logs, derived, true);
    return nt_otlp_record_send(&record, logs->metrics->outbox);
}

static int on_crash(nt_otlp_logs *logs, const nt_derived *derived) {
    bool is_sure = derived->crash.kind != NT_CRASH_UNCONFIRMED;
    NT_CLEANUP(nt_otlp_record_deinit)
    nt_otlp_record record = {"nettraced.crash",
                             .severity = is_sure ? NT_OTLP_FATAL : NT_OTLP_ERROR};

    begin_record(&record, logs, derived, NULL);
    nt_buf_put_text(&record.body, is_sure ? "Crashed: " : "Crashed or was killed: ");
    nt_crash_describe(&record.body, derived->crash.details, true);
    add_crash(&record, derived->crash.details, true);
    return nt_otlp_record_send(&record, logs->metrics->outbox);
}

static int notice(void *context, void **state, const nt_derived *derived) {
    return derived->kind == NT_CRASH ? on_crash(context, derived)
                                     : on_exception(context, state, derived);
}

static void forget(void *context NT_UNUSED, void *state) {
    free(state);
}

void nt_otlp_logs_init(nt_otlp_logs *logs, nt_analysis *analysis, nt_otlp_metrics *metrics,
                       uint64_t rate) {
    *logs = (nt_otlp_logs){
        .subscriber = {.wanted = NT_WANT(NT_EXCEPTION) | NT_WANT(NT_CRASH),
                       .context = logs,
                       .notice = notice,
                       .forget = forget},
        .metrics = metrics,
        .rate = rate,
    };

    /* Only then does an exception know its route. */
    analysis->follows |= NT_WANT_REQUESTS;
    nt_analysis_subscribe(analysis, &logs->subscriber);
}

void nt_otlp_logs_deinit(nt_otlp_logs *logs) {
    nt_stacks_deinit(&logs->stacks);
}
