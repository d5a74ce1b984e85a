/* Finds a runtime's exports in an ELF file that is loaded into a process, without the file. */
#pragma once

#include "lib/clr/reader.h"

typedef struct nt_clr_exports {
    uint64_t dac_table;  /* The address of g_dacTable, or 0. */
    uint64_t descriptor; /* That of DotNetRuntimeContractDescriptor, or 0. */
} nt_clr_exports;

/*
 * Finds the exports, and sets the machine and the build id in `info`. Fails with -EIO if nothing
 * can be read at `base`, and with -ENOEXEC unless an ELF file for x64 or arm64 is there that has
 * one of them.
 */
int nt_clr_read_exports(nt_clr_reader *reader, uint64_t base, nt_clr_exports *exports,
                        nt_clr_info *info, nt_error *error);
