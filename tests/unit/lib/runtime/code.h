/* Payloads of the runtime's events about code, laid out by hand. Each replaces what `out` held. */
#pragma once

#include "lib/base/buf.h"

#define CODE_MODULE 0x77
#define CODE_TOKEN_OFFSET 28 /* in a method's payload, where it is zero */

/* For loads, unloads and rundown. It belongs to CODE_MODULE. */
nt_span code_method(nt_buf *out, uint64_t start, uint32_t size, const char *name);
nt_span code_entry_point(nt_buf *out, uint64_t start, const char *name);
nt_span code_module(nt_buf *out, const char *path);

/* `build` is the first byte of a PDB's signature. The file is Shop.cs. */
nt_span code_built_module(nt_buf *out, const char *path, uint8_t build);
nt_span code_location(nt_buf *out, uint8_t build, uint32_t token, uint32_t line);
