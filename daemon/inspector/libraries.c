#include "daemon/inspector/libraries.h"

#include <sys/auxv.h>
#include <unistd.h>
#include <xxhash.h>
#include <zlib.h>

#include "lib/base/clock.h"

#define LIBRARIES_MAX 1024

/* The main process may yet ask for the names of a library that has been unloaded. */
#define UNLOADED_LIFE (10 * NT_SECOND)

/* This much of a library's start holds its headers and its build id. */
#define HEADERS_SIZE 1024

/* Without a build id, all of a debug file must be read to tell whether it is the right one. */
#define CHECKSUM_SIZE_MAX (256 * NT_MIB)

/* This leaves room in a message for one more. */
#define WANTED_SIZE_MAX (60 * NT_KIB)

/* Where an ELF file's bytes are. */
struct origin {
    const struct libraries *libraries;
    struct file *file;  /* or else NULL, */
    nt_span bytes;      /* or else empty, */
    uint64_t loaded_at; /* and they are in the process's memory. */
};

struct library {
    nt_list link;
    nt_library native;
    struct origin code, debug;
    uint64_t device, inode, lowest; /* as its source has them */
    uint64_t end;                   /* of its highest mapping */
    uint64_t identity;              /* It is the same wherever this build is loaded. */
    uint64_t headers;               /* a hash of them */
    uint64_t checked;               /* the turn in which the process last had those */
    bool is_gone;                   /* The process no longer has those headers there. */
    bool debug_sought;
    int64_t mapped;         /* the time of the last map that had it */
    int64_t unloaded;       /* and of the first that did not, or zero */
    int64_t doubtful_until; /* Samples until then may be of another that was in its place. */
    char path[];
};

void libraries_init(struct libraries *libraries, struct files *files, const int *memory_fd) {
    *libraries = (struct libraries){.files = files, .memory_fd = memory_fd};
    nt_list_init(&libraries->all);
}

static void drop(struct libraries *libraries, struct library *library) {
    files_release(libraries->files, library->code.file);
    files_release(libraries->files, library->debug.file);
    nt_list_remove(&library->link);
    libraries->count--;
    free(library);
}

void libraries_deinit(struct libraries *libraries) {
    NT_LIST_FOR_EACH (struct library, library, &libraries->all, link)
        drop(libraries, library);
}

void libraries_tidy(struct libraries *libraries, int64_t time) {
    NT_LIST_FOR_EACH (struct library, library, &libraries->all, link)
        if (library->unloaded && time - library->unloaded > UNLOADED_LIFE)
            drop(libraries, library);
}

static ssize_t read_memory(const struct libraries *libraries, uint64_t address, void *out,
                           size_t size) {
    return *libraries->memory_fd < 0 || address > INT64_MAX
               ? 0
               : pread(*libraries->memory_fd, out, size, (off_t)address);
}

static bool read_origin(void *context, uint64_t position, void *out, size_t size) {
    const struct origin *origin = context;
    nt_cursor cursor = nt_cursor_at(origin->bytes, position);

    if (!origin->bytes.size)
        return read_memory(origin->libraries, origin->loaded_at + position, out, size) ==
               (ssize_t)size;
    if (origin->file && !files_use(origin->libraries->files, origin->file))
        return false;
    nt_cursor_copy(&cursor, out, size);
    return !cursor.failed;
}

static int open_elf(nt_elf *elf, struct origin *origin) {
    return nt_elf_init(
        elf, (nt_elf_source){read_origin, origin, origin->bytes.size ? 0 : origin->loaded_at});
}

/* Every 64-bit process has the same vDSO as we do. Its section headers come last. */
static nt_span own_vdso(void) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): that is how the kernel gives it. */
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);

    return (nt_span){(const uint8_t *)header,
                     header ? header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr) : 0};
}

/* Two builds must not share a base, even if their hashes collide. */
static uint64_t choose_base(const struct libraries *libraries, uint64_t identity) {
    for (uint64_t number = identity;; number++) {
        uint64_t base = NT_LIBRARY_FIRST + number % NT_LIBRARY_BASES * NT_LIBRARY_SPAN;
        bool is_taken = false;

        NT_LIST_FOR_EACH (struct library, other, &libraries->all, link)
            is_taken |= other->native.base == base && other->identity != identity;
        if (!is_taken)
            return base;
    }
}

