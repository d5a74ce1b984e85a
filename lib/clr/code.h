/*
 * The runtime's index of code: from an address to its section, from there to the start of a block
 * of code, and from that to a method and a size. Each function clears the reader's `failed` first.
 */
#pragma once

#include "lib/base/array.h"
#include "lib/clr/layout.h"

typedef struct nt_clr_section {
    uint64_t address; /* Of the runtime's record of it. */
    uint64_t begin;
    uint64_t end;
    bool unloadable;
    uint64_t module_id; /* If it is a precompiled image. */

    /* If it is a heap of JIT-compiled code, and else zeros. */
    uint64_t map;
    uint64_t map_base; /* The address for which the map's first nibble stands. */
    uint64_t used_end;
} nt_clr_section;

typedef NT_ARRAY(nt_clr_section) nt_clr_sections;

/* Reads the record at `address`. False if it makes no sense. */
bool nt_clr_read_section(nt_clr_reader *reader, const nt_clr_layout *layout, uint64_t address,
                         nt_clr_section *section);

/* False if no section covers `address`. */
bool nt_clr_find_section(nt_clr_reader *reader, const nt_clr_layout *layout, uint64_t address,
                         nt_clr_section *section);

/* Lists the heaps of JIT-compiled code by address. Fails with -EIO, -E2BIG or -ENOMEM. */
int nt_clr_list_heaps(nt_clr_reader *reader, const nt_clr_layout *layout, nt_clr_sections *heaps);

/* The last start of a block at or before `address`, or 0. The block may end before `address`. */
uint64_t nt_clr_start_before(nt_clr_reader *reader, const nt_clr_section *heap, uint64_t address);

/* The first start of a block that is at or after `from` and before `until`, or 0. */
uint64_t nt_clr_start_after(nt_clr_reader *reader, const nt_clr_section *heap, uint64_t from,
                            uint64_t until);

/*
 * The MethodID and size of the block at `start`. Fails with -ENOENT if it holds stubs, and with
 * -EAGAIN if its header makes no sense, as while it is being compiled or freed.
 */
int nt_clr_read_block(nt_clr_reader *reader, const nt_clr_layout *layout,
                      const nt_clr_section *heap, uint64_t start, uint64_t *id, uint32_t *size);
