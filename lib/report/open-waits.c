#include "lib/report/open-waits.h"

#include <inttypes.h>

#include "lib/analysis/waits.h"

#define WAITS_MAX 10000
#define THREADING "System.Threading."

/* A lock changes hands without an event, so among younger waits a cycle may be only apparent. */
#define CYCLE_AGE_MIN (100 * NT_MILLISECOND)

/* A sentence names this many threads of a cycle. */
#define DESCRIBED_MAX 4

void nt_open_waits_deinit(nt_open_waits *waits) {
    for (size_t i = 0; i < waits->cycles.count; i++)
        free(waits->cycles.items[i].text);
    free(waits->cycles.items);
    free(waits->list.items);
}

int nt_open_waits_take(nt_open_waits *waits, nt_reported *reported, const nt_derived *wait,
                       const nt_named_stack *stack) {
    /* A wait that was open before a gap has been seen again after it. */
    for (size_t i = waits->list.count; wait->repeated && i--;) {
        if (waits->list.items[i].local_thread == wait->thread->local_tid) {
            memmove(&waits->list.items[i], &waits->list.items[i + 1],
                    (--waits->list.count - i) * sizeof(nt_open_wait));
            break;
        }
    }
    if (wait->ending != NT_STILL_OPEN)
        return 0;
    if (waits->list.count == WAITS_MAX) {
        waits->omitted++;
        return 0;
    }

    nt_open_wait open = {
        .span = {nt_reported_utc(reported, wait->began), nt_reported_span(reported, wait).until},
        .thread = nt_thread_id(wait->thread),
        .owner = wait->lock.owner,
        .local_thread = wait->thread->local_tid,
        .local_owner = wait->lock.local_tid,
        .lock = wait->lock.id,
        .stack = stack,
        .route = wait->route ? nt_reported_keep(reported, wait->route) : NULL,
        .doubtful = nt_waits_is_doubtful(wait),
    };
    return (open.route || !wait->route) && NT_ARRAY_PUSH(&waits->list, open) ? 0 : -ENOMEM;
}

static bool is_in(const nt_frame *frame, const char *beginning) {
    return nt_span_starts_with(nt_span_of(frame->name), beginning);
}

const nt_frame *nt_open_waits_waiter(const nt_stacks *stacks, const nt_named_stack *stack) {
    const nt_frame *fallback = NULL;

    for (size_t i = 0; i < stack->count; i++) {
        const nt_frame *frame = nt_stacks_frame(stacks, stack, i);

        if (!is_in(frame, THREADING))
            return frame;
        if (!fallback && !is_in(frame, THREADING "Monitor.") && !is_in(frame, THREADING "Lock."))
            fallback = frame;
    }
    return fallback;
}

/* `by_thread` has the waits that can be in a cycle. Returns that of the lock's holder, or NULL. */
static nt_open_wait *blocker_of(const nt_map *by_thread, const nt_open_wait *wait) {
    return wait->local_owner == wait->local_thread ? NULL
                                                   : nt_map_get(by_thread, wait->local_owner);
}

static int add_cycle(nt_open_waits *waits, nt_reported *reported, const nt_map *by_thread,
                     nt_open_wait *first) {
    nt_finding cycle = {.kind = "deadlock", .span = first->span};
    nt_buf *text = &reported->shared->scratch;

    nt_buf_clear(text);
    nt_buf_put_text(text, "Deadlock: ");
    for (nt_open_wait *wait = first; !wait->cycle; wait = blocker_of(by_thread, wait)) {
        const nt_frame *waiter = nt_open_waits_waiter(&reported->shared->stacks, wait->stack);

        wait->cycle = waits->cycles.count + 1;
        cycle.span.from = NT_MAX(cycle.span.from, wait->span.from);
        if (cycle.weight++ >= DESCRIBED_MAX)
            continue;
        nt_buf_printf(text,
                      "%sthread %" PRIu64 " waits%s%s for a lock that thread %" PRIu64 " holds",
                      wait == first ? "" : "; ", wait->thread, waiter ? " in " : "",
                      waiter ? waiter->readable : "", wait->owner);
    }
    if (cycle.weight > DESCRIBED_MAX)
        nt_buf_printf(text, "; and %" PRIu64 " more", cycle.weight - DESCRIBED_MAX);
    if (nt_findings_add(&reported->findings, cycle, text) < 0)
        return -ENOMEM;
    cycle.text = nt_buf_steal_text(text);
    if (cycle.text && NT_ARRAY_PUSH(&waits->cycles, cycle))
        return 0;
    free(cycle.text);
    return -ENOMEM;
}

/* Takes waits that were all last seen at the same moment. */
static int find_among(nt_open_waits *waits, nt_reported *reported, nt_open_wait *items,
                      size_t count) {
    NT_CLEANUP(nt_map_deinit) nt_map by_thread = {0};
    NT_CLEANUP(nt_map_deinit) nt_map visits = {0};

    for (size_t i = 0; i < count; i++) {
        if (!items[i].local_owner || items[i].doubtful ||
            items[i].span.until - items[i].span.from < CYCLE_AGE_MIN)
            continue;

        nt_map_entry *entry = nt_map_insert(&by_thread, items[i].local_thread);
        if (!entry)
            return -ENOMEM;
        entry->pointer = &items[i];
    }

    /* Each wait has at most one blocker. A walk that meets itself has closed a cycle. */
    for (size_t walk = 1; walk <= count; walk++) {
        nt_open_wait *wait = nt_map_get(&by_thread, items[walk - 1].local_thread);

        for (; wait; wait = blocker_of(&by_thread, wait)) {
            nt_map_entry *visit = nt_map_insert(&visits, wait->local_thread);

            if (!visit ||
                (visit->number == walk && add_cycle(waits, reported, &by_thread, wait) < 0))
                return -ENOMEM;
            if (visit->number)
                break;
            visit->number = walk;
        }
    }
    return 0;
}

int nt_open_waits_find_cycles(nt_open_waits *waits, nt_reported *reported) {
    nt_open_wait *items = waits->list.items;
    int r = 0;

    for (size_t first = 0, end = 0; r >= 0 && first < waits->list.count; first = end) {
        while (end < waits->list.count && items[end].span.until == items[first].span.until)
            end++;
        r = find_among(waits, reported, &items[first], end - first);
    }
    return r;
}
