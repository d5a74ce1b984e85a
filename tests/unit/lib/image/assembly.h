/* Builds small metadata for tests. The functions that add a row return its token. */
#pragma once

#include "lib/image/spell.h"

typedef struct assembly {
    nt_buf tables[NT_ECMA_TABLES];
    uint32_t rows[NT_ECMA_TABLES];
    nt_buf strings;
    nt_buf blobs;
    uint8_t mvid[NT_GUID_SIZE];
    bool unsorted;
    nt_buf bytes; /* Set by assembly_finish(), like `ecma`. */
    nt_ecma ecma;
} assembly;

/* Takes a zeroed one. The MVID is made of `name`. */
void assembly_init(assembly *made, const char *name);
void assembly_deinit(assembly *made);

/* A method belongs to the last type added. `enclosing` is a token, or 0. */
uint32_t assembly_add_type(assembly *made, const char *space, const char *name, uint32_t enclosing);
uint32_t assembly_add_method(assembly *made, const char *name, nt_span signature);
uint32_t assembly_add_method_ptr(assembly *made, uint32_t method);
uint32_t assembly_add_type_spec(assembly *made, nt_span signature);
uint32_t assembly_add_member_ref(assembly *made, const char *name, nt_span signature);
uint32_t assembly_add_assembly_ref(assembly *made, const char *name);
uint32_t assembly_add_module_ref(assembly *made, const char *name);

/* `scope` is the token of an AssemblyRef, or for a TypeRef also of a ModuleRef or TypeRef. */
uint32_t assembly_add_type_ref(assembly *made, const char *space, const char *name, uint32_t scope);
uint32_t assembly_add_forwarder(assembly *made, const char *space, const char *name,
                                uint32_t scope);

/* For a PDB. `parts` ends with NULL. These take and count rows, not tokens. */
void assembly_add_document(assembly *made, char separator, const char *const *parts);
void assembly_add_points(assembly *made, uint32_t document, nt_span points);
void assembly_add_state_machine(assembly *made, uint32_t body, uint32_t stub);

/* Writes the metadata as an image has it, and reads that. */
const nt_ecma *assembly_finish(assembly *made);
