#include "daemon/watch/forwards.h"

#include <inttypes.h>

#include "daemon/base/allowance.h"
#include "daemon/base/journal.h"
#include "daemon/base/log.h"
#include "daemon/base/now.h"
#include "lib/base/text.h"
#include "lib/decode/layout.h"
#include "lib/decode/render.h"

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

    for (size_t i = 0; i < stack->count; i++) {
        nt_buf_clear(&name);
        bool inferred = nt_symbols_put_frame(&name, &process->symbols, stack->frames[i]);

        nt_buf_put_text(&lines, i ? "\n" : "");
        nt_text_printable(&lines, nt_buf_span(&name));
        nt_buf_put_text(&lines, inferred ? " (inferred)" : "");
    }
    put_field(entry, "NETTRACED_STACK", &lines);
}

static void put_details(nt_buf *entry, const struct occurrence *occurrence) {
    NT_CLEANUP(nt_buf_deinit) nt_buf value = {0};
    const nt_happening *happening = occurrence->happening;
    const nt_metadata *metadata = occurrence->record->metadata;

    if (occurrence->on == CONF_ON_GC_PAUSE) {
        journal_number(entry, "NETTRACED_DURATION_NS", happening->duration);
    } else if (occurrence->on == CONF_ON_EXCEPTION) {
        put_text(entry, "NETTRACED_EXCEPTION_TYPE", happening->exception.type);
        put_text(entry, "NETTRACED_EXCEPTION_MESSAGE", happening->exception.message);
    } else {
        put_text(entry, "NETTRACED_PROVIDER", nt_span_of(metadata->provider));
        put_text(entry, "NETTRACED_EVENT", nt_span_of(nt_layout_of(metadata).name));
        journal_number(entry, "NETTRACED_EVENT_ID", metadata->event_id);
        nt_render_json(&value, nt_layout_of(metadata).fields,
                       nt_record_payload(occurrence->record));
        put_field(entry, "NETTRACED_FIELDS", &value);
    }
}

static void compose(nt_buf *entry, const conf_forward *forward, const struct occurrence *occurrence,
                    nt_clock clock) {
    NT_CLEANUP(nt_buf_deinit) nt_buf message = {0};
    const nt_record *record = occurrence->record;
    const nt_process *process = nt_record_process(record);
    char time[NT_RFC3339_SIZE];

    nt_buf_printf(&message, "%s[%" PRIu64 "]: ", nt_process_name(process), process->identity.pid);
    occurrence_describe(occurrence, &message);
    nt_time_rfc3339(nt_clock_to_utc(clock, occurrence_start(occurrence)), time);
    put_text(entry, "MESSAGE", nt_buf_span(&message));
    journal_number(entry, "PRIORITY", forward->priority);
    put_text(entry, "SYSLOG_IDENTIFIER", nt_span_of("nettraced"));
    put_text(entry, "NETTRACED_FORWARD", nt_span_of(forward->section.name));
    put_text(entry, "NETTRACED_KIND", nt_span_of(conf_occasion_names[occurrence->on]));
    put_text(entry, "NETTRACED_TIME", nt_span_of(time));
    put_text(entry, "NETTRACED_SERVICE", nt_span_of(nt_process_name(process)));
    journal_number(entry, "NETTRACED_PID", (int64_t)process->identity.pid);
    journal_number(entry, "NETTRACED_TID", (int64_t)nt_thread_id(record->thread));
    put_details(entry, occurrence);

    const nt_stack *stack = occurrence->happening ? occurrence->happening->stack : record->stack;
    if (forward->stacks && stack)
        put_stack(entry, process, stack);
}

void forwards_send(struct forwards *forwards, const conf_forward *forward,
                   const struct occurrence *occurrence, nt_clock clock) {
    NT_CLEANUP(nt_buf_deinit) nt_buf entry = {0};
    struct allowance *allowance = nt_dict_insert(
        &forwards->allowances, nt_span_of(forward->section.name), sizeof(*allowance));

    if (!allowance || !allowance_take(allowance, now(), forward->rate, forward->burst)) {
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
