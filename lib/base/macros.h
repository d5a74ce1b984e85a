/* Small language helpers used everywhere. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#define NT_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define NT_MIN(a, b) ((a) < (b) ? (a) : (b))
#define NT_MAX(a, b) ((a) > (b) ? (a) : (b))
#define NT_CONTAINER_OF(pointer, type, member)                                                     \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

#define NT_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define NT_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define NT_ALWAYS_INLINE inline __attribute__((always_inline))
/* Keeps a rare path, and the registers that it needs, out of its hot caller. */
#define NT_NOINLINE __attribute__((noinline))
#define NT_UNUSED __attribute__((unused))
#define NT_PRINTF(format_index, first) __attribute__((format(printf, format_index, first)))

/* Runs `function(&variable)` when the variable leaves its scope. */
#define NT_CLEANUP(function) __attribute__((cleanup(function)))

#define NT_KIB ((size_t)1 << 10)
#define NT_MIB ((size_t)1 << 20)
