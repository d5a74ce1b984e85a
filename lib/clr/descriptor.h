/* A runtime's description of its own structures, which it exports from .NET 9 on. */
#pragma once

#include <jansson.h>

#include "lib/clr/reader.h"

typedef struct nt_clr_descriptor {
    json_t *json;
    uint64_t pointers; /* The address of a table of addresses, to which the JSON refers by index. */
    uint32_t pointer_count;
} nt_clr_descriptor;

/* Fails with -ENOMEM, or with -ENOTSUP if it is damaged or follows rules that are not known. */
int nt_clr_descriptor_init(nt_clr_descriptor *descriptor, nt_clr_reader *reader, uint64_t address,
                           nt_error *error);

/* Takes a zeroed one, which describes nothing. */
void nt_clr_descriptor_deinit(nt_clr_descriptor *descriptor);

/* A field's offset, or for the field "!" the type's size. False if it is not described. */
bool nt_clr_descriptor_field(const nt_clr_descriptor *descriptor, const char *type,
                             const char *field, uint64_t *value);

/* A constant, or a variable's address. False if it is not described. */
bool nt_clr_descriptor_global(const nt_clr_descriptor *descriptor, nt_clr_reader *reader,
                              const char *name, uint64_t *value);
