#include "daemon/process/heap-estimate.h"

#include "daemon/process/session.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"

/* Up to .NET 9, the stop of each of the two sessions forces another collection. */
#define ONE_COLLECTION_SINCE 10
#define OLD_COLLECTIONS 3

#define WALK_PER_MIB (4 * NT_MILLISECOND)
#define COLLECTION_PER_MIB (2 * NT_MILLISECOND)

/* The walk is several times as fast as the stream, so most of the file may wait in the process. */
#define FILE_PERCENT 110
#define MEMORY_PERCENT 100
#define MEMORY_MIN (8 * NT_MIB)

/* Readings of resident memory may lag by 8 MiB, and sessions take some too. */
#define GROWTH_MIN (16 * NT_MIB)

/* No heap is this large, and the products below stay in range. */
#define BASIS_MAX (UINT64_C(1) << 50)

static void judge(struct heap_estimate *estimate, const struct heap_situation *situation) {
    nt_error *refusal = &estimate->refusal;
    char memory[NT_UNITS_TEXT_SIZE];
    char file[NT_UNITS_TEXT_SIZE];
    char limit[NT_UNITS_TEXT_SIZE];

    nt_format_size(estimate->memory, memory);
    nt_format_size(estimate->file_size, file);
    if (!estimate->basis)
        nt_fail(refusal, 0, "neither its heap nor its resident memory is known");
    else if (situation->limit_hidden)
        nt_fail(refusal, 0, "it may need %s more memory, and its cgroup's limit is unknown",
                memory);
    else if (estimate->memory > session_share_of(&session_policies[SESSION_HEAP], situation->room))
        nt_fail(refusal, 0,
                "it may need %s more memory, which is too much of the %s that its cgroup and the "
                "host have left",
                memory, nt_format_size(situation->room, limit));
    else if (estimate->file_size > situation->disk_room)
        nt_fail(refusal, 0, "its file of about %s would not fit the %s above [output] min_free",
                file, nt_format_size(situation->disk_room, limit));
    else if (estimate->file_size > situation->spool_size / 2)
        nt_fail(refusal, 0,
                "its file of about %s would push out over half of the %s of [output] keep_size",
                file, nt_format_size(situation->spool_size, limit));
}

/* A leak may have multiplied the heap since its last collection. Returns zero if it is unknown. */
static uint64_t heap_now(const struct heap_situation *situation) {
    const struct heap_collected *then = &situation->collected;
    uint64_t grown = situation->resident - NT_MIN(then->resident, situation->resident);

    if (!then->heap || !then->resident || grown < GROWTH_MIN)
        return then->heap;
    return NT_MIN(then->heap, BASIS_MAX) + NT_MIN(grown, then->budget ?: grown);
}

struct heap_estimate heap_estimate(const struct heap_situation *situation) {
    struct heap_estimate estimate = {
        .collections = situation->major >= ONE_COLLECTION_SINCE ? 1 : OLD_COLLECTIONS,
        .file_size_max = NT_MIN(situation->disk_room, situation->spool_size / 4 * 3),
        .room = situation->room,
    };
    uint64_t heap = heap_now(situation);
    uint64_t bytes = NT_MIN(heap ?: situation->resident, BASIS_MAX);

    if (bytes) {
        estimate.basis = heap ? "heap" : "resident";
        estimate.basis_bytes = bytes;
        estimate.pause = (int64_t)(bytes / NT_MIB + 1) *
                         (WALK_PER_MIB + (estimate.collections - 1) * COLLECTION_PER_MIB);
        estimate.memory = NT_MAX(bytes * MEMORY_PERCENT / 100, MEMORY_MIN);
        estimate.file_size = bytes * FILE_PERCENT / 100;
    }
    judge(&estimate, situation);
    return estimate;
}
