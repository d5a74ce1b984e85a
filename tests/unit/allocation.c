/* Makes a chosen allocation fail. The linker's --wrap sends the project's calls here. */
#include <stddef.h>

#include "tests/unit/test.h"

static _Thread_local long countdown = -1;
static _Thread_local bool has_failed;

void test_fail_allocation_after(long successes) {
    countdown = successes;
    has_failed = false;
}

bool test_allocation_failed(void) {
    return has_failed;
}

long test_allocations_left(void) {
    return countdown;
}

static bool fails_now(void) {
    if (countdown < 0 || countdown-- > 0)
        return false;
    has_failed = true;
    return true;
}

#define WRAP(type, name, parameters, arguments)                                                    \
    type real_##name parameters __asm__("__real_" #name);                                          \
    type wrap_##name parameters __asm__("__wrap_" #name);                                          \
    type wrap_##name parameters {                                                                  \
        return fails_now() ? NULL : real_##name arguments;                                         \
    }

WRAP(void *, malloc, (size_t size), (size))
WRAP(void *, calloc, (size_t count, size_t size), (count, size))
WRAP(void *, realloc, (void *old, size_t size), (old, size))
WRAP(char *, strdup, (const char *text), (text))
