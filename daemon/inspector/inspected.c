#include "daemon/inspector/inspected.h"

#include <unistd.h>
#include <xxhash.h>

#include "daemon/connector/maps.h"
#include "lib/base/text.h"
#include "lib/store/file.h"

/* Each takes about a millisecond. */
#define SCAN_STEPS_PER_SLICE 2

#define RUNTIME_CANDIDATES_MAX 16
#define HEADERS_SIZE 4096
#define CODE_COMPARED 64

/* Compilers put the data of the debug directory's entries next to it. */
#define DEBUG_REACH 4096
#define DEBUG_OFFSET_MAX (64 * NT_MIB)

/* Of the images that one process has only in its memory. */
#define COPIES_MAX 1024

/* Bits of a module event's ModuleFlags. */
#define MODULE_DYNAMIC 0x4
#define MODULE_MANIFEST 0x8
#define MODULE_READY_TO_RUN 0x20

/* Precompiled code that was found in memory. Its bytes are fetched when needed. */
struct copy {
    nt_list link;
    uint64_t base;
    uint32_t size;
    struct image image;
};

/* An image as one process has it. */
struct placed {
    struct image *image;
    const struct source *source; /* NULL for a copy */
    uint64_t id;                 /* stands in for the runtime's ModuleID */
};

struct request {
    struct inspected *inspected;
    struct answer *answer;
    nt_buf payload;
    bool use_runtime;                 /* whether the runtime's structures may be read */
    bool newer_than_map;              /* of the present address */
    uint32_t compiled;                /* methods so far */
    NT_ARRAY(struct placed) resolved; /* for the present method */
};

struct inspected *inspected_new(struct files *files, uint64_t number, nt_span version) {
    struct inspected *inspected = malloc(sizeof(*inspected));

    if (!inspected)
        return NULL;
    *inspected = (struct inspected){.files = files, .number = number, .memory_fd = -1};
    nt_copy(inspected->version, version.data, NT_MIN(version.size, VERSION_SIZE_MAX));
    nt_list_init(&inspected->copies);
    libraries_init(&inspected->libraries, files, &inspected->memory_fd);
    nt_list_init(&inspected->link);
    return inspected;
}

void inspected_free(struct inspected *inspected) {
    NT_LIST_FOR_EACH (struct copy, copy, &inspected->copies, link) {
        image_close(&copy->image, &inspected->files->expansions);
        free(copy);
    }
    inspected_stop_scan(inspected);
    nt_clr_free(inspected->clr);
    libraries_deinit(&inspected->libraries);
    files_release_all(inspected->files, &inspected->pdbs);
    space_clear(&inspected->next, inspected->files);
    space_clear(&inspected->space, inspected->files);
    nt_file_close(&inspected->memory_fd);
    nt_list_remove(&inspected->link);
    free(inspected);
}

void inspected_tidy(struct inspected *inspected, int64_t time) {
    libraries_tidy(&inspected->libraries, time);
    if (inspected->clr)
        nt_clr_trim(inspected->clr);
}

static bool read_memory(void *context, uint64_t address, void *out, size_t size) {
    const struct inspected *inspected = context;

    return address <= INT64_MAX &&
           pread(inspected->memory_fd, out, size, (off_t)address) == (ssize_t)size;
}

/* The map may be out of date, so lib/clr checks these bytes against the memory. */
static const void *bytes_from_file(void *context, uint64_t address, size_t size) {
    struct inspected *inspected = context;
    const struct mapping *mapping = space_find(&inspected->space, address);
    struct file *file = mapping ? mapping->source->file : NULL;

    if (!file || !files_use(inspected->files, file))
        return NULL;

    nt_cursor cursor = nt_cursor_over(file->bytes.data, file->bytes.size);
    nt_cursor_take(&cursor, mapping->range.offset + (address - mapping->range.start));

    nt_span bytes = nt_cursor_take(&cursor, size);
    return cursor.failed ? NULL : bytes.data;
}

