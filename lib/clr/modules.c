#include "lib/clr/modules.h"

#include "lib/base/text.h"

#define VIEW_MAPPED 0x1
#define PE_HEADERS_SIZE (2 * NT_KIB)
#define PE_CLI_DIRECTORY 14
#define PE_DIRECTORY_SIZE 8
#define CLI_METADATA 8 /* Where the CLI header has the metadata's RVA and size. */
#define METADATA_MAGIC 0x424a5342

/* The start of metadata has the size of each heap and table. */
#define METADATA_HEADERS_SIZE ((size_t)256)

/* The runtime's own string class, whose characters are UTF-16 or else compatible with UTF-8. */
#define STRING_SIZE 0
#define STRING_FLAGS 8
#define STRING_CHARACTERS 16
#define STRING_ENCODING 0x7
#define STRING_UTF16 0x4

#define MAX_PATH_SIZE (8 * NT_KIB)
#define MAX_SEEN 1024
#define SNAPSHOT_TRIES 3

/* Where an image is, in one of its two forms. */
typedef struct view {
    uint64_t base;
    uint32_t size;
    nt_pe_layout layout;
} view;

/* Where a module's metadata is. */
typedef struct place {
    uint64_t address;
    uint32_t size;
    bool snapshot;
} place;

typedef struct copy {
    place from;
    bool permanent;
    uint8_t bytes[];
} copy;

typedef struct seen {
    int status;
    nt_ecma ecma;
} seen;

/* The runtime's record of a module's image, or 0 if an AssemblyBuilder made it. */
static uint64_t find_image(nt_clr_reader *reader, const nt_clr_layout *layout, uint64_t id) {
    uint64_t file = nt_clr_u64(reader, id + layout->at[NT_CLR_MODULE_FILE]);

    return nt_clr_u64(reader, file + layout->at[NT_CLR_FILE_IMAGE]);
}

/* Zeros if the image has no such view. */
static view read_view(nt_clr_reader *reader, const nt_clr_layout *layout, uint64_t image,
                      nt_clr_field which) {
    const uint16_t *at = layout->at;
    uint64_t record = at[which] == NT_CLR_ABSENT ? 0 : nt_clr_u64(reader, image + at[which]);
    view found = {0};

    if (record) {
        found.base = nt_clr_u64(reader, record + at[NT_CLR_VIEW_BASE]);
        found.size = nt_clr_u32(reader, record + at[NT_CLR_VIEW_SIZE]);
        if (nt_clr_u32(reader, record + at[NT_CLR_VIEW_FLAGS]) & VIEW_MAPPED)
            found.layout = NT_PE_MAPPED;
    }
    return found;
}

/* The address of the `size` bytes at `rva`, or 0 if they are not within the view. */
static uint64_t locate(const nt_pe *pe, const view *in, uint32_t rva, uint32_t size) {
    uint64_t offset = rva;

    if (in->layout == NT_PE_FLAT && !nt_pe_rva_to_offset(pe, rva, &offset))
        return 0;
    return offset + size <= in->size ? in->base + offset : 0;
}

static place find_in_image(nt_clr_reader *reader, const nt_clr_layout *layout, uint64_t id,
                           uint64_t image) {
    uint64_t name = nt_clr_u64(reader, id + layout->at[NT_CLR_MODULE_NAME]);
    view in = read_view(reader, layout, image, NT_CLR_IMAGE_FLAT);
    uint8_t headers[PE_HEADERS_SIZE];
    nt_cursor directories;
    place found = {0};
    uint64_t cli;
    nt_pe pe;

    /* The name lies in the metadata that the runtime itself reads, whose pages are resident. */
    if (name - in.base >= in.size)
        in = read_view(reader, layout, image, NT_CLR_IMAGE_LOADED);
    nt_clr_read(reader, in.base, headers, NT_MIN(sizeof(headers), in.size));
    if (nt_pe_init(&pe, (nt_span){headers, NT_MIN(sizeof(headers), in.size)}, in.layout) < 0)
        return found;

    directories = nt_cursor_over(pe.directories.data, pe.directories.size);
    nt_cursor_take(&directories, PE_CLI_DIRECTORY * PE_DIRECTORY_SIZE);
    cli = locate(&pe, &in, nt_cursor_u32(&directories), CLI_METADATA + PE_DIRECTORY_SIZE);
    found.size = nt_clr_u32(reader, cli + CLI_METADATA + sizeof(uint32_t));
    found.address = locate(&pe, &in, nt_clr_u32(reader, cli + CLI_METADATA), found.size);
    return found;
}

