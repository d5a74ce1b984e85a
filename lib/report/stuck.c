#include "lib/report/stuck.h"

#include <inttypes.h>

#include "lib/base/units.h"

/* A sentence names this many threads. */
#define NAMED_MAX 4

static void put_thread(nt_buf *out, const nt_seen_thread *thread) {
    nt_buf_printf(out, "thread %" PRIu64, thread->id);
    if (*thread->name)
        nt_buf_printf(out, " (%s)", thread->name);
}

static void put_frame(nt_buf *out, const char *preposition, const nt_frame *frame) {
    if (frame)
        nt_buf_printf(out, " %s %s", preposition, frame->readable);
}

static bool describe_cycle(nt_buf *out, const nt_stack_snapshot *snapshot,
                           const nt_stacks *stacks) {
    size_t count = 0;

    for (size_t i = 0; i < snapshot->groups.count; i++) {
        const nt_seen_thread *thread = snapshot->groups.items[i].threads;

        if (thread->cycle != 1 || count++ >= NAMED_MAX)
            continue;
        nt_buf_put_text(out, count == 1 ? "there was a deadlock: " : ", and ");
        put_thread(out, thread);
        nt_buf_put_text(out, " waited");
        put_frame(out, "in", thread->asker ?: nt_stack_snapshot_site(stacks, thread->stack));
        nt_buf_printf(out, " for thread %" PRIu64, thread->owner);
    }
    if (count > NAMED_MAX)
        nt_buf_printf(out, ", in a cycle of %zu", count);
    if (snapshot->cycles > 1)
        nt_buf_printf(out, "; there were %zu such cycles", snapshot->cycles);
    return count;
}

static bool describe_holder(nt_buf *out, const nt_stack_snapshot *snapshot,
                            const nt_stacks *stacks) {
    const nt_seen_thread *holder = NULL;

    for (size_t i = 0; i < snapshot->groups.count; i++) {
        const nt_seen_thread *thread = snapshot->groups.items[i].threads;

        if (thread->interest == NT_INTEREST_HOLDER &&
            (!holder || thread->waiters > holder->waiters))
            holder = thread;
    }
    if (!holder)
        return false;
    put_thread(out, holder);
    nt_buf_printf(out, " %sheld a lock that %zu %s waiting for",
                  holder->presumed ? "probably " : "", holder->waiters,
                  nt_plural(holder->waiters, "thread was", "threads were"));
    put_frame(out, "while it was in", nt_stack_snapshot_site(stacks, holder->stack));
    return true;
}

/* The groups are in order, so the first of an interest is its largest. */
static bool describe_waiters(nt_buf *out, const nt_stack_snapshot *snapshot,
                             const nt_stacks *stacks) {
    for (size_t i = 0; i < snapshot->groups.count; i++) {
        const nt_thread_group *group = &snapshot->groups.items[i];
        const nt_seen_thread *thread = group->threads;

        /* Holders come first. If there is one, another clause describes its lock. */
        if (thread->waiters)
            return false;
        if (thread->interest != NT_INTEREST_LOCK_WAIT)
            continue;
        nt_buf_printf(out, "%zu %s waiting", group->count,
                      nt_plural(group->count, "thread was", "threads were"));
        put_frame(out, "in", thread->asker ?: nt_stack_snapshot_site(stacks, thread->stack));
        nt_buf_put_text(out, " for a lock whose holder was not found");
        return true;
    }
    return false;
}

static bool describe_io(nt_buf *out, const nt_stack_snapshot *snapshot, const nt_stacks *stacks) {
    for (size_t i = 0; i < snapshot->groups.count; i++) {
        const nt_thread_group *group = &snapshot->groups.items[i];
        const nt_seen_thread *thread = group->threads;
        const char *call = *thread->system_call ? thread->system_call : thread->wait_channel;

        if (strcmp(thread->state, NT_THREAD_IN_IO) != 0)
            continue;
        if (group->count == 1)
            put_thread(out, thread);
        else
            nt_buf_printf(out, "%zu threads", group->count);
        nt_buf_printf(out, " %s in %s", nt_plural(group->count, "was", "were"),
                      *call ? call : "I/O");
        put_frame(out, "under", nt_stack_snapshot_site(stacks, thread->stack));
        return true;
    }
    return false;
}

