/*
 * Names, spelled as the runtime spells them in its method events, so that a method has the same
 * name whether an event or an image gave it:
 *
 *     type       System.Collections.Generic.List`1+Enumerator[System.__Canon,System.Int32[]]
 *     name       CopyTo
 *     signature  instance void  (!0[],int32,class System.Collections.Generic.List`1<!0>)
 *
 * Each function appends valid UTF-8. It fails with -EBADMSG, -ENOMEM, or -E2BIG once the buffer
 * holds more than NT_SPELL_MAX_SIZE or types nest deeper than NT_SPELL_MAX_DEPTH. After a failure
 * the buffer's contents are of no use.
 */
#pragma once

#include "lib/base/buf.h"
#include "lib/image/ecma.h"
#include "lib/runtime/method.h"

#define NT_SPELL_MAX_SIZE (8 * NT_KIB)
#define NT_SPELL_MAX_DEPTH 64

/* Bits of a method event's MethodFlags. The others are in lib/runtime/method.h. */
#define NT_METHOD_GENERIC UINT32_C(0x2)      /* It or its type has type arguments. */
#define NT_METHOD_SHARED UINT32_C(0x4)       /* One of those involves System.__Canon. */
#define NT_METHOD_UNOPTIMIZED UINT32_C(0x80) /* A rundown gives precompiled code this tier, */
#define NT_METHOD_OPTIMIZED UINT32_C(0x100)  /* or this one. */
#define NT_METHOD_COLD UINT32_C(0x10000000)

/* The first byte of a type in a signature. The last four exist only inside the runtime. */
enum {
    NT_ELEMENT_POINTER = 0x0f,
    NT_ELEMENT_BYREF = 0x10,
    NT_ELEMENT_VALUE_TYPE = 0x11,
    NT_ELEMENT_CLASS = 0x12,
    NT_ELEMENT_TYPE_VARIABLE = 0x13,
    NT_ELEMENT_ARRAY = 0x14,
    NT_ELEMENT_GENERIC = 0x15,
    NT_ELEMENT_FUNCTION = 0x1b,
    NT_ELEMENT_VECTOR = 0x1d, /* An array with one dimension that counts from zero. */
    NT_ELEMENT_METHOD_VARIABLE = 0x1e,
    NT_ELEMENT_REQUIRED = 0x1f,
    NT_ELEMENT_OPTIONAL = 0x20,
    NT_ELEMENT_SENTINEL = 0x41,
    NT_ELEMENT_PINNED = 0x45,
    NT_ELEMENT_HANDLE = 0x21,
    NT_ELEMENT_HANDLE_MODIFIER = 0x22,
    NT_ELEMENT_CANON = 0x3e,
    NT_ELEMENT_MODULE = 0x3f,
};

/* What a method event says of a method. A zeroed one is ready, and one can be filled many times. */
typedef struct nt_named_method {
    uint64_t start; /* An address, or an RVA if it came from an image. */
    uint32_t size;
    uint32_t token;
    uint32_t flags;
    nt_buf type;
    nt_buf name;
    nt_buf signature;
} nt_named_method;

/* The signatures of dynamic methods and IL stubs hold the addresses of types, not tokens. */
typedef struct nt_spell_handles {
    /* Appends the text for one, or returns a negative errno. The runtime writes "pMT: %p". */
    int (*spell)(void *context, nt_buf *out, uint64_t handle);
    void *context;
} nt_spell_handles;

void nt_named_method_deinit(nt_named_method *method);

/* Zeroes the numbers and empties the texts. */
void nt_named_method_clear(nt_named_method *method);

/* Whether `out` is still good, for callers that append to it themselves. */
int nt_spell_status(const nt_buf *out);

/* Appends a name that needs no escapes, such as a method's. */
int nt_spell_text(nt_buf *out, nt_span text);

/* The full name of a TypeDef or TypeRef. The caller adds any type arguments, as "[A,B]". */
int nt_spell_type(nt_buf *out, const nt_ecma *ecma, uint32_t token);

/* The full name, such as "System.Int32", of an element that is a whole type. NULL for others. */
const char *nt_spell_primitive(uint8_t element);

/* What follows the element type of an array or pointer. Only NT_ELEMENT_ARRAY has a `rank`. */
int nt_spell_suffix(nt_buf *out, uint8_t element, uint32_t rank);

/* `ecma` or `handles` may be NULL, and then a signature that needs it is -EBADMSG. */
int nt_spell_signature(nt_buf *out, nt_span signature, const nt_ecma *ecma,
                       const nt_spell_handles *handles);

/* Sets the token, name and signature from a MethodDef, and leaves the rest. */
int nt_spell_method(nt_named_method *method, const nt_ecma *ecma, uint32_t token);
