#include "lib/clr/code.h"

/* The map has five levels of 256 pointers, which bits 56 to 17 of an address select. */
#define MAP_LEVELS 5
#define MAP_LEVEL_BITS 8
#define MAP_LEVEL_SIZE (1u << MAP_LEVEL_BITS)
#define MAP_LOWEST_BIT 17
#define MAP_COLLECTIBLE UINT64_C(1) /* A tag in the map's and the fragments' pointers. */

#define SECTION_COLLECTIBLE 0x1
#define SECTION_HEAP 0x2
#define SECTION_STUBS 0x4 /* From 8 on. Before, this bit marks a precompiled image. */
#define SECTION_INTERPRETED 0x8

/* A large application has a few thousand sections and fragments, and a few in each list. */
#define MAX_NODES 65536
#define MAX_FRAGMENT_LIST 256

/*
 * A nibble stands for 32 bytes of a heap, and the highest in a word comes first. A value of 1 to 8
 * says that a block starts at the first to eighth 4 bytes of them. From 10 on, a word that one
 * block covers wholly holds that block's offset instead, which is told by a lowest nibble above 8.
 */
#define NIBBLE_BYTES 32
#define NIBBLE_BITS 4
#define NIBBLE_MASK 0xfu
#define WORD_NIBBLES 8
#define WORD_BYTES (WORD_NIBBLES * NIBBLE_BYTES)
#define CODE_ALIGNMENT 4
#define FIRST_OFFSET_NIBBLE 9

#define MAX_METHOD_SIZE (16 * NT_MIB)

/* An unwind entry starts with an offset from the section. x64 has the end next, and then more. */
#define X64_UNWIND_SIZE 12
#define ARM64_UNWIND_SIZE 8

/* arm64 has the number of instructions packed in the entry, or in the data to which it points. */
#define ARM64_PACKED 0x3
#define ARM64_PACKED_SHIFT 2
#define ARM64_PACKED_LENGTH 0x7ff
#define ARM64_DATA_LENGTH 0x3ffff
#define ARM64_INSTRUCTION_SIZE 4

bool nt_clr_read_section(nt_clr_reader *reader, const nt_clr_layout *layout, uint64_t address,
                         nt_clr_section *section) {
    const uint16_t *at = layout->at;
    uint32_t flags;

    reader->failed = false;
    flags = nt_clr_u32(reader, address + at[NT_CLR_SECTION_FLAGS]);
    *section = (nt_clr_section){.address = address, .unloadable = flags & SECTION_COLLECTIBLE};
    section->begin = nt_clr_u64(reader, address + at[NT_CLR_SECTION_BEGIN]);
    section->end = nt_clr_u64(reader, address + at[NT_CLR_SECTION_END]);

    if ((flags & (SECTION_HEAP | SECTION_INTERPRETED)) == SECTION_HEAP) {
        uint64_t heap = nt_clr_u64(reader, address + at[NT_CLR_SECTION_HEAP]);

        section->map = nt_clr_u64(reader, heap + at[NT_CLR_HEAP_MAP]);
        section->map_base = nt_clr_u64(reader, heap + at[NT_CLR_HEAP_MAP_BASE]);
        section->used_end = nt_clr_u64(reader, heap + at[NT_CLR_HEAP_END]);
        /* Unwind entries hold 32-bit offsets, so no heap is larger. */
        if (section->used_end - NT_MIN(section->begin, section->map_base) > UINT32_MAX ||
            section->map_base > section->used_end || section->used_end < section->begin ||
            section->used_end > section->end || section->end > INT64_MAX)
            return false;
    } else if (!(flags & SECTION_HEAP) && (layout->section_list || !(flags & SECTION_STUBS))) {
        section->module_id = nt_clr_u64(reader, address + at[NT_CLR_SECTION_MODULE]);
    }
    return !reader->failed && section->begin < section->end;
}

/* The next of a list of sections, or of fragments. Their kind depends on the version. */
static uint64_t next_node(nt_clr_reader *reader, const nt_clr_layout *layout, uint64_t node) {
    nt_clr_field next = layout->section_list ? NT_CLR_SECTION_NEXT : NT_CLR_FRAGMENT_NEXT;

    reader->failed = false;
    return nt_clr_u64(reader, node + layout->at[next]) & ~MAP_COLLECTIBLE;
}