/* Returns NULL if the source is no ELF file. */
static struct library *open_library(struct libraries *libraries, const struct mapping *first) {
    const struct source *source = first->source;
    size_t path_size = strlen(source->path) + 1;
    struct library *library =
        libraries->count < LIBRARIES_MAX ? calloc(1, sizeof(*library) + path_size) : NULL;
    uint8_t headers[HEADERS_SIZE];

    if (!library)
        return NULL;
    library->code = (struct origin){libraries, source->file, .loaded_at = first->range.start};
    if (source->file || !source->inode)
        library->code.bytes = source->file ? source->file->bytes : own_vdso();
    if (!read_origin(&library->code, 0, headers, sizeof(headers)) ||
        open_elf(&library->native.elf, &library->code) < 0) {
        free(library);
        return NULL;
    }

    const nt_elf *elf = &library->native.elf;
    uint64_t seed = XXH3_64bits(source->path, path_size);
    memcpy(library->path, source->path, path_size);
    library->device = source->device;
    library->inode = source->inode;
    library->headers = XXH3_64bits(headers, sizeof(headers));
    library->identity = elf->build_id_size
                            ? XXH3_64bits_withSeed(elf->build_id, elf->build_id_size, seed)
                            : seed ^ library->headers ^ source->inode;
    library->debug_sought = elf->all.count || !source->inode;
    library->native.path = library->path;
    library->native.base = choose_base(libraries, library->identity);
    library->native.key = source->file ? source->file->serial : ++libraries->files->last_serial;
    if (source->file)
        source->file->refs++;
    nt_list_append(&libraries->all, &library->link);
    libraries->count++;
    return library;
}

static struct library *find_loaded(const struct libraries *libraries, const struct mapping *first) {
    const struct source *source = first->source;

    NT_LIST_FOR_EACH (struct library, library, &libraries->all, link)
        if (library->code.loaded_at == first->range.start && library->code.file == source->file &&
            library->device == source->device && library->inode == source->inode &&
            !library->unloaded && !library->is_gone)
            return library;
    return NULL;
}

/*
 * It is unknown when between two maps one library took another's place, so samples from that time
 * could be of either.
 */
static void mark_successors_doubtful(struct libraries *libraries, const struct library *old) {
    NT_LIST_FOR_EACH (struct library, library, &libraries->all, link)
        if (library->mapped >= old->unloaded && library->code.loaded_at < old->end &&
            old->code.loaded_at < library->end)
            library->doubtful_until = NT_MAX(library->doubtful_until, old->unloaded);
}

/* A single-file application also maps parts of itself as data, and perhaps below its start. */
static bool may_begin_library(const struct mapping *mapping) {
    const struct source *source = mapping->source;

    return !mapping->range.offset && !mapping->range.shared && source->executable &&
           !source->lacking && (source->inode || source->device == SUPPLY_VDSO) &&
           !nt_span_ends_with(nt_span_of(source->path), ".dll");
}

void libraries_update(struct libraries *libraries, struct space *space, int64_t time) {
    for (size_t i = 0; i < space->mappings.count; i++) {
        const struct mapping *mapping = &space->mappings.items[i];
        struct source *source = mapping->source;

        if (!source->library && may_begin_library(mapping))
            source->library = find_loaded(libraries, mapping) ?: open_library(libraries, mapping);
        if (source->library) {
            source->library->lowest = source->lowest;
            source->library->end = mapping->range.end;
            source->library->mapped = time;
        }
    }

    /* A successor is often opened only with the map after the one that first lacks the old. */
    NT_LIST_FOR_EACH (struct library, library, &libraries->all, link) {
        if (library->mapped != time && !library->unloaded)
            library->unloaded = time;
        if (library->unloaded)
            mark_successors_doubtful(libraries, library);
    }
    libraries_tidy(libraries, time);
}

