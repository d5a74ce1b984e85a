#include "daemon/watch/forwards.h"

#include <inttypes.h>

#include "daemon/base/journal.h"
#include "daemon/base/log.h"
#include "lib/analysis/crash.h"
#include "lib/base/bucket.h"
#include "lib/base/text.h"
#include "lib/decode/layout.h"
#include "lib/decode/render.h"
#include "os/now.h"

struct allowance {
    nt_bucket bucket;
    uint64_t suppressed; /* since the last entry */
};

/* Moves what has been put in `value` into a field. */
static void put_field(nt_buf *entry, const char *name, nt_buf *value) {
    journal_field(entry, name, nt_buf_span(value));
    entry->failed |= value->failed;
    nt_buf_clear(value);
}

static void put_text(nt_buf *entry, const char *name, nt_span text) {
    NT_CLEANUP(nt_buf_deinit) nt_buf value = {0};

    nt_text_printable(&value, text);
    put_field(entry, name, &value);
}

static void put_stack(nt_buf *entry, const nt_process *process, const nt_stack *stack) {
    NT_CLEANUP(nt_buf_deinit) nt_buf lines = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf name = {0};

    for (size_t i = 0; i < nt_stack_depth(&process->symbols, stack); i++) {
        nt_buf_clear(&name);
        bool inferred = nt_symbols_put_frame(&name, &process->symbols, stack, i);

        nt_buf_put_text(&lines, i ? "\n" : "");
        nt_text_printable(&lines, nt_buf_span(&name));
        nt_buf_put_text(&lines, inferred ? " (inferred)" : "");
    }
    put_field(entry, "NETTRACED_STACK", &lines);
}

static void put_crash(nt_buf *entry, const nt_crash *crash, bool with_stack) {
    NT_CLEANUP(nt_buf_deinit) nt_buf value = {0};

    put_text(entry, "NETTRACED_CRASH", nt_span_of(crash->kind));
    nt_crash_describe(&value, crash, true);
    put_text(entry, "NETTRACED_CRASH_TEXT", nt_buf_span(&value));
    if (*crash->type)
        put_text(entry, "NETTRACED_EXCEPTION_TYPE", nt_span_of(crash->type));
    if (*crash->message)
        put_text(entry, "NETTRACED_EXCEPTION_MESSAGE", nt_span_of(crash->message));
    if (with_stack && *crash->stack) {
        value.size = 0;
        nt_crash_put_stack(&value, crash->stack, "\n", "");
        nt_buf_consume(&value, NT_MIN(value.size, 1));
        put_field(entry, "NETTRACED_STACK", &value);
    }
    entry->failed |= value.failed;
}

static void put_details(nt_buf *entry, const struct occurrence *occurrence) {
    NT_CLEANUP(nt_buf_deinit) nt_buf value = {0};
    const nt_derived *derived = occurrence->derived;

    if (occurrence->on == CONF_ON_GC_PAUSE) {
        journal_number(entry, "NETTRACED_DURATION_NS", derived->duration);
    } else if (occurrence->on == CONF_ON_LOCK_WAIT || occurrence->on == CONF_ON_CPU) {
        journal_number(entry, "NETTRACED_DURATION_NS", nt_derived_age(derived));
    } else if (occurrence->on == CONF_ON_SLOW_REQUEST) {
        journal_number(entry, "NETTRACED_DURATION_NS", nt_derived_age(derived));
        put_text(entry, "NETTRACED_ROUTE", nt_span_of(derived->route));
    } else if (occurrence->on == CONF_ON_MEMORY) {
        journal_number(entry, "NETTRACED_RSS_BYTES", (int64_t)derived->memory.rss);
    } else if (occurrence->on == CONF_ON_EXCEPTION) {
        put_text(entry, "NETTRACED_EXCEPTION_TYPE", derived->exception.type);
        put_text(entry, "NETTRACED_EXCEPTION_MESSAGE", derived->exception.message);
    } else {
        const nt_metadata *metadata = derived->record->metadata;

        put_text(entry, "NETTRACED_PROVIDER", nt_span_of(metadata->provider));
        put_text(entry, "NETTRACED_EVENT", nt_span_of(nt_layout_of(metadata).name));
        journal_number(entry, "NETTRACED_EVENT_ID", metadata->event_id);
        nt_render_json(&value, nt_layout_of(metadata).fields, nt_record_payload(derived->record));
        put_field(entry, "NETTRACED_FIELDS", &value);
    }
}

static void compose(nt_buf *entry, const conf_forward *forward, const struct occurrence *occurrence,
                    nt_clock clock) {
    NT_CLEANUP(nt_buf_deinit) nt_buf message = {0};
    const nt_derived *derived = occurrence->derived;
    const nt_process *process = nt_derived_process(derived);
    char time[NT_RFC3339_SIZE];

    nt_buf_printf(&message, "%s[%" PRIu64 "]: ", nt_process_name(process), process->identity.pid);
    occurrence_describe(occurrence, &message);
    nt_time_rfc3339(nt_clock_to_utc(clock, derived->began), time);
    put_text(entry, "MESSAGE", nt_buf_span(&message));
    journal_number(entry, "PRIORITY", forward->priority);
    put_text(entry, "SYSLOG_IDENTIFIER", nt_span_of("nettraced"));
    put_text(entry, "NETTRACED_FORWARD", nt_span_of(forward->section.name));
    put_text(entry, "NETTRACED_KIND", nt_span_of(conf_occasion_names[occurrence->on]));
    put_text(entry, "NETTRACED_TIME", nt_span_of(time));
    put_text(entry, "NETTRACED_SERVICE", nt_span_of(nt_process_name(process)));
    journal_number(entry, "NETTRACED_PID", (int64_t)process->identity.pid);
    journal_number(entry, "NETTRACED_TID", (int64_t)nt_thread_id(derived->thread));
    put_details(entry, occurrence);
    if (occurrence->crash)
        put_crash(entry, occurrence->crash, forward->stacks);
    if (forward->stacks && derived->stack)
        put_stack(entry, process, derived->stack);
}

void forwards_send(struct forwards *forwards, const conf_forward *forward,
                   const struct occurrence *occurrence, nt_clock clock) {
    NT_CLEANUP(nt_buf_deinit) nt_buf entry = {0};
    struct allowance *allowance = nt_dict_insert(
        &forwards->allowances, nt_span_of(forward->section.name), sizeof(*allowance));

    if (!allowance ||
        !nt_bucket_take(&allowance->bucket, now(), 1, forward->rate, forward->burst)) {
        if (allowance)
            allowance->suppressed++;
        forwards->suppressed++;
        return;
    }
    compose(&entry, forward, occurrence, clock);
    if (allowance->suppressed)
        journal_number(&entry, "NETTRACED_SUPPRESSED", (int64_t)allowance->suppressed);

    int r = journal_send(&entry);
    allowance->suppressed = r < 0 ? allowance->suppressed + 1 : 0;
    forwards->sent += r == 0;
    forwards->suppressed += r < 0;
    if (r < 0 && r != -EAGAIN && !forwards->warned) {
        log_warning("[forward %s] cannot reach the journal: %s", forward->section.name,
                    strerror(-r));
        forwards->warned = true;
    }
}

void forwards_deinit(struct forwards *forwards) {
    nt_dict_deinit(&forwards->allowances);
}