/* One site may be reached by many stacks, so the groups are added up by their site. */
static bool describe_pool(nt_buf *out, const nt_stack_snapshot *snapshot, const nt_stacks *stacks) {
    NT_CLEANUP(nt_map_deinit) nt_map counts = {0};
    const nt_frame *commonest = NULL;
    size_t most = 0;
    size_t busy = 0;

    for (size_t i = 0; i < snapshot->groups.count; i++) {
        const nt_thread_group *group = &snapshot->groups.items[i];
        const nt_frame *site = nt_stack_snapshot_site(stacks, group->threads->stack);
        size_t workers = 0;

        for (size_t j = 0; j < group->count; j++)
            workers += group->threads[j].works_for_pool;
        busy += workers;
        if (!site || strcmp(group->threads->state, NT_THREAD_RUNNING) == 0)
            continue;

        nt_map_entry *count = nt_map_insert(&counts, site->id);
        out->failed |= !count;
        if (count && (count->number += workers) > most) {
            most = count->number;
            commonest = site;
        }
    }
    if (commonest)
        nt_buf_printf(out, "%zu of %zu busy pool %s %s blocked in %s", most, busy,
                      nt_plural(busy, "thread", "threads"), nt_plural(most, "was", "were"),
                      commonest->readable);
    return commonest;
}

bool nt_stuck_describe(nt_buf *out, const nt_stack_snapshot *snapshot, const nt_stacks *stacks,
                       nt_stuck_kind kind) {
    static bool (*const describers[])(nt_buf *, const nt_stack_snapshot *, const nt_stacks *) = {
        [NT_STUCK_IN_CYCLE] = describe_cycle,         [NT_STUCK_ON_LOCK] = describe_holder,
        [NT_STUCK_WITHOUT_HOLDER] = describe_waiters, [NT_STUCK_IN_IO] = describe_io,
        [NT_STUCK_IN_POOL] = describe_pool,
    };

    return describers[kind](out, snapshot, stacks);
}

void nt_stuck_put_state(nt_buf *out, const nt_thread_group *group) {
    const nt_seen_thread *thread = group->threads;
    const char *probably = thread->presumed ? "probably " : "";
    bool in_io = strcmp(thread->state, NT_THREAD_IN_IO) == 0;
    char time[NT_UNITS_TEXT_SIZE];

    if (thread->cycle)
        nt_buf_printf(out, "in deadlock %zu, ", thread->cycle);
    if (strcmp(thread->state, NT_THREAD_LOCK_WAIT) == 0) {
        nt_buf_put_text(out, "waiting");
        if (group->waited)
            nt_buf_printf(out, " %s%s", group->count > 1 ? "up to " : "",
                          nt_format_duration(group->waited, time));
        nt_buf_put_text(out, " for a lock");
        if (thread->owner)
            nt_buf_printf(out, " that thread %" PRIu64 " %sholds", thread->owner, probably);
    } else {
        nt_buf_put_text(out, in_io ? "in I/O" : thread->state);
    }
    if (in_io && *thread->system_call && *thread->wait_channel)
        nt_buf_printf(out, " (%s, at %s)", thread->system_call, thread->wait_channel);
    else if (*thread->system_call || (in_io && *thread->wait_channel))
        nt_buf_printf(out, " (%s)",
                      *thread->system_call ? thread->system_call : thread->wait_channel);
    if (thread->waiters)
        nt_buf_printf(out, ", %sholding a lock that %zu %s", probably, thread->waiters,
                      nt_plural(thread->waiters, "thread wants", "threads want"));
}

void nt_stuck_put_threads(nt_buf *out, const nt_thread_group *group) {
    size_t shown = NT_MIN(group->count, NAMED_MAX);

    for (size_t i = 0; i < shown; i++) {
        const nt_seen_thread *thread = &group->threads[i];

        nt_buf_printf(out, "%s%" PRIu64, i ? ", " : "", thread->id);
        if (*thread->name && (i + 1 == shown || thread[1].name != thread->name))
            nt_buf_printf(out, " (%s)", thread->name);
    }
    if (shown < group->count)
        nt_buf_printf(out, " and %zu more", group->count - shown);
}
