#include "daemon/inspector/files.h"

#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

#include "lib/image/bundle.h"

/* These leave the heap room among the kernel's 65,530 mappings, and in the address space. */
#define FILES_MAX 32768
#define FILE_SIZE_MAX (UINT64_C(2) << 30)

/*
 * An assembly's headers hold its build's hash or time, a PDB's its id, and a bundle ends with its
 * manifest.
 */
#define FINGERPRINT_SIZE 1024

void files_init(struct files *files) {
    *files = (struct files){.turn = 1};
    expansions_init(&files->expansions);
}

void files_deinit(struct files *files) {
    nt_dict_deinit(&files->by_id);
}

struct file *files_find(struct files *files, const struct file_id *id) {
    struct file *file = nt_dict_find(&files->by_id, BODY_OF(*id));

    if (file)
        file->refs++;
    return file;
}

/*
 * Reading past the end of a file that has shrunk raises SIGBUS, so madvise() tries the page first.
 */
static bool take_fingerprint(struct file *file, uint64_t *fingerprint) {
    size_t size = NT_MIN(file->bytes.size, FINGERPRINT_SIZE);
    const uint8_t *end = file->bytes.data + file->bytes.size;
    const uint8_t *last_page = end - 1 - (file->bytes.size - 1) % (size_t)getpagesize();

    file->touched = true;
    if (madvise((void *)last_page, 1, MADV_POPULATE_READ) < 0 && errno == EFAULT)
        return false;
    *fingerprint = XXH3_64bits_withSeed(end - size, size, XXH3_64bits(file->bytes.data, size));
    return true;
}

struct file *files_add(struct files *files, const struct file_id *id, int fd) {
    struct file *file = files_find(files, id);

    if (file || files->by_id.count >= FILES_MAX || id->size > FILE_SIZE_MAX)
        return file;

    void *bytes = mmap(NULL, id->size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return NULL;
    file = nt_dict_insert(&files->by_id, BODY_OF(*id), sizeof(*file));
    if (!file) {
        munmap(bytes, id->size);
        return NULL;
    }
    *file = (struct file){.refs = 1, .serial = ++files->last_serial, .bytes = {bytes, id->size}};
    file->overwritten = !take_fingerprint(file, &file->fingerprint);
    return file;
}

void files_release(struct files *files, struct file *file) {
    if (!file || --file->refs > 0)
        return;
    for (size_t i = 0; i < file->images.count; i++)
        image_close(&file->images.items[i], &files->expansions);
    free(file->images.items);
    files_release_all(files, &file->pdbs);
    munmap((void *)file->bytes.data, file->bytes.size);
    nt_dict_remove(&files->by_id, file);
}

void files_release_all(struct files *files, file_list *list) {
    for (size_t i = 0; i < list->count; i++)
        files_release(files, list->items[i]);
    free(list->items);
    *list = (file_list){0};
}

void files_tidy(struct files *files) {
    for (struct file *file = NULL; (file = nt_dict_next(&files->by_id, file));) {
        if (file->touched)
            madvise((void *)file->bytes.data, file->bytes.size, MADV_DONTNEED);
        file->touched = false;
    }
}

bool files_use(struct files *files, struct file *file) {
    uint64_t fingerprint;

    if (!file->overwritten && file->checked != files->turn)
        file->overwritten =
            !take_fingerprint(file, &fingerprint) || fingerprint != file->fingerprint;
    file->checked = files->turn;
    return !file->overwritten;
}

/* Views point to their images, so the array is complete before any is opened. */
size_t files_list_images(struct files *files, struct file *file) {
    nt_bundle_entry entry;
    nt_bundle bundle;

    if (file->listed || !files_use(files, file))
        return file->overwritten ? 0 : file->images.count;
    if (nt_span_starts_with(file->bytes, "MZ")) {
        file->images.items = calloc(1, sizeof(struct image));
        if (!file->images.items)
            return 0;
        file->images.items[file->images.count++].stored = file->bytes;
    } else if (nt_bundle_init(&bundle, file->bytes) == 0) {
        while (nt_bundle_next(&bundle, &entry) > 0 &&
               NT_ARRAY_PUSH(&file->images,
                             (struct image){.stored = {file->bytes.data + entry.offset, entry.size},
                                            .path = entry.path,
                                            .compressed = entry.compressed}))
            continue;
    }
    file->listed = true;
    return file->images.count;
}

struct image *files_image_at(struct files *files, struct file *file, uint64_t offset) {
    size_t count = files_use(files, file) ? files_list_images(files, file) : 0;

    for (size_t i = 0; i < count; i++) {
        struct image *image = &file->images.items[i];

        if (!image->compressed &&
            offset - (uint64_t)(image->stored.data - file->bytes.data) < image->stored.size)
            return image;
    }
    return NULL;
}
