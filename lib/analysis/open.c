#include "lib/analysis/open.h"

#include "lib/base/clock.h"

#define ONGOING_AFTER NT_SECOND

nt_open nt_open_begin(const nt_record *record) {
    return (nt_open){
        .thread = nt_thread_ref(record->thread),
        .stack = nt_stack_ref(record->stack),
        .began = record->time,
        .start = record->time,
    };
}

void nt_open_deinit(nt_open *open) {
    nt_stack_unref(open->stack);
    nt_thread_unref(open->thread);
    *open = (nt_open){0};
}

nt_derived nt_open_describe(const nt_open *open, nt_derived_kind kind, nt_ending ending,
                            int64_t time) {
    /* What has been published cannot be taken back, even if a late record ends it sooner. */
    int64_t known = open->start + open->published;
    int64_t end = ending == NT_END_LOST ? known : NT_MAX(time, known);

    return (nt_derived){
        .kind = kind,
        .ending = ending,
        .repeated = open->repeated,
        .began = open->began,
        .start = open->start,
        .duration = end - open->start,
        .thread = open->thread,
        .stack = open->stack,
        .peeked = open->peeked,
        .published = open->published,
        .counted = open->counted,
    };
}

int nt_open_publish(nt_open *open, const nt_derived *derived, const nt_sweep *sweep) {
    if (sweep->peeks)
        open->peeked = nt_derived_age(derived);
    if (derived->ending == NT_ONGOING) {
        if (nt_derived_age(derived) < ONGOING_AFTER || derived->duration == open->published)
            return 0;
        open->published = derived->duration;
        open->counted = true;
    }
    return nt_observer_notice(sweep->observer, derived);
}
