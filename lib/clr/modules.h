/*
 * A runtime's modules and their metadata. Once a collectible module is unloaded, another may come
 * to lie at all the same addresses. So what is learned of a module lasts for one reading, and a
 * copy of metadata, which lasts longer, is compared with the process's before each reading uses it.
 */
#pragma once

#include "lib/base/map.h"
#include "lib/clr/layout.h"

/* A zeroed one is ready. */
typedef struct nt_clr_modules {
    nt_map seen;   /* What this reading has found, by ModuleID. */
    nt_map copies; /* By ModuleID. */
    size_t copied_bytes;
} nt_clr_modules;

/* Also the way to drop the copies. */
void nt_clr_modules_deinit(nt_clr_modules *modules);

/* Forgets all but the copies. */
void nt_clr_modules_end_reading(nt_clr_modules *modules);

/*
 * Gives a module's metadata, which lasts until the reading ends. `permanent` says that the module
 * is part of a method that cannot be unloaded, which saves comparing. Fails with -EAGAIN or
 * -ENOMEM.
 */
int nt_clr_modules_metadata(nt_clr_modules *modules, nt_clr_reader *reader,
                            const nt_clr_layout *layout, uint64_t id, bool permanent,
                            const nt_ecma **ecma);

/* Fails with -ENOENT or -ENOMEM. */
int nt_clr_read_module(nt_clr_reader *reader, const nt_clr_layout *layout, uint64_t id,
                       nt_clr_module *module);