/* The runtime is a library, or else part of a single-file host of any name. */
static enum memory_state open_runtime(struct inspected *inspected) {
    nt_clr_source source = {read_memory, bytes_from_file, inspected};
    const struct space *space = &inspected->space;
    size_t tries = 0;

    for (int library = 1; library >= 0; library--) {
        for (size_t i = 0; i < space->mappings.count && tries < RUNTIME_CANDIDATES_MAX; i++) {
            const struct mapping *mapping = &space->mappings.items[i];
            nt_span path = nt_span_of(mapping->source->path);

            if (mapping->range.offset || mapping->range.shared || !mapping->source->inode ||
                (library ? !nt_span_ends_with(path, "/libcoreclr.so")
                         : nt_span_ends_with(path, ".dll") || maps_is_library(path)))
                continue;
            tries++;

            int r = nt_clr_open(&source, mapping->range.start, inspected->version, &inspected->clr,
                                NULL);
            if (r == 0)
                return nt_clr_get_info(inspected->clr)->tested ? MEMORY_READABLE : MEMORY_UNTESTED;
            inspected->clr = NULL;
            if (r == -EPROTONOSUPPORT)
                return MEMORY_OLD_RUNTIME;
        }
    }
    return inspected->memory_fd < 0 ? MEMORY_DENIED : MEMORY_UNKNOWN_BUILD;
}

void inspected_begin_map(struct inspected *inspected, uint64_t uid, int fd, int64_t time) {
    space_clear(&inspected->next, inspected->files);
    files_release_all(inspected->files, &inspected->pdbs);
    inspected->uid = uid;
    inspected->next_time = time;
    if (fd >= 0) {
        nt_file_close(&inspected->memory_fd);
        inspected->memory_fd = fd;
    }
}

void inspected_add_pdb(struct inspected *inspected, const struct file_id *id, int fd) {
    struct file *pdb = fd >= 0 ? files_add(inspected->files, id, fd) : NULL;

    /* Only a file with images holds PDBs, and a PDB has none, so references form no circle. */
    if (pdb &&
        (!files_use(inspected->files, pdb) || !nt_span_starts_with(pdb->bytes, NT_ECMA_MAGIC) ||
         !NT_ARRAY_PUSH(&inspected->pdbs, pdb)))
        files_release(inspected->files, pdb);
}

void inspected_add_file(struct inspected *inspected, const struct supplied_file *supplied, int fd) {
    struct files *files = inspected->files;

    /* A failure costs only this file's names. */
    space_add(&inspected->next, &inspected->space, files, supplied, fd);

    /* The PDBs stay with the file, so they serve all its processes, and outlast a deploy. */
    struct file *file = inspected->pdbs.count ? files_find(files, &supplied->numbers.id) : NULL;
    if (file && !file->pdbs.count && files_list_images(files, file)) {
        file->pdbs = inspected->pdbs;
        inspected->pdbs = (file_list){0};
    }
    files_release_all(files, &inspected->pdbs);
    files_release(files, file);
}

void inspected_end_map(struct inspected *inspected, nt_buf *body) {
    struct space *space = &inspected->space;

    space_clear(space, inspected->files);
    *space = inspected->next;
    inspected->next = (struct space){0};
    inspected->map_time = inspected->next_time;
    space_finish(space);
    libraries_update(&inspected->libraries, space, inspected->map_time);
    if (!inspected->clr)
        inspected->state = open_runtime(inspected);

    /* A process can claim any build, so what it shows of one counts only for its own user. */
    const nt_clr_info *info = inspected->clr ? nt_clr_get_info(inspected->clr) : NULL;
    struct mapped_answer mapped = {.state = inspected->state};
    if (info && info->build_id_size)
        mapped.build = XXH3_64bits_withSeed(info->build_id, info->build_id_size, inspected->uid);
    for (const struct source *source = NULL; (source = nt_dict_next(&space->sources, source));)
        mapped.files += source->file || source->lacking;
    nt_buf_put(body, &mapped, sizeof(mapped));
    for (const struct source *source = NULL; (source = nt_dict_next(&space->sources, source));)
        if (source->lacking)
            wanted_file_encode(body, &(struct wanted_file){.address = source->lowest});
    libraries_put_wanted(&inspected->libraries, body);
    inspected->has_whole_map = body->size == sizeof(mapped);
}

