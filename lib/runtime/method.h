/*
 * One stretch of a process's code, and its name. Names are interned in a pool that all processes
 * share, because forty services mostly run the same libraries.
 */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/dict.h"

/* These are bits of the runtime's MethodFlags. */
#define NT_METHOD_DYNAMIC UINT32_C(0x1) /* No assembly holds it, whatever its token may be. */
#define NT_METHOD_JITTED UINT32_C(0x8)

/*
 * Stored files may have this, in a bit that the runtime leaves free: the name is a guess from the
 * nearest entry point below the address. It is read and passed on, but never given to a new name.
 */
#define NT_METHOD_INFERRED UINT32_C(0x100000)

/*
 * It is a function of a native library or of the kernel. Its name has only the middle part, and it
 * has no ids. No event can give a method this flag.
 */
#define NT_METHOD_NATIVE UINT32_C(0x200000)

/* A zeroed pool is ready. It must outlive its names, and is empty again once they are gone. */
typedef struct nt_name_pool {
    nt_dict names;
    nt_dict locations; /* see symbols.h */
    nt_buf scratch;
    size_t module_bytes;    /* of all nt_symbols that use the pool */
    uint64_t last_revision; /* see nt_symbols.revision */
} nt_name_pool;

typedef struct nt_method_name {
    size_t refs;
    nt_name_pool *pool;
} nt_method_name;

/* Valid UTF-8, but from a traced process. They last as long as the name. */
typedef struct nt_method_parts {
    uint32_t token;
    const char *type; /* with its namespace */
    const char *name;
    const char *signature;
} nt_method_parts;

typedef struct nt_method {
    uint64_t start;
    uint64_t id;
    uint64_t module_id;
    nt_method_name *name; /* equal names are the same pointer */
    uint32_t size;
    uint32_t flags;
} nt_method;

void nt_name_pool_deinit(nt_name_pool *pool);

/* Takes the three parts as UTF-16. Returns a new reference, or NULL when out of memory. */
nt_method_name *nt_method_name_intern(nt_name_pool *pool, uint32_t token, const nt_span parts[3]);

/* Does the same for UTF-8, which need not be valid. The name has no token. */
nt_method_name *nt_method_name_intern_utf8(nt_name_pool *pool, const nt_span parts[3]);

nt_method_name *nt_method_name_ref(nt_method_name *name);
void nt_method_name_unref(nt_method_name *name);
nt_method_parts nt_method_name_parts(const nt_method_name *name);
uint32_t nt_method_name_token(const nt_method_name *name);

/* The bytes that it holds. */
size_t nt_method_name_size(const nt_method_name *name);

/* Appends the runtime's spelling, as in "Namespace.Type.Method(int32,bool)". */
void nt_method_name_format(nt_buf *out, const nt_method_name *name);

static inline bool nt_method_is_native(const nt_method *method) {
    return method->flags & NT_METHOD_NATIVE;
}

static inline bool nt_method_same(const nt_method *a, const nt_method *b) {
    return a->start == b->start && a->size == b->size && a->name == b->name &&
           nt_method_is_native(a) == nt_method_is_native(b);
}

static inline bool nt_method_covers(const nt_method *method, uint64_t address) {
    return address - method->start < method->size;
}
