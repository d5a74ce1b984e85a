/*
 * Names the precompiled (ReadyToRun) code of an image for x64 or arm64, from .NET Core 3.1 on. An
 * nt_r2r borrows the image's bytes, and adds four bytes for each function. A lookup changes
 * nothing, so all processes that map the same image can share one.
 *
 * A format newer than .NET 10's is read as that one. A method is named only if its size in the
 * table of functions agrees with its GC info, and if its row belongs to the type that is given.
 */
#pragma once

#include "lib/image/pe.h"
#include "lib/image/spell.h"

typedef struct nt_r2r nt_r2r;

/* Finds the other assemblies of one process. A composite image has no metadata of its own. */
typedef struct nt_r2r_resolver {
    /*
     * Returns the metadata of the assembly with a simple name such as "System.Linq", or NULL. It
     * must last until the lookup returns. Where the image records the build that it needs, `mvid`
     * is not empty, and any other build is refused. Where it does not, and the process has two
     * different assemblies of that name, return NULL.
     */
    const nt_ecma *(*find)(void *context, nt_span name, nt_span mvid);
    void *context;
} nt_r2r_resolver;

/*
 * Indexes the image's entry points. `pe` is copied. Fails with -ENOENT if the image has no
 * precompiled code, as when that is in a composite image; with -ENOTSUP for another machine or an
 * older format; and with -EBADMSG, -E2BIG or -ENOMEM.
 */
int nt_r2r_new(const nt_pe *pe, nt_r2r **out);

/* Takes NULL. */
void nt_r2r_free(nt_r2r *r2r);

/*
 * Names the method whose code covers `rva`. Its extent includes its funclets; the cold part of a
 * split method has an extent of its own. `owner`, which may be NULL, is set to the assembly that
 * defines the method: either one that the resolver returned, or the image's own, which lasts as
 * long as `r2r`.
 *
 * Fails with -ENOENT if no method is there, and with -ESRCH if an assembly was not found, so that
 * a later try may succeed. The other errors are those of spell.h.
 */
int nt_r2r_lookup(const nt_r2r *r2r, uint32_t rva, const nt_r2r_resolver *resolver,
                  nt_named_method *method, const nt_ecma **owner);

/* Where the method or funclet that covers `rva` begins, or zero if none does, as in a thunk. */
uint32_t nt_r2r_code_start(const nt_r2r *r2r, uint32_t rva);