static void put_payload(struct request *request, enum record_kind kind) {
    if (!request->payload.failed)
        request->answer->put(request->answer, kind, nt_buf_span(&request->payload));
    nt_buf_clear(&request->payload);
}

static void put_method(struct request *request, enum record_kind kind,
                       const nt_clr_method *method) {
    nt_buf *out = &request->payload;

    nt_buf_put_u64(out, method->id);
    nt_buf_put_u64(out, method->module_id);
    nt_buf_put_u64(out, method->named.start);
    nt_buf_put_u32(out, method->named.size);
    nt_buf_put_u32(out, method->named.token);
    nt_buf_put_u32(out, method->named.flags);
    nt_text_to_utf16(out, nt_buf_span(&method->named.type));
    nt_text_to_utf16(out, nt_buf_span(&method->named.name));
    nt_text_to_utf16(out, nt_buf_span(&method->named.signature));
    put_payload(request, kind);
}

/* `pe` may be NULL. */
static void put_module(struct request *request, uint64_t id, uint64_t assembly_id, uint32_t flags,
                       nt_span path, const nt_pe *pe) {
    nt_buf *out = &request->payload;
    nt_pe_pdb pdbs[2] = {0};

    if (pe)
        nt_pe_pdbs(pe, &pdbs[0], &pdbs[1]);
    if (pe && nt_pe_native_header(pe))
        flags |= MODULE_READY_TO_RUN;
    nt_buf_put_u64(out, id);
    nt_buf_put_u64(out, assembly_id);
    nt_buf_put_u32(out, flags | MODULE_MANIFEST);
    nt_buf_put_u32(out, 0); /* Reserved1 */
    nt_text_to_utf16(out, nt_text_prefix(path, PROTOCOL_TEXT_MAX));
    nt_buf_put_u16(out, 0); /* ModuleNativePath */
    nt_buf_put_u16(out, 0); /* ClrInstanceID */
    for (size_t i = 0; i < NT_COUNT(pdbs); i++) {
        nt_buf_put(out, pdbs[i].guid, sizeof(pdbs[i].guid));
        nt_buf_put_u32(out, pdbs[i].age);
        nt_text_to_utf16(out, nt_text_prefix(pdbs[i].path, PROTOCOL_TEXT_MAX));
    }
    put_payload(request, id % 2 ? RECORD_IMAGE : RECORD_MODULE);
}

static bool is_new_module(struct request *request, uint64_t id) {
    return !nt_map_find(&request->answer->modules, id) &&
           nt_map_insert(&request->answer->modules, id);
}

/* Makes up an odd module id, which no ModuleID of the runtime can equal. */
static struct placed place(struct image *image, const struct source *source, uint64_t address) {
    uint64_t index = source ? (uint64_t)(image - source->file->images.items) : 0;
    return (struct placed){image, source, address + 2 * index + 1};
}

/* The image of the file that is mapped at `address`, and the offset in it. */
static struct image *image_at(struct inspected *inspected, const struct mapping *mapping,
                              uint64_t address, uint64_t *offset) {
    struct file *file = mapping ? mapping->source->file : NULL;

    if (!file)
        return NULL;
    *offset = mapping->range.offset + (address - mapping->range.start);

    struct image *image = files_image_at(inspected->files, file, *offset);
    if (!image || !image_open(image, &inspected->files->expansions))
        return NULL;
    *offset -= (uint64_t)(image->stored.data - file->bytes.data);
    return image;
}

/*
 * Of an image that is in no file, copies just the parts that name its PDB, into otherwise untouched
 * memory. Returns that, to free() after the use of `pe`, or NULL.
 */