/* This reads afresh, because the runtime may replace a snapshot many times during one reading. */
static place find_snapshot(nt_clr_reader *reader, const nt_clr_layout *layout, uint64_t id) {
    const uint16_t *at = layout->at;
    place found = {.snapshot = true};
    uint64_t record = 0;

    nt_clr_read_fresh(reader, id + at[NT_CLR_MODULE_SNAPSHOT], &record, sizeof(record));
    nt_clr_read_fresh(reader, record + at[NT_CLR_SNAPSHOT_SIZE], &found.size, sizeof(found.size));
    found.address = record + at[NT_CLR_SNAPSHOT_DATA];
    if (layout->indirect_snapshot)
        nt_clr_read_fresh(reader, found.address, &found.address, sizeof(found.address));
    return found;
}

static bool same_place(place a, place b) {
    return a.address == b.address && a.size == b.size && a.snapshot == b.snapshot;
}

/*
 * Takes the metadata from the caller's mapped file. That may no longer be the one that the process
 * has, so its headers and its MVID are compared.
 */
static bool borrow(nt_clr_reader *reader, place from, nt_ecma *ecma) {
    const nt_clr_source *source = &reader->source;
    const uint8_t *bytes = NULL;
    nt_span mvid;

    if (source->file_bytes)
        bytes = source->file_bytes(source->context, from.address, from.size);
    if (!bytes || nt_ecma_init(ecma, (nt_span){bytes, from.size}) < 0 ||
        !nt_clr_holds(reader, from.address,
                      (nt_span){bytes, NT_MIN(from.size, METADATA_HEADERS_SIZE)}))
        return false;

    /* Two builds of an assembly may have the same sizes. This may cost the process a page. */
    mvid = nt_ecma_mvid(ecma);
    return mvid.size && nt_clr_holds(reader, from.address + (uint64_t)(mvid.data - bytes), mvid);
}

static void drop_copy(nt_clr_modules *modules, uint64_t id) {
    copy *old = nt_map_get(&modules->copies, id);

    if (old) {
        modules->copied_bytes -= sizeof(*old) + old->from.size;
        nt_map_remove(&modules->copies, id);
        free(old);
    }
}

/* Drops copies that this reading has not used until there is room, and says whether there is. */
static bool make_room(nt_clr_modules *modules, size_t size) {
    nt_map_entry *entry = NULL;

    if (size > NT_CLR_MAX_COPIES)
        return false;
    while (modules->copied_bytes + size > NT_CLR_MAX_COPIES || modules->copies.count > MAX_SEEN) {
        entry = nt_map_next(&modules->copies, entry);
        if (!entry)
            return false;
        if (!nt_map_find(&modules->seen, entry->key)) {
            drop_copy(modules, entry->key);
            entry = NULL;
        }
    }
    return true;
}

/*
 * Replaces the module's copy, or on failure may leave the old one. The bytes are read twice, and a
 * snapshot must still be the current one in between, or it might have been freed and overwritten.
 */
static int take_copy(nt_clr_modules *modules, nt_clr_reader *reader, const nt_clr_layout *layout,
                     uint64_t id, place from) {
    size_t size = sizeof(copy) + from.size;
    nt_map_entry *entry;
    uint32_t magic = 0;
    copy *taken;

    nt_clr_read_fresh(reader, from.address, &magic, sizeof(magic));
    if (reader->failed || magic != METADATA_MAGIC || !make_room(modules, size))
        return -EAGAIN;
    taken = malloc(size);
    if (!taken)
        return -ENOMEM;
    *taken = (copy){.from = from};
    nt_clr_read_fresh(reader, from.address, taken->bytes, from.size);
    if ((from.snapshot && !same_place(from, find_snapshot(reader, layout, id))) || reader->failed ||
        !nt_clr_holds(reader, from.address, (nt_span){taken->bytes, from.size})) {
        free(taken);
        return -EAGAIN;
    }

    drop_copy(modules, id);
    entry = nt_map_insert(&modules->copies, id);
    if (!entry) {
        free(taken);
        return -ENOMEM;
    }
    entry->pointer = taken;
    modules->copied_bytes += size;
    return 0;
}

