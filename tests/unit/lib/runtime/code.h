/* Payloads of the runtime's events about code, laid out by hand. Each replaces what `out` held. */
#pragma once

#include "lib/base/buf.h"

#define CODE_MODULE 0x77

/* For loads, unloads and rundown. It belongs to CODE_MODULE. */
nt_span code_method(nt_buf *out, uint64_t start, uint32_t size, const char *name);
nt_span code_entry_point(nt_buf *out, uint64_t start, const char *name);
nt_span code_module(nt_buf *out, const char *path);
