#include "lib/crash/crash.h"

#include <string.h>

static const char *const names[NT_CRASH_KINDS] = {
    [NT_CRASH_UNKNOWN] = "unknown",
    [NT_CRASH_UNCONFIRMED] = "unconfirmed",
    [NT_CRASH_UNHANDLED_EXCEPTION] = "unhandled_exception",
    [NT_CRASH_FAIL_FAST] = "fail_fast",
    [NT_CRASH_STACK_OVERFLOW] = "stack_overflow",
    [NT_CRASH_OUT_OF_MEMORY] = "out_of_memory",
    [NT_CRASH_FATAL_ERROR] = "fatal_error",
};

const char *nt_crash_kind_name(nt_crash_kind kind) {
    return names[kind];
}

nt_crash_kind nt_crash_kind_of(const nt_crash *crash) {
    for (nt_crash_kind kind = 0; kind < NT_CRASH_KINDS; kind++)
        if (strcmp(crash->kind, names[kind]) == 0)
            return kind;
    return NT_CRASH_UNKNOWN;
}