static uint64_t node_section(nt_clr_reader *reader, const nt_clr_layout *layout, uint64_t node) {
    if (layout->section_list)
        return node;
    return nt_clr_u64(reader, node + layout->at[NT_CLR_FRAGMENT_SECTION]);
}

bool nt_clr_find_section(nt_clr_reader *reader, const nt_clr_layout *layout, uint64_t address,
                         nt_clr_section *section) {
    size_t limit = layout->section_list ? MAX_NODES : MAX_FRAGMENT_LIST;
    uint64_t node = layout->root + layout->at[NT_CLR_MAP_TOP];

    reader->failed = false;
    if (layout->section_list)
        node = nt_clr_u64(reader, layout->root);
    for (unsigned level = layout->section_list ? 0 : MAP_LEVELS; level-- > 0 && node;) {
        uint64_t index = (address >> (MAP_LOWEST_BIT + level * MAP_LEVEL_BITS)) % MAP_LEVEL_SIZE;

        node = nt_clr_u64(reader, node + index * NT_CLR_POINTER_SIZE) & ~MAP_COLLECTIBLE;
    }

    for (; node && limit > 0; node = next_node(reader, layout, node), limit--) {
        uint64_t record = node_section(reader, layout, node);

        if (address >= nt_clr_u64(reader, record + layout->at[NT_CLR_SECTION_BEGIN]) &&
            address < nt_clr_u64(reader, record + layout->at[NT_CLR_SECTION_END]))
            return nt_clr_read_section(reader, layout, record, section);
    }
    return false;
}

typedef struct walk {
    nt_clr_reader *reader;
    const nt_clr_layout *layout;
    nt_clr_sections *heaps;
    uint64_t last_record;
    size_t nodes;
} walk;

static int walk_list(walk *w, uint64_t node) {
    for (; node; node = next_node(w->reader, w->layout, node)) {
        uint64_t record = node_section(w->reader, w->layout, node);
        nt_clr_section section;

        if (++w->nodes > MAX_NODES)
            return -E2BIG;
        if (record != w->last_record &&
            nt_clr_read_section(w->reader, w->layout, record, &section) && section.map &&
            !NT_ARRAY_PUSH(w->heaps, section))
            return -ENOMEM;
        w->last_record = record;
    }
    return 0;
}

static int walk_map(walk *w, uint64_t address, unsigned level) {
    uint64_t entries[MAP_LEVEL_SIZE];
    int status = 0;

    if (++w->nodes > MAX_NODES)
        return -E2BIG;
    w->reader->failed = false;
    nt_clr_read(w->reader, address, entries, sizeof(entries));
    for (size_t i = 0; i < MAP_LEVEL_SIZE && status == 0; i++) {
        uint64_t entry = entries[i] & ~MAP_COLLECTIBLE;

        if (entry)
            status = level > 1 ? walk_map(w, entry, level - 1) : walk_list(w, entry);
    }
    return status;
}

static int compare_sections(const void *left, const void *right) {
    const nt_clr_section *a = left, *b = right;

    if (a->begin != b->begin)
        return a->begin < b->begin ? -1 : 1;
    return (a->address > b->address) - (a->address < b->address);
}

int nt_clr_list_heaps(nt_clr_reader *reader, const nt_clr_layout *layout, nt_clr_sections *heaps) {
    size_t kept = 0;

    /* A node that is freed during a walk hides the rest of its list, so there are two walks. */
    for (int round = 0; round < 2; round++) {
        walk w = {.reader = reader, .layout = layout, .heaps = heaps};
        uint64_t head;
        int status;

        nt_clr_reader_reset(reader);
        head = nt_clr_u64(reader, layout->root);
        if (reader->failed)
            return -EIO;
        status = layout->section_list
                     ? walk_list(&w, head)
                     : walk_map(&w, layout->root + layout->at[NT_CLR_MAP_TOP], MAP_LEVELS);
        if (status < 0)
            return status;
    }

    if (heaps->count)
        qsort(heaps->items, heaps->count, sizeof(*heaps->items), compare_sections);
    for (size_t i = 0; i < heaps->count; i++) {
        if (kept == 0 || compare_sections(&heaps->items[kept - 1], &heaps->items[i]) != 0)
            heaps->items[kept++] = heaps->items[i];
    }
    heaps->count = kept;
    return 0;
}

static bool holds_offset(uint32_t word) {
    return (word & NIBBLE_MASK) >= FIRST_OFFSET_NIBBLE;
}

