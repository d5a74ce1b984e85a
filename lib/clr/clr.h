/*
 * Names the JIT-compiled code of a running runtime (.NET 6 and later, on x64 and arm64) from its
 * memory, as its own method events would. It only reads, and the process runs on meanwhile, so all
 * bytes are untrusted and may change between two reads. Each method is therefore read twice, with
 * nothing carried over, and is given out only if both readings agree.
 *
 * The one known difference is a defect of .NET 6, whose events give a method that takes a function
 * pointer that pointer's signature, where this gives the method's own.
 *
 * An answer was true at some moment of the call. If the method is `unloadable`, another may hold
 * its address a moment later, which only the runtime's events can tell.
 *
 * The layout of the runtime's structures comes from the description that a runtime carries of
 * itself, or else from a table for .NET 6 to 9.
 *
 * Every call does a bounded amount of work, whatever the memory holds. Any can fail with -ENOMEM.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/image/spell.h"

#define NT_CLR_MAX_BUILD_ID 32

/* The most metadata that one nt_clr holds copies of. A larger module's methods stay unnamed. */
#define NT_CLR_MAX_COPIES (24 * NT_MIB)

typedef struct nt_clr nt_clr;
typedef struct nt_clr_scan nt_clr_scan;

/* The way to one process. */
typedef struct nt_clr_source {
    /* Reads all `size` bytes, or returns false. */
    bool (*read)(void *context, uint64_t address, void *out, size_t size);
    /*
     * Returns the `size` bytes at `address` from the file that is mapped there, or NULL to have
     * them copied out of the process, which may grow its resident memory. They must last until the
     * current call returns. It is asked for modules' metadata, and may itself be NULL.
     */
    const void *(*file_bytes)(void *context, uint64_t address, size_t size);
    void *context;
} nt_clr_source;

typedef struct nt_clr_info {
    unsigned major; /* As in .NET 8. */
    nt_pe_machine machine;
    /* Whether this version's layout was tested, rather than only described by the runtime. */
    bool tested;
    uint8_t build_id[NT_CLR_MAX_BUILD_ID];
    size_t build_id_size; /* 0 if it has none. */
} nt_clr_info;

/* A zeroed one is ready, and can be filled many times. nt_named_method_deinit() frees `named`. */
typedef struct nt_clr_method {
    nt_named_method named; /* Its flags are those of an event, without the tier. */
    uint64_t id;
    uint64_t module_id;
    bool unloadable; /* It is a dynamic method, or involves a collectible assembly. */
} nt_clr_method;

/* A zeroed one is ready, and can be filled many times. nt_buf_deinit() frees `path`. */
typedef struct nt_clr_module {
    /* As in module events: the file's path, or else the assembly's simple name. Valid UTF-8. */
    nt_buf path;
    uint64_t assembly_id;
    bool dynamic;   /* An AssemblyBuilder made it, so it has no image. */
    bool in_memory; /* Its image was loaded from bytes, so it has no file. */
    uint64_t base;  /* Of the loaded image, or 0. */
    uint32_t size;
    nt_pe_layout layout;
} nt_clr_module;

/*
 * `base` is the address of the first byte of libcoreclr.so or of a single-file host, and `version`
 * is what the runtime calls itself, such as "8.0.15". `source` is copied. Fails with:
 *
 *     -EIO              nothing can be read at `base`
 *     -ENOEXEC          what is there is no runtime for x64 or arm64, so try elsewhere
 *     -EPROTONOSUPPORT  the version is before .NET 6, wherever `base` is
 *     -ENOTSUP          it is a runtime, but of an unknown version or layout
 */
int nt_clr_open(const nt_clr_source *source, uint64_t base, const char *version, nt_clr **out,
                nt_error *error);

/* Takes NULL. */
void nt_clr_free(nt_clr *clr);

const nt_clr_info *nt_clr_get_info(const nt_clr *clr);

/* The bytes that it holds between calls. All but a few hundred are copies of metadata. */
size_t nt_clr_memory(const nt_clr *clr);

/* Drops those copies. It may be called at any time between other calls, even during a scan. */
void nt_clr_trim(nt_clr *clr);

/*
 * Names the method whose code covers `address`. Fails with -ENOENT if no JIT-compiled method is
 * there, and with -EAGAIN if one seems to be, but changed during the call or could not be named.
 */
int nt_clr_lookup(nt_clr *clr, uint64_t address, nt_clr_method *method);

/*
 * Where the JIT-compiled method that covers `address` begins, from one quick reading. Returns zero
 * if the runtime has no method there, as in its stubs, and `address` if that cannot be told.
 */
uint64_t nt_clr_method_start(nt_clr *clr, uint64_t address);

/* Fails with -ENOENT if `id` is no module, or is one no longer. */
int nt_clr_describe_module(nt_clr *clr, uint64_t id, nt_clr_module *module);

/* Where the loaded image begins whose precompiled code the runtime has at `address`, or 0. */
uint64_t nt_clr_precompiled_base(nt_clr *clr, uint64_t address);

/* `method` lasts until this returns. A negative result ends the step, which returns it. */
typedef int nt_clr_visit(void *context, const nt_clr_method *method);

/*
 * Begins a listing of all JIT-compiled methods. It covers those that exist from now until it ends.
 * Free it before `clr`. NULL when out of memory.
 */
nt_clr_scan *nt_clr_scan_new(nt_clr *clr);

/* Takes NULL. */
void nt_clr_scan_free(nt_clr_scan *scan);

/*
 * Visits the next few hundred methods, in a few milliseconds at most. `visit` may call any function
 * here but those of this scan and nt_clr_free(). Returns 1 if there is more to do, or 0 at the end.
 * Fails with -EIO if the runtime's list of code cannot be read, as when the process has ended, and
 * with -E2BIG if that list is impossibly long.
 */
int nt_clr_scan_step(nt_clr_scan *scan, nt_clr_visit *visit, void *context);

/* How many methods it has found so far but left out, because they changed or made no sense. */
size_t nt_clr_scan_skipped(const nt_clr_scan *scan);