void libraries_put_wanted(const struct libraries *libraries, nt_buf *body) {
    NT_LIST_FOR_EACH (struct library, library, &libraries->all, link) {
        NT_CLEANUP(nt_buf_deinit) nt_buf link = {0};
        struct wanted_file wanted = {.address = library->lowest,
                                     .build_id = nt_elf_build_id(&library->native.elf)};
        uint32_t checksum;

        if (library->debug_sought || library->unloaded || body->size > WANTED_SIZE_MAX)
            continue;
        if (nt_elf_put_debug_link(&library->native.elf, &link, &checksum) &&
            wanted_file_allows_link(nt_buf_span(&link)))
            wanted.link = nt_buf_span(&link);
        if (wanted.build_id.size || wanted.link.size)
            wanted_file_encode(body, &wanted);
        else
            library->debug_sought = true;
    }
}

static bool is_debug_file_of(const nt_elf *elf, const nt_elf *debug, nt_span bytes) {
    NT_CLEANUP(nt_buf_deinit) nt_buf link = {0};
    uint32_t checksum;

    if (elf->build_id_size)
        return nt_span_equal(nt_elf_build_id(elf), nt_elf_build_id(debug));
    return bytes.size <= CHECKSUM_SIZE_MAX && nt_elf_put_debug_link(elf, &link, &checksum) &&
           crc32_z(0, bytes.data, bytes.size) == checksum;
}

static void try_debug_file(struct libraries *libraries, struct library *library,
                           struct file *file) {
    nt_library *native = &library->native;

    library->debug = (struct origin){libraries, file, .bytes = file->bytes};
    if (open_elf(&native->debug, &library->debug) == 0 && native->debug.all.count &&
        is_debug_file_of(&native->elf, &native->debug, file->bytes)) {
        /* Serials are small, so no other pair gives this key. */
        native->key |= file->serial << 32;
        return;
    }
    files_release(libraries->files, file);
    library->debug = (struct origin){0};
    native->debug = (nt_elf){0};
}

void libraries_add_debug(struct libraries *libraries, const struct supplied_debug *debug, int fd) {
    NT_LIST_FOR_EACH (struct library, library, &libraries->all, link) {
        if (library->lowest != debug->address || library->unloaded || library->debug_sought)
            continue;

        struct file *file = fd < 0 ? NULL : files_add(libraries->files, &debug->id, fd);
        if (file)
            try_debug_file(libraries, library, file);
        library->debug_sought = fd < 0 || library->debug.file;
    }
}

/*
 * No event tells when a native library is unloaded. If the memory cannot be read, the map stands.
 */
static bool is_still_loaded(struct libraries *libraries, struct library *library) {
    uint8_t headers[HEADERS_SIZE];

    if (!library->is_gone && library->checked != libraries->files->turn) {
        ssize_t size = read_memory(libraries, library->code.loaded_at, headers, sizeof(headers));

        library->is_gone =
            size < 0 || (size > 0 && XXH3_64bits(headers, (size_t)size) != library->headers);
        library->checked = libraries->files->turn;
    }
    return !library->is_gone;
}

bool libraries_find_code(struct libraries *libraries, const struct mapping *mapping,
                         uint64_t address, int64_t taken_after, nt_code *code) {
    struct source *source = mapping->source;
    struct library *library = source->library;

    *code = (nt_code){0};
    if (!mapping->range.executable || source->lacking)
        return false;
    if (!library)
        return true;
    if (source->inode && !is_still_loaded(libraries, library)) {
        /* Another file may have its inode by now, so the next map must not carry it over. */
        source->lacking = true;
        return false;
    }

    /* The rest of a single-file application is managed code. */
    if (nt_elf_code_address(&library->native.elf,
                            mapping->range.offset + (address - mapping->range.start),
                            &code->address))
        code->library = &library->native;
    return taken_after >= library->doubtful_until;
}

bool libraries_find_function(const struct libraries *libraries, uint64_t address,
                             nt_native_function *function, nt_buf *name) {
    const struct library *found = NULL;

    /* The newest of a build comes last. */
    NT_LIST_FOR_EACH (struct library, library, &libraries->all, link)
        if (address - library->native.base < NT_LIBRARY_SPAN)
            found = library;
    return found && nt_library_find(&found->native, (uint32_t)(address - found->native.base),
                                    function, name);
}
