#include "lib/clr/reader.h"

/* Nothing is mapped below the first, and no pointer of a runtime is above the second. */
#define LOWEST_ADDRESS UINT64_C(4096)
#define HIGHEST_ADDRESS (UINT64_C(1) << 57)

/* Everything fails after this much, which is enough to copy and compare the largest metadata. */
#define MAX_WORK (8 * NT_CLR_MAX_COPIES / NT_CLR_BLOCK_SIZE)

nt_clr_reader *nt_clr_reader_new(const nt_clr_source *source) {
    nt_clr_reader *reader = malloc(sizeof(*reader));

    if (reader) {
        reader->source = *source;
        nt_clr_reader_reset(reader);
    }
    return reader;
}

void nt_clr_reader_reset(nt_clr_reader *reader) {
    reader->failed = false;
    reader->work = 0;
    memset(reader->addresses, 0xff, sizeof(reader->addresses));
}

void nt_clr_read_fresh(nt_clr_reader *reader, uint64_t address, void *out, size_t size) {
    if (reader->failed)
        return;
    reader->work += (size + NT_CLR_BLOCK_SIZE - 1) / NT_CLR_BLOCK_SIZE;
    reader->failed = reader->work > MAX_WORK || address < LOWEST_ADDRESS ||
                     address > HIGHEST_ADDRESS ||
                     !reader->source.read(reader->source.context, address, out, size);
}

/* The block that starts at `address`, or NULL. */
static const uint8_t *get_block(nt_clr_reader *reader, uint64_t address) {
    size_t slot =
        (address / NT_CLR_BLOCK_SIZE * UINT64_C(0x9e3779b97f4a7c15) >> 32) % NT_CLR_BLOCKS;

    if (reader->addresses[slot] != address) {
        nt_clr_read_fresh(reader, address, reader->blocks[slot], NT_CLR_BLOCK_SIZE);
        reader->addresses[slot] = reader->failed ? UINT64_MAX : address;
    }
    return reader->failed ? NULL : reader->blocks[slot];
}

void nt_clr_read(nt_clr_reader *reader, uint64_t address, void *out, size_t size) {
    for (size_t done = 0; done < size;) {
        size_t offset = (address + done) % NT_CLR_BLOCK_SIZE;
        size_t part = NT_MIN(size - done, NT_CLR_BLOCK_SIZE - offset);
        const uint8_t *block = reader->failed ? NULL : get_block(reader, address + done - offset);

        if (!block) {
            memset(out, 0, size);
            return;
        }
        memcpy((uint8_t *)out + done, block + offset, part);
        done += part;
    }
}

bool nt_clr_holds(nt_clr_reader *reader, uint64_t address, nt_span bytes) {
    uint8_t present[32 * NT_KIB];

    for (size_t done = 0; done < bytes.size; done += sizeof(present)) {
        size_t part = NT_MIN(bytes.size - done, sizeof(present));

        nt_clr_read_fresh(reader, address + done, present, part);
        if (reader->failed || memcmp(present, bytes.data + done, part) != 0)
            return false;
    }
    return true;
}

nt_span nt_clr_read_text(nt_clr_reader *reader, uint64_t address, size_t width, uint8_t *room,
                         size_t size) {
    for (size_t done = 0; done + width <= size; done += width) {
        nt_clr_read(reader, address + done, room + done, width);
        if (room[done] == 0 && room[done + width - 1] == 0)
            return (nt_span){room, reader->failed ? 0 : done};
    }
    reader->failed = true;
    return (nt_span){room, 0};
}
