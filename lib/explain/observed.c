#include "lib/explain/observed.h"

#include <stdio.h>

#include "lib/base/text.h"
#include "lib/report/routes.h"

#define NAMES_MEMORY_MAX (32 * NT_MIB)
#define OTHER_NAMES "[others]"

/* All timelines together have about this many slots, of a kilobyte or two each. */
#define SLOTS_IN_ALL 50000

#define MESSAGES_MAX 256
#define MESSAGE_SIZE_MAX 200

static void observed_free(nt_observed *observed) {
    nt_timeline_deinit(&observed->timeline);
    nt_growth_log_deinit(&observed->growth);
    free(observed->readings.list.items);
    free(observed->former_labels.items);
    free(observed->freezes.items);
    free(observed->cpu_limits.items);
    free(observed->throttlers.items);
    free(observed->deadlocks.items);
    nt_map_deinit(&observed->first_seen);
    nt_map_deinit(&observed->messages);
    nt_open_waits_deinit(&observed->open_waits);
    nt_stack_snapshot_deinit(&observed->snapshot);
    nt_reported_free(observed->reported);
    free(observed);
}

void nt_host_deinit(nt_host *host) {
    nt_stacks_deinit(&host->shared.stacks);
    for (size_t i = 0; i < host->processes.count; i++)
        observed_free(host->processes.items[i]);
    free(host->processes.items);
    nt_dict_deinit(&host->names);
    nt_map_deinit(&host->activities);
    nt_buf_deinit(&host->shared.scratch);
    *host = (nt_host){0};
}

nt_observed *nt_host_add(nt_host *host, nt_process *process, int64_t utc) {
    nt_observed *observed = calloc(1, sizeof(*observed));

    if (!observed)
        return NULL;
    observed->host = host;
    observed->reported = nt_reported_new(&host->shared, process, utc);
    if (observed->reported && nt_timeline_reach(&observed->timeline, utc, NT_SLOTS_MAX) >= 0 &&
        NT_ARRAY_PUSH(&host->processes, observed))
        return observed;
    observed_free(observed);
    return NULL;
}

size_t nt_host_slots(const nt_host *host) {
    size_t share = (host->slots_in_all ?: SLOTS_IN_ALL) / (host->processes.count + 1);

    return NT_MIN(NT_MAX(share, NT_SLOTS_MIN), NT_SLOTS_MAX);
}

const char *nt_host_keep(nt_host *host, const char *text) {
    bool is_full = host->names.bytes > NAMES_MEMORY_MAX;
    const void *kept = is_full ? nt_dict_find(&host->names, nt_span_of(text))
                               : nt_dict_insert(&host->names, nt_span_of(text), 1);

    if (kept)
        return (const char *)nt_dict_key(kept).data;
    return is_full ? OTHER_NAMES : NULL;
}

const char *nt_observed_keep_scratch(nt_observed *observed) {
    nt_buf *text = &observed->host->shared.scratch;
    const char *name = nt_host_keep(observed->host, nt_buf_text(text));

    name = text->failed ? NULL : name;
    nt_buf_clear(text);
    return name;
}

int nt_facts_add(nt_facts *facts, nt_fact fact) {
    if (facts->count && facts->items[facts->count - 1].culprit == fact.culprit &&
        nt_overlap(facts->items[facts->count - 1].span, fact.span) > 0) {
        nt_fact *last = &facts->items[facts->count - 1];

        last->span.from = NT_MIN(last->span.from, fact.span.from);
        last->span.until = NT_MAX(last->span.until, fact.span.until);
        return 0;
    }
    facts->count -= facts->count == NT_FACTS_MAX;
    return NT_ARRAY_PUSH(facts, fact) ? 0 : -ENOMEM;
}

static uint64_t message_key(const nt_tally *thrown) {
    return (uintptr_t)thrown->name ^ ((uint64_t)thrown->stack->id << 48);
}

const char *nt_observed_message(const nt_observed *observed, const nt_tally *thrown) {
    return thrown->stack ? nt_map_get(&observed->messages, message_key(thrown)) : NULL;
}

int nt_observed_keep_message(nt_observed *observed, const nt_tally *thrown, nt_span message) {
    if (!message.size || observed->messages.count >= MESSAGES_MAX ||
        nt_observed_message(observed, thrown))
        return 0;

    nt_map_entry *entry = nt_map_insert(&observed->messages, message_key(thrown));
    if (!entry)
        return -ENOMEM;
    nt_buf_put_span(&observed->host->shared.scratch, nt_text_prefix(message, MESSAGE_SIZE_MAX));
    entry->pointer = (void *)nt_observed_keep_scratch(observed);
    return entry->pointer ? 0 : -ENOMEM;
}

bool nt_observed_answers(const nt_observed *observed, const char *call) {
    static const char *const methods[] = {"GET", "POST", "PUT", "DELETE", "PATCH"};
    const nt_span host = {(const uint8_t *)call, strcspn(call, ".:/")};
    const char *path = strchr(call, '/');
    char route[NT_ROUTE_SIZE_MAX + 1];

    if (nt_text_is_caseless(host, nt_process_name(nt_observed_process(observed))))
        return true;
    for (size_t i = 0; path && i < NT_COUNT(methods); i++) {
        snprintf(route, sizeof(route), "%s %s", methods[i], path);

        const void *kept = nt_dict_find(&observed->host->names, nt_span_of(route));
        if (kept && nt_map_find(&observed->first_seen, (uintptr_t)nt_dict_key(kept).data))
            return true;
    }
    return false;
}

const char *nt_observed_excess(const nt_observed *observed) {
    return observed->memory.limit && observed->memory.peak > observed->memory.limit
               ? " That includes shared files, which the limit may not count."
               : "";
}
