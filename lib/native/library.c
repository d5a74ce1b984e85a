#include "lib/native/library.h"

#include <inttypes.h>
#include <setjmp.h>

/* Debian keeps libiberty's headers in a folder, and Fedora does not. */
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

#include "lib/native/cfi.h"

/* Templates can make a name many thousand times as long as its mangled form. */
#define DEMANGLED_SIZE_MAX 2048

struct demangling {
    size_t size;
    char text[DEMANGLED_SIZE_MAX];
    jmp_buf too_long;
};

static void take_demangled(const char *text, size_t size, void *context) {
    struct demangling *demangling = context;

    /* The demangler has no other way to stop, and holds nothing that would leak. */
    if (size > sizeof(demangling->text) - demangling->size)
        longjmp(demangling->too_long, 1);
    memcpy(demangling->text + demangling->size, text, size);
    demangling->size += size;
}

/* Parameters are left out, so overloads read alike. */
static bool demangle(const char *symbol, struct demangling *demangling) {
    demangling->size = 0;
    if (setjmp(demangling->too_long))
        return false;
    return cplus_demangle_v3_callback(symbol, DMGL_ANSI, take_demangled, demangling);
}

static const char *file_name(const nt_library *library) {
    const char *slash = strrchr(library->path, '/');

    return slash ? slash + 1 : library->path;
}

static void put_name(const nt_library *library, const nt_elf *names, const nt_elf_function *symbol,
                     uint32_t start, nt_buf *out) {
    NT_CLEANUP(nt_buf_deinit) nt_buf raw = {0};
    struct demangling demangling;

    if (!nt_elf_put_name(names, symbol, &raw)) {
        nt_buf_printf(out, "%s+0x%" PRIx32, file_name(library), start);
        return;
    }

    /* A version may follow, as in "read@@GLIBC_2.2.5". */
    raw.size = strcspn(nt_buf_text(&raw), "@") ?: raw.size;
    if (demangle(nt_buf_text(&raw), &demangling))
        nt_buf_put(out, demangling.text, demangling.size);
    else
        nt_buf_put_span(out, nt_buf_span(&raw));
    out->failed |= raw.failed;
}

bool nt_library_find(const nt_library *library, uint32_t address, nt_native_function *function,
                     nt_buf *name) {
    const nt_elf *names = library->debug.all.count ? &library->debug : &library->elf;
    const nt_elf_segment *segment = nt_elf_segment_at(&library->elf, address);

    if (!segment || !segment->executable)
        return false;

    /* Call frame information has the bounds of all functions, also of those that lack a symbol. */
    nt_cfi_function bounds = nt_cfi_find_function(&library->elf, address);
    uint32_t start = NT_MAX(bounds.start, segment->address);
    uint32_t end = NT_MIN(bounds.end, segment->address + segment->size);
    nt_elf_function symbol = {0};
    if (name || !bounds.entry)
        symbol = nt_elf_find_function(names, bounds.entry ? start : address);
    if (!bounds.entry) {
        start = NT_MAX(start, symbol.start);
        end = NT_MIN(end, symbol.end);
    }
    if (name)
        put_name(library, names, &symbol, start, name);
    *function = (nt_native_function){
        .start = library->base + start,
        .end = library->base + end,
        .mapping_start = library->base + segment->address,
        .mapping_end = library->base + segment->address + segment->size,
        .mapping_offset = segment->offset,
        .path = nt_span_of(library->path),
        .build_id = nt_elf_build_id(&library->elf),
    };
    return true;
}

bool nt_library_is_libc(const nt_library *library) {
    static const char *const prefixes[] = {"libc.so", "libc-2.", "libpthread", "ld-musl-"};

    for (size_t i = 0; i < NT_COUNT(prefixes); i++)
        if (nt_span_starts_with(nt_span_of(file_name(library)), prefixes[i]))
            return true;
    return false;
}
