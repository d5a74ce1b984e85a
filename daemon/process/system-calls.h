/* The system calls in which threads commonly wait, by their numbers on this architecture. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct system_call {
    int32_t number;
    const char *name;
    bool manages_memory; /* The runtime makes such calls in code that cannot be suspended. */
};

/* Returns NULL for any other. */
const struct system_call *system_call_find(int32_t number);