static uint8_t *copy_debug_directory(struct inspected *inspected, const nt_clr_module *module,
                                     nt_pe *pe) {
    uint8_t headers[HEADERS_SIZE];
    size_t headers_size = NT_MIN(sizeof(headers), module->size);
    uint64_t offset;

    if (!read_memory(inspected, module->base, headers, headers_size) ||
        nt_pe_init(pe, (nt_span){headers, headers_size}, module->layout) < 0 ||
        !nt_pe_debug_offset(pe, &offset) || offset >= NT_MIN(module->size, DEBUG_OFFSET_MAX))
        return NULL;

    size_t from = offset - NT_MIN(offset, DEBUG_REACH);
    size_t size = NT_MIN(offset + DEBUG_REACH, module->size);
    uint8_t *bytes = calloc(1, NT_MAX(size, headers_size));
    if (!bytes)
        return NULL;
    memcpy(bytes, headers, headers_size);
    if (pread(inspected->memory_fd, bytes + from, size - from, (off_t)(module->base + from)) > 0 &&
        nt_pe_init(pe, (nt_span){bytes, size}, module->layout) == 0)
        return bytes;
    free(bytes);
    return NULL;
}

static void put_runtime_module(struct request *request, uint64_t id) {
    struct inspected *inspected = request->inspected;
    nt_clr_module module = {0};
    uint64_t offset;

    if (is_new_module(request, id) && nt_clr_describe_module(inspected->clr, id, &module) == 0) {
        const struct mapping *mapping =
            module.in_memory ? NULL : space_find(&inspected->space, module.base);
        const struct image *image = image_at(inspected, mapping, module.base, &offset);
        nt_pe pe;
        uint8_t *copy = image ? NULL : copy_debug_directory(inspected, &module, &pe);

        put_module(request, id, module.assembly_id, module.dynamic ? MODULE_DYNAMIC : 0,
                   nt_buf_span(&module.path),
                   image  ? &image->view->pe
                   : copy ? &pe
                          : NULL);
        free(copy);
    }
    nt_buf_deinit(&module.path);
}

static int put_compiled(void *context, const nt_clr_method *method) {
    struct request *request = context;

    put_runtime_module(request, method->module_id);
    put_method(request, method->unloadable ? RECORD_UNLOADABLE : RECORD_COMPILED, method);
    request->compiled++;
    return 0;
}

static struct image *open_copy(struct inspected *inspected, struct copy *copy) {
    struct expansions *expansions = &inspected->files->expansions;

    if (image_open(&copy->image, expansions))
        return &copy->image;

    uint8_t *bytes = !copy->image.damaged && expansions_have_room(expansions, copy->size)
                         ? calloc(1, copy->size)
                         : NULL;
    if (!bytes)
        return NULL;

    /* The gaps between sections may not be mapped. Once the process has ended, reads give zero. */
    for (size_t at = 0; at < copy->size;) {
        ssize_t size =
            pread(inspected->memory_fd, bytes + at, copy->size - at, (off_t)(copy->base + at));

        if (size == 0) {
            free(bytes);
            return NULL;
        }
        at += size > 0 ? (size_t)size : HEADERS_SIZE;
    }
    return image_adopt(&copy->image, expansions, bytes, copy->size) ? &copy->image : NULL;
}

static struct copy *find_copy(struct inspected *inspected, uint64_t address) {
    NT_LIST_FOR_EACH (struct copy, copy, &inspected->copies, link)
        if (address - copy->base < copy->size)
            return copy;
    return NULL;
}

/* For precompiled code that was inflated into anonymous memory, or whose file cannot be had. */
static struct copy *add_copy(struct inspected *inspected, uint64_t address) {
    uint64_t base = nt_clr_precompiled_base(inspected->clr, address);
    uint8_t headers[HEADERS_SIZE];
    nt_pe pe;

    if (!base || inspected->copy_count == COPIES_MAX ||
        !read_memory(inspected, base, headers, sizeof(headers)) ||
        nt_pe_init(&pe, BODY_OF(headers), NT_PE_MAPPED) < 0 || address - base >= pe.image_size)
        return NULL;

