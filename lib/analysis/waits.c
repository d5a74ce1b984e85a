#include "lib/analysis/waits.h"

#include "lib/base/clock.h"

/* Past this many threads, some must have ended unseen, and the oldest wait is given up. */
#define THREADS_MAX 32768

/* Compiling a method can run a constructor that has to be compiled first. */
#define NESTING_MAX 8

/*
 * The ways to wait for a System.Threading.Lock with a timeout all lead through this method. A
 * timeout sends no event, so a trigger counts such a wait only once it gets the lock.
 */
#define TIMED_ENTER_TYPE "System.Threading.Lock"
#define TIMED_ENTER_NAME "TryEnter_Outlined"
#define TIMED_ENTER_DEPTH_MAX 12

struct lock {
    uint64_t id;
    uint64_t owner;
    size_t waiters;
};

struct wait {
    nt_open open;
    nt_list link;
    struct wait *outer;
    nt_derived_kind kind;
    struct lock *lock;    /* It is NULL unless the runtime named one. */
    nt_underway *request; /* It is NULL unless this holds one up. */
    uint64_t method;
    uint32_t il_size;
};

static void drop(nt_waits *waits, struct wait *wait) {
    uint64_t thread = wait->open.thread->local_tid;
    nt_map_entry *entry = nt_map_find(&waits->threads, thread);
    struct wait *inner = entry->pointer;

    if (inner != wait) {
        while (inner->outer != wait)
            inner = inner->outer;
        inner->outer = wait->outer;
    } else if (wait->outer) {
        entry->pointer = wait->outer;
    } else {
        nt_map_remove(&waits->threads, thread);
    }
    if (wait->lock && --wait->lock->waiters == 0) {
        nt_map_remove(&waits->locks, wait->lock->id);
        free(wait->lock);
    }
    if (wait->request)
        nt_underway_unblock(wait->request, INT64_MIN);
    nt_list_remove(&wait->link);
    nt_open_deinit(&wait->open);
    free(wait);
}

void nt_waits_deinit(nt_waits *waits) {
    if (waits->threads.count)
        NT_LIST_FOR_EACH (struct wait, wait, &waits->all, link)
            drop(waits, wait);
    nt_map_deinit(&waits->threads);
    nt_map_deinit(&waits->locks);
}

static nt_derived describe(const struct wait *wait, nt_ending ending, int64_t time) {
    nt_derived derived = nt_open_describe(&wait->open, wait->kind, ending, time);

    derived.underway = wait->request;
    derived.route = wait->request ? wait->request->name : NULL;
    if (wait->lock) {
        const nt_thread *owner =
            nt_map_get(&wait->open.thread->process->threads, wait->lock->owner);

        derived.lock.id = wait->lock->id;
        derived.lock.local_tid = wait->lock->owner;
        derived.lock.owner = owner ? nt_thread_id(owner) : wait->lock->owner;
    }
    return derived;
}

/* An unfinished compilation is of no interest. */
static int give_up(nt_waits *waits, struct wait *wait, nt_observer observer) {
    nt_derived derived = describe(wait, NT_END_LOST, 0);
    int r = wait->kind == NT_COMPILATION ? 0 : nt_observer_notice(observer, &derived);

    drop(waits, wait);
    return r;
}

int nt_waits_interrupt(nt_waits *waits, uint64_t local_tid, unsigned kinds, nt_observer observer) {
    int r = 0;

    for (struct wait *wait = nt_map_get(&waits->threads, local_tid), *outer; r >= 0 && wait;
         wait = outer) {
        outer = wait->outer;
        if (kinds & NT_WANT(wait->kind))
            r = give_up(waits, wait, observer);
    }
    return r;
}

/* Takes over `open`, also when it fails. */
static int push(nt_waits *waits, nt_derived_kind kind, nt_open open, nt_observer observer,
                struct wait **pushed) {
    uint64_t thread = open.thread->local_tid;
    unsigned depth = 0;
    int r = 0;

    for (const struct wait *outer = nt_map_get(&waits->threads, thread); outer;
         outer = outer->outer)
        depth++;
    if (depth == NESTING_MAX)
        r = nt_waits_interrupt(waits, thread, NT_WANT_ALL, observer);
    else if (waits->threads.count >= THREADS_MAX)
        r = give_up(waits, NT_LIST_FIRST(&waits->all, struct wait, link), observer);

    struct wait *wait = r < 0 ? NULL : malloc(sizeof(*wait));
    nt_map_entry *entry = wait ? nt_map_insert(&waits->threads, thread) : NULL;
    if (!entry) {
        free(wait);
        nt_open_deinit(&open);
        return r < 0 ? r : -ENOMEM;
    }
    *wait = (struct wait){.open = open, .outer = entry->pointer, .kind = kind};
    if (!waits->all.next)
        nt_list_init(&waits->all);
    nt_list_append(&waits->all, &wait->link);
    *pushed = entry->pointer = wait;
    return 0;
}

int nt_waits_begin(nt_waits *waits, nt_derived_kind kind, nt_open open, uint64_t lock,
                   uint64_t owner, nt_underway *request, nt_observer observer) {
    /* A wait for a System.Threading.Lock that times out sends no event at its end. */
    int r = nt_waits_interrupt(waits, open.thread->local_tid, NT_WANT(kind), observer);
    struct wait *wait;

    if (r < 0) {
        nt_open_deinit(&open);
        return r;
    }
    r = push(waits, kind, open, observer, &wait);
    if (r >= 0 && request) {
        wait->request = request;
        nt_underway_block(request, open.began);
    }
    if (r < 0 || !lock)
        return r;

    nt_map_entry *entry = nt_map_insert(&waits->locks, lock);
    if (!entry || (!entry->pointer && !(entry->pointer = calloc(1, sizeof(struct lock))))) {
        nt_map_remove(&waits->locks, lock);
        return -ENOMEM;
    }
    wait->lock = entry->pointer;
    *wait->lock = (struct lock){lock, owner, wait->lock->waiters + 1};
    return 0;
}

