/*
 * Follows a ReadyToRun image's references to other assemblies, and to their types and methods.
 * Errors are those of nt_r2r_lookup(). Private to this folder.
 */
#pragma once

#include "lib/image/r2r.h"

/* What an image says about assemblies. Metadata that it lacks has no rows. */
typedef struct nt_image_assemblies {
    nt_ecma own;
    nt_ecma manifest; /* References that the compiler added. A composite's components come first. */
    nt_span mvids;    /* One for each AssemblyRef of the manifest, or zeros. */
    bool composite;
    bool manifest_has_index;
} nt_image_assemblies;

/* An image, as one process has it. */
typedef struct nt_references {
    const nt_image_assemblies *image;
    const nt_r2r_resolver *resolver;
} nt_references;

/* A token, and the metadata in which it is valid. */
typedef struct nt_reference {
    const nt_ecma *ecma;
    uint32_t token;
} nt_reference;

int nt_references_core_library(const nt_references *from, const nt_ecma **out);

/* The assembly in a row of the manifest's AssemblyRefs. */
int nt_references_manifest_row(const nt_references *from, uint32_t row, const nt_ecma **out);

/* The module with this index in a signature. 0 is the one in which signatures begin. */
int nt_references_module(const nt_references *from, uint32_t index, const nt_ecma **out);

/* Turns a TypeRef into its TypeDef, and leaves a TypeDef as it is. */
int nt_references_type(const nt_references *from, nt_reference *type);

/* Turns a MemberRef into the MethodDef of the TypeDef `type` that it means. */
int nt_references_method(nt_reference type, nt_reference *method);
