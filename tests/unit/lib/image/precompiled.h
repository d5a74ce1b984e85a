/* Builds a small ReadyToRun image for tests. It has one PE section, which starts with the code. */
#pragma once

#include "lib/image/r2r.h"

#define CODE_RVA 0x2000
#define CODE_OFFSET 0x200

typedef struct precompiled {
    uint16_t major, minor;
    bool arm64;
    nt_pe_layout layout;
    nt_buf contents; /* Of the PE section. */
    nt_buf sections; /* The rows of the ReadyToRun header. */
    nt_buf functions;
    nt_buf instances;
    nt_buf instance_offsets;
    nt_buf components;
    nt_buf debug;
    uint32_t function_count;
    uint32_t code_size;
    nt_buf bytes; /* Set by precompiled_finish(), like `pe`. */
    nt_pe pe;
} precompiled;

/* Takes a zeroed one, in which the first four fields may be set. */
void precompiled_init(precompiled *image);
void precompiled_deinit(precompiled *image);

/* Adds code right after the last, and returns its index. A funclet has no `method_size`. */
uint32_t precompiled_add_function(precompiled *image, uint32_t size, uint32_t method_size);

/* `functions` has the function of each of up to 16 MethodDefs, or -1. */
void precompiled_add_methods(precompiled *image, const int *functions, size_t count);
void precompiled_add_component(precompiled *image, const int *functions, size_t count);
void precompiled_add_instance(precompiled *image, nt_span signature, uint32_t function);
void precompiled_add_section(precompiled *image, uint32_t type, nt_span contents);
void precompiled_add_pdb(precompiled *image, uint32_t age, const char *path);
void precompiled_embed_pdb(precompiled *image, uint32_t size, nt_span deflated);

/* Without `metadata`, the header is exported, as in a composite image. */
const nt_pe *precompiled_finish(precompiled *image, nt_span metadata);
