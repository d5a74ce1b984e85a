#include "lib/image/bundle.h"

#include <elf.h>
#include <errno.h>

/* The host's data has the manifest's offset, or zero, followed by this. */
static const uint8_t marker[] = {
    0x8b, 0x12, 0x02, 0xb9, 0x6a, 0x61, 0x20, 0x38, 0x72, 0x7b, 0x93, 0x02, 0x14, 0xd7, 0xa0, 0x32,
    0x13, 0xf5, 0xb9, 0xe6, 0xef, 0xae, 0x33, 0x18, 0xee, 0x3b, 0x2d, 0xce, 0x24, 0xb3, 0x6a, 0xae,
};

/* Version 1 has no images to find, because its host extracts them. */
#define OLDEST_VERSION 2
#define FIRST_VERSION_WITH_COMPRESSION 6
/* Where two JSON files are, and flags. */
#define HEADER_REST_SIZE (5 * sizeof(uint64_t))
#define TYPE_ASSEMBLY 1

#define MAX_ENTRIES 65536
#define MAX_PATH_SIZE 4096
#define MAX_SEARCHED (64 * NT_MIB)

/* Only writable segments are searched, which leaves the host's ten megabytes of code unread. */
static uint64_t find_manifest(nt_span file) {
    nt_cursor cursor = nt_cursor_at(file, 0);
    size_t unsearched = MAX_SEARCHED;
    Elf64_Ehdr header;

    nt_cursor_copy(&cursor, &header, sizeof(header));
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return 0;

    nt_cursor segments = nt_cursor_at(file, header.e_phoff);
    for (uint16_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;

        nt_cursor_copy(&segments, &segment, sizeof(segment));
        cursor = nt_cursor_at(file, segment.p_offset);

        nt_span data = nt_cursor_take(&cursor, segment.p_filesz);
        if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_W) || data.size > unsearched)
            continue;
        unsearched -= data.size;

        const uint8_t *found = memmem(data.data, data.size, marker, sizeof(marker));
        if (found) {
            cursor = nt_cursor_at(data, (size_t)(found - data.data) - sizeof(uint64_t));
            return nt_cursor_u64(&cursor);
        }
    }
    return 0;
}

int nt_bundle_init(nt_bundle *bundle, nt_span file) {
    uint64_t offset = find_manifest(file);
    nt_cursor cursor = nt_cursor_at(file, offset);
    uint32_t version = nt_cursor_u32(&cursor), count;

    *bundle = (nt_bundle){0};
    if (!offset || (!cursor.failed && version < OLDEST_VERSION))
        return -ENOENT;
    nt_cursor_u32(&cursor); /* The minor version. */
    count = nt_cursor_u32(&cursor);
    nt_cursor_string(&cursor); /* The bundle's id. */
    nt_cursor_take(&cursor, HEADER_REST_SIZE);
    if (cursor.failed)
        return -EBADMSG;
    if (count > MAX_ENTRIES)
        return -E2BIG;
    *bundle = (nt_bundle){cursor, file.size, version, count};
    return 0;
}

int nt_bundle_next(nt_bundle *bundle, nt_bundle_entry *entry) {
    nt_cursor *cursor = &bundle->entries;

    while (bundle->left > 0) {
        uint64_t compressed_size = 0;
        uint8_t type;

        bundle->left--;
        entry->offset = nt_cursor_u64(cursor);
        entry->size = nt_cursor_u64(cursor);
        if (bundle->version >= FIRST_VERSION_WITH_COMPRESSION)
            compressed_size = nt_cursor_u64(cursor);
        entry->compressed = compressed_size > 0;
        if (entry->compressed)
            entry->size = compressed_size;
        type = nt_cursor_u8(cursor);
        entry->path = nt_cursor_string(cursor);
        if (cursor->failed || entry->path.size > MAX_PATH_SIZE ||
            entry->offset > bundle->file_size || entry->size > bundle->file_size - entry->offset) {
            bundle->left = 0;
            return -EBADMSG;
        }
        if (type == TYPE_ASSEMBLY)
            return 1;
    }
    return 0;
}
