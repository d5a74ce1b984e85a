#include "lib/native/sample.h"

static nt_span take_words(nt_cursor *cursor, uint64_t count) {
    if (count > nt_cursor_left(cursor))
        nt_cursor_fail(cursor);
    return nt_cursor_take(cursor, count * sizeof(uint64_t));
}

bool nt_sample_read(nt_sample *sample, nt_cursor *cursor) {
    sample->chain = take_words(cursor, nt_cursor_u64(cursor));

    uint64_t abi = nt_cursor_u64(cursor);
    int registers =
        abi == PERF_SAMPLE_REGS_ABI_NONE ? 0 : __builtin_popcountll(NT_SAMPLE_REGISTERS);
    sample->registers = take_words(cursor, (uint64_t)registers);
    if (abi != PERF_SAMPLE_REGS_ABI_64)
        sample->registers.size = 0;

    /* The room for the stack is followed by how much of it is filled. */
    sample->stack = nt_cursor_take(cursor, nt_cursor_u64(cursor));

    uint64_t filled = sample->stack.size ? nt_cursor_u64(cursor) : 0;
    sample->stack.size = NT_MIN(sample->stack.size, filled);
    return !cursor->failed;
}
