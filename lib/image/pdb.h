/*
 * Where a method begins in its source, from a portable PDB. That has the format of metadata, so
 * nt_ecma_init() opens it. Each call does a bounded amount of work, whatever the bytes are.
 */
#pragma once

#include "lib/base/buf.h"
#include "lib/image/ecma.h"

/* A longer path counts as damage. */
#define NT_PDB_MAX_PATH 1024

/* Whether it was written along with the assembly that has this entry in its debug directory. */
bool nt_pdb_matches(const nt_ecma *pdb, const nt_pe_pdb *entry);

/*
 * Returns the lowest line on which a MethodDef has code, and appends its file's path, which is not
 * checked to be UTF-8. An async method or iterator has that of its state machine. Returns 0 if the
 * method has no line or the PDB is damaged, and then what was appended is of no use.
 */
uint32_t nt_pdb_locate(const nt_ecma *pdb, uint32_t token, nt_buf *path);