static int load_metadata(nt_clr_modules *modules, nt_clr_reader *reader,
                         const nt_clr_layout *layout, uint64_t id, bool permanent, nt_ecma *ecma) {
    uint64_t image = find_image(reader, layout, id);
    int status = -EAGAIN;
    copy *held;

    if (reader->failed)
        return -EAGAIN;
    for (int tries = image ? 1 : SNAPSHOT_TRIES; tries > 0 && status == -EAGAIN; tries--) {
        place from =
            image ? find_in_image(reader, layout, id, image) : find_snapshot(reader, layout, id);

        if (reader->failed || !from.address)
            status = -EAGAIN;
        else if (image && borrow(reader, from, ecma))
            return 0;
        else if ((held = nt_map_get(&modules->copies, id)) && same_place(held->from, from) &&
                 (held->permanent ||
                  nt_clr_holds(reader, from.address, (nt_span){held->bytes, from.size})))
            status = 0;
        else
            status = take_copy(modules, reader, layout, id, from);
        reader->failed = false;
    }

    /* A module only gains rows, so an older snapshot of the same one is right as far as it goes. */
    held = nt_map_get(&modules->copies, id);
    if (status == -EAGAIN && held && held->permanent && permanent)
        status = 0;
    if (status < 0)
        return status;
    held->permanent |= permanent;
    return nt_ecma_init(ecma, (nt_span){held->bytes, held->from.size}) < 0 ? -EAGAIN : 0;
}

int nt_clr_modules_metadata(nt_clr_modules *modules, nt_clr_reader *reader,
                            const nt_clr_layout *layout, uint64_t id, bool permanent,
                            const nt_ecma **ecma) {
    seen *module = nt_map_get(&modules->seen, id);

    if (reader->failed || (!module && modules->seen.count >= MAX_SEEN))
        return -EAGAIN;
    if (!module) {
        nt_map_entry *entry;

        module = malloc(sizeof(*module));
        if (!module)
            return -ENOMEM;
        module->status = load_metadata(modules, reader, layout, id, permanent, &module->ecma);
        entry = nt_map_insert(&modules->seen, id);
        if (!entry) {
            free(module);
            return -ENOMEM;
        }
        entry->pointer = module;
    }
    *ecma = &module->ecma;
    return module->status;
}

static void free_values(nt_map *map) {
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(map, entry));)
        free(entry->pointer);
    nt_map_deinit(map);
}

void nt_clr_modules_end_reading(nt_clr_modules *modules) {
    free_values(&modules->seen);
}

void nt_clr_modules_deinit(nt_clr_modules *modules) {
    free_values(&modules->seen);
    free_values(&modules->copies);
    modules->copied_bytes = 0;
}

static void put_path(nt_buf *out, nt_clr_reader *reader, const nt_clr_layout *layout, uint64_t id,
                     uint64_t image) {
    const uint16_t *at = layout->at;
    uint8_t room[MAX_PATH_SIZE];
    uint64_t characters = 0;
    bool wide = true;

    if (at[NT_CLR_IMAGE_PATH] != NT_CLR_ABSENT) {
        uint64_t string = image + at[NT_CLR_IMAGE_PATH];

        wide = (nt_clr_u32(reader, string + STRING_FLAGS) & STRING_ENCODING) == STRING_UTF16;
        if (nt_clr_u32(reader, string + STRING_SIZE))
            characters = nt_clr_u64(reader, string + STRING_CHARACTERS);
    } else if (at[NT_CLR_MODULE_PATH] != NT_CLR_ABSENT) {
        characters = nt_clr_u64(reader, id + at[NT_CLR_MODULE_PATH]);
    }

    if (characters && wide)
        nt_text_from_utf16(out, nt_clr_read_text(reader, characters, 2, room, sizeof(room)));
    else if (characters)
        nt_text_clean(out, nt_clr_read_text(reader, characters, 1, room, sizeof(room)));
}

int nt_clr_read_module(nt_clr_reader *reader, const nt_clr_layout *layout, uint64_t id,
                       nt_clr_module *module) {
    uint64_t image = find_image(reader, layout, id);
    uint8_t room[MAX_PATH_SIZE];
    bool plausible;

    nt_buf_clear(&module->path);
    *module = (nt_clr_module){.path = module->path, .dynamic = !image};
    module->assembly_id = nt_clr_u64(reader, id + layout->at[NT_CLR_MODULE_ASSEMBLY]);
    if (image) {
        view loaded = read_view(reader, layout, image, NT_CLR_IMAGE_LOADED);

        module->base = loaded.base;
        module->size = loaded.size;
        module->layout = loaded.layout;
        put_path(&module->path, reader, layout, id, image);
        module->in_memory = module->path.size == 0;
        plausible = find_in_image(reader, layout, id, image).address != 0;
    } else {
        plausible = nt_clr_u32(reader, find_snapshot(reader, layout, id).address) == METADATA_MAGIC;
    }

    if (module->path.size == 0) {
        uint64_t name = nt_clr_u64(reader, id + layout->at[NT_CLR_MODULE_NAME]);

        nt_text_clean(&module->path, nt_clr_read_text(reader, name, 1, room, sizeof(room)));
    }
    if (module->path.failed)
        return -ENOMEM;
    return plausible && !reader->failed ? 0 : -ENOENT;
}
