/* From a block of code to its method's name, through the runtime's records of methods and types. */
#pragma once

#include "lib/clr/code.h"
#include "lib/clr/modules.h"

/*
 * Reads the method that starts at `start` once. Fails with -ENOENT if the block is no method, with
 * -EAGAIN if it makes no sense or cannot be named, and with -ENOMEM.
 */
int nt_clr_read_method(nt_clr_reader *reader, const nt_clr_layout *layout, nt_clr_modules *modules,
                       const nt_clr_section *heap, uint64_t start, nt_clr_method *method);