    struct copy *copy = calloc(1, sizeof(*copy));
    if (copy) {
        copy->base = base;
        copy->size = pe.image_size;
        nt_list_append(&inspected->copies, &copy->link);
        inspected->copy_count++;
    }
    return copy;
}

/* Whether the process has other bytes at `address` than the image. False if it cannot be read. */
static bool differs(const struct inspected *inspected, uint64_t address, const struct image *image,
                    uint64_t offset) {
    uint8_t code[CODE_COMPARED];
    size_t size = NT_MIN(sizeof(code), image->stored.size - offset);
    ssize_t read =
        inspected->memory_fd < 0 ? 0 : pread(inspected->memory_fd, code, size, (off_t)address);

    return read < 0 || memcmp(code, image->stored.data + offset, (size_t)read) != 0;
}

/*
 * An address that is newer than the map may lie where an assembly has been unloaded since. If this
 * fails for one, the main process asks again after the next map.
 */
static bool locate(const struct request *request, uint64_t address, struct placed *placed,
                   uint32_t *rva) {
    struct inspected *inspected = request->inspected;
    const struct mapping *mapping = space_find(&inspected->space, address);
    uint64_t offset;

    if (mapping && mapping->source->file && !mapping->source->file->overwritten) {
        struct image *image =
            mapping->range.shared ? NULL : image_at(inspected, mapping, address, &offset);

        if (!image || (request->newer_than_map && differs(inspected, address, image, offset)))
            return false;
        *placed = place(image, mapping->source, mapping->source->lowest);
        return nt_pe_offset_to_rva(&image->view->pe, offset, rva);
    }

    /* The process sees the new bytes of an overwritten file too. */
    if (mapping && (mapping->source->file || mapping->source->lacking))
        return false;

    /* Copying makes all of an image resident in its process, so it is the last resort. */
    struct copy *copy = find_copy(inspected, address);
    if (!copy && request->use_runtime && !request->newer_than_map)
        copy = add_copy(inspected, address);
    if (!copy || !open_copy(inspected, copy))
        return false;
    *placed = place(&copy->image, NULL, copy->base);
    *rva = (uint32_t)(address - copy->base);
    return true;
}

static const nt_ecma *resolve(void *context, nt_span name, nt_span mvid) {
    struct request *request = context;
    struct inspected *inspected = request->inspected;
    const struct source *source;
    struct image *image =
        space_find_assembly(&inspected->space, inspected->files, name, mvid, &source);

    if (!image || !NT_ARRAY_PUSH(&request->resolved, place(image, source, source->lowest)))
        return NULL;
    return &image->view->ecma;
}

static void put_precompiled_module(struct request *request, const struct placed *placed) {
    NT_CLEANUP(nt_buf_deinit) nt_buf path = {0};
    const struct image *image = placed->image;
    const char *file = placed->source ? placed->source->path : "";
    const char *slash = strrchr(file, '/');

    if (image->path.size && slash) {
        nt_buf_put(&path, file, (size_t)(slash + 1 - file));
        nt_buf_put_span(&path, image->path);
    } else if (placed->source) {
        nt_buf_put_text(&path, file);
    } else if (image->view->has_metadata) {
        nt_buf_put_span(&path, nt_ecma_module_name(&image->view->ecma));
    }
    put_module(request, placed->id, placed->id, 0, nt_buf_span(&path), &image->view->pe);
}

static int look_up_precompiled(struct request *request, uint64_t address, nt_clr_method *method) {
    struct placed placed;
    const nt_ecma *owner;
    uint32_t rva;

    if (!locate(request, address, &placed, &rva) || !image_index(placed.image->view))
        return -ENOENT;
    request->resolved.count = 0;

    int r = nt_r2r_lookup(image_index(placed.image->view), rva,
                          &(nt_r2r_resolver){resolve, request}, &method->named, &owner);
    if (r < 0)
        return r;

    /* Generic code, and all of a composite image, belongs to another assembly than holds it. */
    for (size_t i = 0; i < request->resolved.count; i++)
        if (owner == &request->resolved.items[i].image->view->ecma)
            placed = request->resolved.items[i];
    if (is_new_module(request, placed.id))
        put_precompiled_module(request, &placed);
    method->named.start += address - rva;
    method->id = method->named.start;
    method->module_id = placed.id;
    put_method(request, RECORD_PRECOMPILED, method);
    return 0;
}

