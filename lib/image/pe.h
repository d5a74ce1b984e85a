/*
 * The PE container of a .NET assembly or a composite ReadyToRun image. An nt_pe borrows its bytes
 * and owns nothing. As everywhere in this folder, the bytes are untrusted and may change while they
 * are read: that can spoil an answer, but never leads outside them.
 */
#pragma once

#include "lib/base/cursor.h"

#define NT_GUID_SIZE 16

typedef enum nt_pe_layout {
    NT_PE_FLAT,   /* As in a file or a bundle. */
    NT_PE_MAPPED, /* As loaded, so that an RVA is an offset. */
} nt_pe_layout;

typedef enum nt_pe_machine {
    NT_PE_OTHER, /* Also an assembly without native code. */
    NT_PE_X64,
    NT_PE_ARM64,
} nt_pe_machine;

typedef struct nt_pe {
    nt_span bytes;
    nt_pe_layout layout;
    nt_pe_machine machine;
    uint32_t image_size; /* When mapped. */
    uint32_t file_size;  /* When flat, up to the end of the last section. */
    nt_span directories;
    nt_span sections;
} nt_pe;

/* A CodeView entry of the debug directory. All zeros if there is none. */
typedef struct nt_pe_pdb {
    uint8_t guid[NT_GUID_SIZE];
    uint32_t stamp; /* With the GUID, it is the id of a portable PDB. */
    uint32_t age;
    nt_span path;
} nt_pe_pdb;

/* Reads only the headers, so the first page is enough to learn the sizes. Fails with -EBADMSG. */
int nt_pe_init(nt_pe *pe, nt_span bytes, nt_pe_layout layout);

/* These convert between an RVA and an offset in the file, whatever the layout of `pe`. */
bool nt_pe_rva_to_offset(const nt_pe *pe, uint32_t rva, uint64_t *offset);
bool nt_pe_offset_to_rva(const nt_pe *pe, uint64_t offset, uint32_t *rva);

/* The bytes from `rva` to the end of its section. The cursor has failed if there are none. */
nt_cursor nt_pe_at(const nt_pe *pe, uint32_t rva);

/* Reads an RVA and a size from `cursor`. Returns those bytes, or none unless all are there. */
nt_span nt_pe_read_range(const nt_pe *pe, nt_cursor *cursor);

/* The header that leads to the two things below. Empty if there is none. */
nt_span nt_pe_cli_header(const nt_pe *pe);

/* The token of the method with which a program starts, or 0 in a library. */
uint32_t nt_pe_entry_point(const nt_pe *pe);

/* The metadata, for nt_ecma_init(). Empty if there is none, as in a composite image. */
nt_span nt_pe_metadata(const nt_pe *pe);

/* The RVA of the ReadyToRun header, or 0. */
uint32_t nt_pe_native_header(const nt_pe *pe);

/* The RVA of an exported symbol, or 0. */
uint32_t nt_pe_export(const nt_pe *pe, const char *name);

/* The symbol files of the IL and of the precompiled code, as module events give them. */
void nt_pe_pdbs(const nt_pe *pe, nt_pe_pdb *managed, nt_pe_pdb *native);

/* The PDB that is embedded, as a raw deflate stream of `size` bytes. Empty if there is none. */
nt_span nt_pe_embedded_pdb(const nt_pe *pe, uint32_t *size);

/* Where the debug directory is within `pe->bytes`, or would be if they were the whole image. */
bool nt_pe_debug_offset(const nt_pe *pe, uint64_t *offset);
