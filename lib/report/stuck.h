/*
 * Says in words where the threads of a finished stack snapshot were stuck, for `report` and for
 * `nettrace stacks` alike. The text has names from a traced process, and is not escaped.
 */
#pragma once

#include "lib/analysis/stack-snapshot.h"

typedef enum nt_stuck_kind {
    NT_STUCK_IN_CYCLE,
    NT_STUCK_ON_LOCK,
    NT_STUCK_WITHOUT_HOLDER,
    NT_STUCK_IN_IO,
    NT_STUCK_IN_POOL,
    NT_STUCK_KINDS,
} nt_stuck_kind;

/*
 * Appends a clause such as "12 of 14 busy pool threads were blocked in Shop.Orders.Total", about
 * the worst case of that kind. Returns false if the snapshot shows none.
 */
bool nt_stuck_describe(nt_buf *out, const nt_stack_snapshot *snapshot, const nt_stacks *stacks,
                       nt_stuck_kind kind);

/* Appends what a group was doing, such as "in I/O (fsync), holding a lock that 7 threads want". */
void nt_stuck_put_state(nt_buf *out, const nt_thread_group *group);

/* Appends its first few threads, such as "101, 102 (worker), 107 (audit) and 9 more". */
void nt_stuck_put_threads(nt_buf *out, const nt_thread_group *group);