/* Where nibble number `nibble` of word number `index` starts a block, or 0. */
static uint64_t nibble_start(const nt_clr_section *heap, uint64_t index, uint32_t word,
                             unsigned nibble) {
    uint32_t value = word >> (WORD_NIBBLES - 1 - nibble) * NIBBLE_BITS & NIBBLE_MASK;

    if (value == 0 || value >= FIRST_OFFSET_NIBBLE)
        return 0;
    return heap->map_base + index * WORD_BYTES + nibble * NIBBLE_BYTES +
           (value - 1) * CODE_ALIGNMENT;
}

uint64_t nt_clr_start_before(nt_clr_reader *reader, const nt_clr_section *heap, uint64_t address) {
    uint64_t last = (address - heap->map_base) / WORD_BYTES;

    reader->failed = false;
    if (address < heap->map_base || address >= heap->used_end)
        return 0;
    for (uint64_t back = 0; back <= NT_MIN(last, MAX_METHOD_SIZE / WORD_BYTES); back++) {
        uint32_t word = nt_clr_u32(reader, heap->map + (last - back) * sizeof(word));

        if (reader->failed)
            break;
        if (holds_offset(word))
            return heap->map_base + (word & ~NIBBLE_MASK) +
                   ((word & NIBBLE_MASK) - FIRST_OFFSET_NIBBLE) * CODE_ALIGNMENT;
        for (unsigned nibble = WORD_NIBBLES; word && nibble-- > 0;) {
            uint64_t start = nibble_start(heap, last - back, word, nibble);

            if (start && start <= address)
                return start;
        }
    }
    return 0;
}

uint64_t nt_clr_start_after(nt_clr_reader *reader, const nt_clr_section *heap, uint64_t from,
                            uint64_t until) {
    uint64_t index = (NT_MAX(from, heap->map_base) - heap->map_base) / WORD_BYTES;

    reader->failed = false;
    for (; heap->map_base + index * WORD_BYTES < until && !reader->failed; index++) {
        uint32_t word = nt_clr_u32(reader, heap->map + index * sizeof(word));

        for (unsigned nibble = 0; word && !holds_offset(word) && nibble < WORD_NIBBLES; nibble++) {
            uint64_t start = nibble_start(heap, index, word, nibble);

            if (start && start >= from)
                return start < until ? start : 0;
        }
    }
    return 0;
}

/* Where the code of the unwind entry at `entry` ends. */
static uint64_t unwind_end(nt_clr_reader *reader, const nt_clr_layout *layout,
                           const nt_clr_section *heap, uint64_t entry) {
    uint32_t second = nt_clr_u32(reader, entry + sizeof(uint32_t));
    uint64_t length;

    if (layout->machine == NT_PE_X64)
        return heap->begin + second;
    if (second & ARM64_PACKED)
        length = second >> ARM64_PACKED_SHIFT & ARM64_PACKED_LENGTH;
    else
        length = nt_clr_u32(reader, heap->begin + second) & ARM64_DATA_LENGTH;
    return heap->begin + nt_clr_u32(reader, entry) + length * ARM64_INSTRUCTION_SIZE;
}

int nt_clr_read_block(nt_clr_reader *reader, const nt_clr_layout *layout,
                      const nt_clr_section *heap, uint64_t start, uint64_t *id, uint32_t *size) {
    uint64_t entry_size = layout->machine == NT_PE_X64 ? X64_UNWIND_SIZE : ARM64_UNWIND_SIZE;
    const uint16_t *at = layout->at;
    uint64_t header, entries, end;
    uint32_t count;

    reader->failed = false;
    header = nt_clr_u64(reader, start - NT_CLR_POINTER_SIZE);
    if (!reader->failed && header <= at[NT_CLR_LAST_STUB_KIND])
        return -ENOENT;

    /* The first entry is the method's body, and the others are its funclets, in order. */
    *id = nt_clr_u64(reader, header + at[NT_CLR_HEADER_METHOD]);
    count = nt_clr_u32(reader, header + at[NT_CLR_HEADER_UNWIND_COUNT]);
    entries = header + at[NT_CLR_HEADER_UNWIND];
    if (count == 0 || heap->begin + nt_clr_u32(reader, entries) != start)
        return -EAGAIN;
    end = unwind_end(reader, layout, heap, entries + (count - 1) * entry_size);
    if (reader->failed || end <= start || end > heap->end || end - start > MAX_METHOD_SIZE)
        return -EAGAIN;
    *size = (uint32_t)(end - start);
    return 0;
}