static void request_deinit(struct request *request) {
    nt_buf_deinit(&request->payload);
    free(request->resolved.items);
}

void inspected_look_up(struct inspected *inspected, nt_cursor body, struct answer *answer) {
    NT_CLEANUP(request_deinit) struct request request = {.inspected = inspected, .answer = answer};
    nt_clr_method method = {0};
    uint64_t named_until = 0, named_from = 0;
    struct look_up look_up;

    nt_cursor_copy(&body, &look_up, sizeof(look_up));
    request.use_runtime = look_up.compiled && inspected->clr;
    for (size_t i = 0; nt_cursor_left(&body) >= sizeof(uint64_t); i++) {
        uint64_t address = nt_cursor_u64(&body);
        int r = -ENOENT;

        request.newer_than_map = i >= look_up.mapped;
        if (i < look_up.modules && request.use_runtime)
            put_runtime_module(&request, address);
        if (i < look_up.modules || address >= NT_LIBRARY_FIRST ||
            (address >= named_from && address < named_until))
            continue;
        /* The runtime is asked first, since the map may list a file where compiled code now is. */
        if (request.use_runtime)
            r = nt_clr_lookup(inspected->clr, address, &method);
        if (r == 0)
            put_compiled(&request, &method);
        else
            r = look_up_precompiled(&request, address, &method);
        if (r == 0) {
            named_from = method.named.start;
            named_until = named_from + method.named.size;
        }
    }
    nt_named_method_deinit(&method.named);
}

/* While a process lives, reading where nothing is mapped is an error. */
bool inspected_has_ended(const struct inspected *inspected) {
    uint8_t byte;

    return pread(inspected->memory_fd, &byte, sizeof(byte), 0) == 0;
}

bool inspected_read_code(struct inspected *inspected, uint64_t address, void *out, size_t size) {
    if (read_memory(inspected, address, out, size))
        return true;

    /* The process may have ended, or its memory be denied. */
    const void *bytes = bytes_from_file(inspected, address, size);
    if (bytes)
        memcpy(out, bytes, size);
    return bytes;
}

uint64_t inspected_find_start(struct inspected *inspected, uint64_t address) {
    const struct mapping *mapping = space_find(&inspected->space, address);
    uint64_t offset;
    uint32_t rva;

    if (mapping && !mapping->source->inode && inspected->clr && inspected->state == MEMORY_READABLE)
        return nt_clr_method_start(inspected->clr, address);

    struct image *image = image_at(inspected, mapping, address, &offset);
    if (!image || !image_index(image->view) || !nt_pe_offset_to_rva(&image->view->pe, offset, &rva))
        return address;

    uint32_t start = nt_r2r_code_start(image_index(image->view), rva);
    return start ? address - (rva - start) : 0;
}

struct scanned inspected_scan(struct inspected *inspected, struct answer *answer) {
    NT_CLEANUP(request_deinit) struct request request = {.inspected = inspected, .answer = answer};
    int r = 1;

    if (!inspected->scan && inspected->clr) {
        inspected->scan = nt_clr_scan_new(inspected->clr);
        inspected->scan_found = 0;
    }
    if (!inspected->scan)
        return (struct scanned){0};
    for (int i = 0; r > 0 && i < SCAN_STEPS_PER_SLICE; i++)
        r = nt_clr_scan_step(inspected->scan, put_compiled, &request);
    inspected->scan_found += request.compiled;

    struct scanned scanned = {r > 0, inspected->scan_found,
                              (uint32_t)nt_clr_scan_skipped(inspected->scan)};
    if (!scanned.more)
        inspected_stop_scan(inspected);
    return scanned;
}

void inspected_stop_scan(struct inspected *inspected) {
    nt_clr_scan_free(inspected->scan);
    inspected->scan = NULL;
}