/* Finds the thread's innermost such wait, and gives up those inside it. */
static int find(nt_waits *waits, const nt_record *record, nt_derived_kind kind, uint64_t method,
                nt_observer observer, struct wait **found) {
    struct wait *inner = nt_map_get(&waits->threads, record->thread->local_tid);
    int r = 0;

    for (*found = inner; *found && ((*found)->kind != kind || (*found)->method != method);)
        *found = (*found)->outer;
    for (struct wait *outer; r >= 0 && *found && inner != *found; inner = outer) {
        outer = inner->outer;
        r = give_up(waits, inner, observer);
    }
    return r;
}

/* The thread has been inside the frames of its stack all along, so their names still hold. */
int nt_waits_end(nt_waits *waits, nt_derived_kind kind, const nt_record *record, int64_t stated,
                 nt_observer observer) {
    struct wait *wait;
    int r = find(waits, record, kind, 0, observer, &wait);

    if (r < 0 || !wait)
        return r;
    if (stated && !wait->open.counted)
        wait->open.began = wait->open.start = nt_time_clamp(record->time - stated);

    nt_derived derived = describe(wait, NT_ENDED, record->time);
    derived.record = record;
    r = nt_observer_notice(observer, &derived);
    if (wait->lock)
        wait->lock->owner = record->thread->local_tid;
    if (wait->request)
        nt_underway_unblock(wait->request, record->time);
    wait->request = NULL;
    drop(waits, wait);
    return r < 0 ? r : 1;
}

int nt_waits_begin_compiling(nt_waits *waits, const nt_record *record, nt_observer observer) {
    static const char *const names[] = {"MethodID", "MethodILSize"};
    nt_value values[NT_COUNT(names)];
    struct wait *wait;

    if (!nt_record_values(record, names, values, NT_COUNT(names)))
        return 0;

    int r = push(waits, NT_COMPILATION, nt_open_begin(record), observer, &wait);
    if (r < 0)
        return r;
    wait->method = values[0].number;
    wait->il_size = (uint32_t)values[1].number;
    return 0;
}

int nt_waits_end_compiling(nt_waits *waits, const nt_record *record, nt_buf *text,
                           nt_observer observer) {
    static const char *const names[] = {"MethodNamespace", "MethodName", "MethodID", "MethodSize",
                                        "MethodFlags"};
    nt_value values[NT_COUNT(names)];
    struct wait *wait = NULL;
    int r = nt_record_values(record, names, values, NT_COUNT(names))
                ? find(waits, record, NT_COMPILATION, values[2].number, observer, &wait)
                : 0;

    if (r < 0 || !wait)
        return r;

    nt_derived derived = nt_derived_until(NT_COMPILATION, wait->open.began, record);
    nt_buf_clear(text);
    nt_value_text(&values[0], text);
    nt_buf_put_u8(text, '.');
    nt_value_text(&values[1], text);
    derived.compilation.method = nt_buf_span(text);
    derived.compilation.il_size = wait->il_size;
    derived.compilation.native_size = (uint32_t)values[3].number;
    derived.compilation.flags = (uint32_t)values[4].number;
    drop(waits, wait);
    return text->failed ? -ENOMEM : nt_observer_notice(observer, &derived);
}

bool nt_waits_find_lock(const nt_waits *waits, uint64_t local_tid, int64_t time,
                        nt_derived *found) {
    const struct wait *wait = nt_map_get(&waits->threads, local_tid);

    while (wait && wait->kind != NT_LOCK_WAIT)
        wait = wait->outer;
    if (wait)
        *found = describe(wait, NT_STILL_OPEN, time);
    return wait;
}

bool nt_waits_is_doubtful(const nt_derived *wait) {
    if (wait->kind != NT_LOCK_WAIT || wait->ending == NT_ENDED)
        return false;
    for (size_t i = 0; i < NT_MIN(nt_stack_frames(wait->stack), TIMED_ENTER_DEPTH_MAX); i++) {
        const nt_method *method =
            nt_symbols_find(&nt_derived_process(wait)->symbols, wait->stack->frames[i]);

        if (!method || nt_method_is_native(method))
            continue;

        nt_method_parts parts = nt_method_name_parts(method->name);
        if (strcmp(parts.type, TIMED_ENTER_TYPE) == 0 && strcmp(parts.name, TIMED_ENTER_NAME) == 0)
            return true;
    }
    return false;
}

int nt_waits_sweep(nt_waits *waits, const nt_sweep *sweep) {
    if (!waits->threads.count)
        return 0;
    NT_LIST_FOR_EACH (struct wait, wait, &waits->all, link) {
        if (!(sweep->kinds & NT_WANT(wait->kind)))
            continue;

        nt_derived derived = describe(wait, sweep->ending, sweep->time);
        bool silent =
            wait->kind == NT_COMPILATION || (sweep->peeks && nt_waits_is_doubtful(&derived));
        int r = silent ? 0 : nt_open_publish(&wait->open, &derived, sweep);
        if (!sweep->keeps)
            drop(waits, wait);
        if (r < 0)
            return r;
    }
    return 0;
}
