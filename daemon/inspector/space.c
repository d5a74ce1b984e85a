#include "daemon/inspector/space.h"

#include <strings.h>

#include "daemon/connector/maps.h"
#include "lib/base/text.h"

/* A runtime makes five for an assembly. */
#define MAPPINGS_MAX (8 * SUPPLY_FILES_MAX)

void space_clear(struct space *space, struct files *files) {
    for (struct source *source = NULL; (source = nt_dict_next(&space->sources, source));)
        files_release(files, source->file);
    nt_dict_deinit(&space->sources);
    free(space->mappings.items);
    *space = (struct space){0};
}

/*
 * Deleting or renaming a file changes its id, but not what the process runs. And if it was written
 * over, the new contents are not what the process loaded. So a mapping keeps its first file.
 */
static void find_file(struct source *source, const struct source *earlier, struct files *files,
                      const struct file_id *id, int fd) {
    if (earlier && !earlier->lacking) {
        source->file = earlier->file;
        if (source->file)
            source->file->refs++;
    } else if (id->size) {
        source->file = fd >= 0 ? files_add(files, id, fd) : files_find(files, id);
        source->lacking = !source->file && fd < 0;
    }
}

int space_add(struct space *space, const struct space *earlier, struct files *files,
              const struct supplied_file *supplied, int fd) {
    uint64_t key[] = {supplied->numbers.device, supplied->numbers.inode};
    nt_cursor ranges = nt_cursor_over(supplied->ranges.data, supplied->ranges.size);
    const struct source *known = nt_dict_find(&earlier->sources, BODY_OF(key));
    bool still_mapped = false;
    nt_span path = supplied->path;

    if (nt_dict_find(&space->sources, BODY_OF(key)) || space->sources.count == SUPPLY_FILES_MAX)
        return -E2BIG;
    if (nt_span_ends_with(path, PROC_DELETED))
        path.size -= strlen(PROC_DELETED);

    struct source *source =
        nt_dict_insert(&space->sources, BODY_OF(key), sizeof(*source) + path.size + 1);
    if (!source)
        return -ENOMEM;
    source->device = supplied->numbers.device;
    source->inode = supplied->numbers.inode;
    nt_copy(source->path, path.data, path.size);
    while (nt_cursor_left(&ranges) && space->mappings.count < MAPPINGS_MAX) {
        struct mapping mapping = {.source = source};

        nt_cursor_copy(&ranges, &mapping.range, sizeof(mapping.range));
        if (!NT_ARRAY_PUSH(&space->mappings, mapping))
            return -ENOMEM;
        if (!source->lowest)
            source->lowest = mapping.range.start;
        source->executable |= mapping.range.executable;
        still_mapped |= known && known->lowest == mapping.range.start;
    }
    find_file(source, still_mapped ? known : NULL, files, &supplied->numbers.id, fd);
    return 0;
}

static int compare_mappings(const void *a, const void *b) {
    uint64_t first = ((const struct mapping *)a)->range.start;
    uint64_t second = ((const struct mapping *)b)->range.start;
    return (first > second) - (first < second);
}

void space_finish(struct space *space) {
    if (space->mappings.count)
        qsort(space->mappings.items, space->mappings.count, sizeof(struct mapping),
              compare_mappings);
}

static int compare_address(const void *address, const void *mapping) {
    const struct file_range *range = &((const struct mapping *)mapping)->range;
    return (*(const uint64_t *)address >= range->end) - (*(const uint64_t *)address < range->start);
}

const struct mapping *space_find(const struct space *space, uint64_t address) {
    return space->mappings.count ? bsearch(&address, space->mappings.items, space->mappings.count,
                                           sizeof(struct mapping), compare_address)
                                 : NULL;
}

/* A runtime finds a bundled assembly by its file's name, which saves inflating all to look. */
bool space_is_file_of(nt_span path, nt_span name) {
    size_t size = name.size + strlen(".dll");

    if (path.size < size || (path.size > size && path.data[path.size - size - 1] != '/'))
        return false;
    return strncasecmp((const char *)path.data + path.size - size, (const char *)name.data,
                       name.size) == 0;
}

static const nt_ecma *metadata_if_called(struct files *files, struct file *file,
                                         struct image *image, nt_span name) {
    if (!image->view &&
        (!files_use(files, file) || (image->path.size && !space_is_file_of(image->path, name))))
        return NULL;

    const struct image_view *view =
        image->view ? image->view : image_open(image, &files->expansions);
    if (!view || !view->assembly || !nt_text_is_caseless(name, view->assembly) ||
        !files_use(files, file))
        return NULL;
    return &image_open(image, &files->expansions)->ecma;
}

struct image *space_find_assembly(const struct space *space, struct files *files, nt_span name,
                                  nt_span mvid, const struct source **found_in) {
    struct image *found = NULL;

    for (const struct source *source = NULL; (source = nt_dict_next(&space->sources, source));) {
        size_t count = source->file ? files_list_images(files, source->file) : 0;

        for (size_t i = 0; i < count; i++) {
            struct image *image = &source->file->images.items[i];
            const nt_ecma *ecma = metadata_if_called(files, source->file, image, name);

            if (!ecma || (mvid.size && !nt_span_equal(mvid, nt_ecma_mvid(ecma))))
                continue;
            if (found && !nt_span_equal(nt_ecma_mvid(&found->view->ecma), nt_ecma_mvid(ecma)))
                return NULL;
            found = image;
            *found_in = source;
        }
    }
    return found;
}

struct image *space_find_build(const struct space *space, struct files *files, nt_span name,
                               nt_span signature, const struct file **found_in) {
    for (const struct source *source = NULL; (source = nt_dict_next(&space->sources, source));) {
        struct file *file = source->file;
        size_t count = file ? files_list_images(files, file) : 0;

        /* The paths in a bundle are bytes of its file. */
        if (count && file->images.items[0].path.size && !files_use(files, file))
            continue;
        for (size_t i = 0; i < count; i++) {
            struct image *image = &file->images.items[i];
            nt_pe_pdb pdb, native;

            if (!space_is_file_of(image->path.size ? image->path : nt_span_of(source->path),
                                  name) ||
                !files_use(files, file) || !image_open(image, &files->expansions))
                continue;
            nt_pe_pdbs(&image->view->pe, &pdb, &native);
            if (nt_span_equal(BODY_OF(pdb.guid), signature)) {
                *found_in = file;
                return image;
            }
        }
    }
    return NULL;
}
