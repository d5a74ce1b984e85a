/*
 * Where one build of the runtime keeps what names need. From .NET 9 on, a runtime describes its own
 * structures in JSON (docs/design/datacontracts in dotnet/runtime), and that is what counts. Tables
 * fill in what 9, 10 and 11 leave out, and everything for 6 to 8.
 */
#pragma once

#include "lib/clr/exports.h"

/* Offsets in the runtime's structures, but for a few sizes. layout.c says what each one holds. */
typedef enum nt_clr_field {
    NT_CLR_MAP_TOP,
    NT_CLR_FRAGMENT_NEXT,
    NT_CLR_FRAGMENT_SECTION,
    NT_CLR_SECTION_BEGIN,
    NT_CLR_SECTION_END,
    NT_CLR_SECTION_NEXT,
    NT_CLR_SECTION_FLAGS,
    NT_CLR_SECTION_HEAP,
    NT_CLR_SECTION_MODULE,
    NT_CLR_HEAP_END,
    NT_CLR_HEAP_MAP_BASE,
    NT_CLR_HEAP_MAP,
    NT_CLR_LAST_STUB_KIND,
    NT_CLR_HEADER_METHOD,
    NT_CLR_HEADER_UNWIND_COUNT,
    NT_CLR_HEADER_UNWIND,
    NT_CLR_METHOD_TOKEN,
    NT_CLR_METHOD_TOKEN_BITS,
    NT_CLR_METHOD_CHUNK_INDEX,
    NT_CLR_METHOD_ALIGNMENT,
    NT_CLR_METHOD_FLAGS,
    NT_CLR_CHUNK_SIZE,
    NT_CLR_CHUNK_TYPE,
    NT_CLR_CHUNK_TOKEN,
    NT_CLR_GENERIC_ARGUMENTS,
    NT_CLR_GENERIC_FLAGS,
    NT_CLR_GENERIC_SIZE,
    NT_CLR_DYNAMIC_NAME,
    NT_CLR_DYNAMIC_SIGNATURE,
    NT_CLR_DYNAMIC_SIGNATURE_SIZE,
    NT_CLR_PLAIN_METHOD_SIZE,
    NT_CLR_ENTRY_SLOT_SIZE,
    NT_CLR_OVERRIDES_SIZE,
    NT_CLR_CODE_SLOT_SIZE,
    NT_CLR_ASYNC_SIGNATURE,
    NT_CLR_SIGNATURE_BYTES,
    NT_CLR_SIGNATURE_SIZE,
    NT_CLR_TYPE_FLAGS,
    NT_CLR_TYPE_FLAGS2,
    NT_CLR_TYPE_VIRTUALS,
    NT_CLR_TYPE_MODULE,
    NT_CLR_TYPE_CANONICAL,
    NT_CLR_TYPE_DICTIONARIES,
    NT_CLR_DICTIONARY_COUNT,
    NT_CLR_ARGUMENT_COUNT,
    NT_CLR_MODULE_NAME,
    NT_CLR_MODULE_PATH,
    NT_CLR_MODULE_FILE,
    NT_CLR_MODULE_ASSEMBLY,
    NT_CLR_MODULE_SNAPSHOT,
    NT_CLR_SNAPSHOT_SIZE,
    NT_CLR_SNAPSHOT_DATA,
    NT_CLR_FILE_IMAGE,
    NT_CLR_IMAGE_PATH,
    NT_CLR_IMAGE_FLAT,
    NT_CLR_IMAGE_LOADED,
    NT_CLR_VIEW_BASE,
    NT_CLR_VIEW_SIZE,
    NT_CLR_VIEW_FLAGS,
    NT_CLR_FIELDS,
} nt_clr_field;

/* The value of a field that this build does not have, or does not describe. */
#define NT_CLR_ABSENT UINT16_MAX

typedef struct nt_clr_layout {
    uint64_t root; /* The map of code ranges, or the variable that holds the head of their list. */
    uint16_t at[NT_CLR_FIELDS];
    nt_pe_machine machine;
    bool section_list;      /* 6 and 7 keep code ranges in a list, and later versions in a map. */
    bool padded_handles;    /* 6 and 7 print an address as sixteen capital digits, without "0x". */
    bool kinds_from_zero;   /* 6 and 7 number the kinds of generic method from 0, not from 1. */
    bool old_types;         /* 6 to 8 have a 16-bit row in a type, and its module in a slot. */
    bool indirect_snapshot; /* 6 to 8 point to a snapshot's bytes, instead of holding them. */
} nt_clr_layout;

/* `info->major` is 6 or more, or 0 if it is not known. Fails with -ENOTSUP or -ENOMEM. */
int nt_clr_layout_init(nt_clr_layout *layout, nt_clr_reader *reader, uint64_t base,
                       const nt_clr_exports *exports, const nt_clr_info *info, nt_error *error);

/* Whether there are tables for this version, which means that it has been tested. */
bool nt_clr_layout_is_known(unsigned major);
