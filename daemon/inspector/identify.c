#include "daemon/inspector/identify.h"

#include <unistd.h>

#include "daemon/connector/maps.h"
#include "lib/base/text.h"
#include "lib/image/version.h"

/* An assembly in a bundle begins at a multiple of this, within the first page of its mapping. */
#define BUNDLE_ALIGNMENT 16
#define PAGE 4096

/* These bound what is read from a process's memory, which makes those pages resident in it. */
#define MAPPINGS_READ_MAX 2048
#define METADATA_READ_MAX (16 * NT_MIB) /* for all mappings together */
#define IMAGE_SIZE_MAX (64 * NT_MIB)

static bool has_entry_point(nt_span bytes) {
    nt_pe pe;

    return nt_pe_init(&pe, bytes, NT_PE_FLAT) == 0 && nt_pe_entry_point(&pe);
}

static bool put_version_of(nt_buf *out, struct image *image, struct files *files) {
    const struct image_view *view = image ? image_open(image, &files->expansions) : NULL;

    return view && view->has_metadata && nt_version_put(out, &view->ecma);
}

/*
 * A process that is found early goes by the name of its executable, which may have been renamed.
 * So if no assembly has the name, the only one with an entry point is taken.
 */
static bool put_from_files(struct inspected *inspected, nt_span name, nt_buf *out) {
    const nt_dict *sources = &inspected->space.sources;
    struct files *files = inspected->files;
    struct image *program = NULL;
    size_t programs = 0;

    for (int by_name = 1; by_name >= 0; by_name--) {
        for (const struct source *source = NULL; (source = nt_dict_next(sources, source));) {
            nt_span path = nt_span_of(source->path);
            bool is_other =
                by_name && nt_span_ends_with(path, ".dll") && !space_is_file_of(path, name);

            if (!source->file && by_name && space_is_file_of(path, name))
                return false;
            if (!source->file || is_other || maps_is_library(path) ||
                !files_use(files, source->file))
                continue;
            for (size_t i = 0; i < files_list_images(files, source->file); i++) {
                struct image *image = &source->file->images.items[i];

                if (by_name && space_is_file_of(image->path.size ? image->path : path, name))
                    return put_version_of(out, image, files);
                if (!by_name && !image->compressed && has_entry_point(image->stored)) {
                    program = image;
                    programs++;
                }
            }
        }
    }
    return programs == 1 && put_version_of(out, program, files);
}

/* This is an image of which only some parts have been fetched, each to its place in `bytes`. */
struct sparse {
    const struct inspected *inspected;
    const struct source *source;
    uint64_t offset; /* The image begins here in its file. */
    uint8_t *bytes;
    size_t *allowance; /* So many more bytes may be fetched. */
};

static bool fetch(const struct sparse *image, nt_span part) {
    const struct space *space = &image->inspected->space;

    if (!part.size || part.size > *image->allowance)
        return false;
    *image->allowance -= part.size;

    size_t at = (size_t)(part.data - image->bytes);
    for (size_t i = 0; i < space->mappings.count; i++) {
        const struct file_range *range = &space->mappings.items[i].range;
        uint64_t into = image->offset + at - range->offset;

        if (space->mappings.items[i].source == image->source && into < range->end - range->start &&
            part.size <= range->end - range->start - into &&
            pread(image->inspected->memory_fd, image->bytes + at, part.size,
                  (off_t)(range->start + into)) == (ssize_t)part.size)
            return true;
    }
    return false;
}

static bool put_from_mapping(const struct inspected *inspected, const struct mapping *mapping,
                             nt_span name, size_t *allowance, nt_buf *out) {
    uint8_t start[2 * PAGE];
    ssize_t size = pread(inspected->memory_fd, start, sizeof(start), (off_t)mapping->range.start);
    size_t at = 0;
    nt_ecma ecma;
    nt_pe pe;

    for (; at < PAGE && (ssize_t)at < size; at += BUNDLE_ALIGNMENT)
        if (nt_pe_init(&pe, (nt_span){start + at, (size_t)size - at}, NT_PE_FLAT) == 0)
            break;
    if (at == PAGE || (ssize_t)at >= size || !pe.file_size || pe.file_size > IMAGE_SIZE_MAX)
        return false;

    const struct sparse image = {inspected, mapping->source, mapping->range.offset + at,
                                 calloc(1, pe.file_size), allowance};
    if (!image.bytes)
        return false;
    memcpy(image.bytes, start + at, NT_MIN((size_t)size - at, pe.file_size));

    bool found = nt_pe_init(&pe, (nt_span){image.bytes, pe.file_size}, NT_PE_FLAT) == 0 &&
                 fetch(&image, nt_pe_cli_header(&pe)) && nt_pe_entry_point(&pe) &&
                 fetch(&image, nt_pe_metadata(&pe)) &&
                 nt_ecma_init(&ecma, nt_pe_metadata(&pe)) == 0 &&
                 nt_span_equal(nt_ecma_assembly_name(&ecma), name) && nt_version_put(out, &ecma);
    free(image.bytes);
    return found;
}

/* A file that a deploy replaced before the attach cannot be opened, but it is still mapped. */
static void put_from_memory(const struct inspected *inspected, nt_span name, nt_buf *out) {
    const struct space *space = &inspected->space;
    size_t reads = 0, allowance = METADATA_READ_MAX;

    for (size_t i = 0; i < space->mappings.count && reads < MAPPINGS_READ_MAX; i++) {
        const struct mapping *mapping = &space->mappings.items[i];
        const struct source *source = mapping->source;
        nt_span path = nt_span_of(source->path);

        if (source->file || source->lacking || !source->inode || maps_is_library(path) ||
            (nt_span_ends_with(path, ".dll") && !space_is_file_of(path, name)))
            continue;
        reads++;
        if (put_from_mapping(inspected, mapping, name, &allowance, out))
            return;
    }
}

void identify_application(struct inspected *inspected, nt_span name, nt_buf *out) {
    if (!put_from_files(inspected, name, out) && inspected->memory_fd >= 0)
        put_from_memory(inspected, name, out);
}
