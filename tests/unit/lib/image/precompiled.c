#include "tests/unit/lib/image/precompiled.h"

#include "tests/unit/test.h"

#define MAX_CODE_SIZE 0x400
#define NUMBER_SIZE 5

#define WORDS(...)                                                                                 \
    ((nt_span){(const uint8_t *)(uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__})})

static void pad(nt_buf *out, size_t size) {
    while (out->size < size)
        nt_buf_put_u8(out, 0);
}

/* Returns the RVA. */
static uint32_t place(precompiled *image, nt_span bytes) {
    size_t offset = image->contents.size;

    nt_buf_put_span(&image->contents, bytes);
    return (uint32_t)(CODE_RVA + offset);
}

static void put_range(precompiled *image, nt_buf *out, nt_span bytes) {
    nt_buf_put_u32(out, place(image, bytes));
    nt_buf_put_u32(out, (uint32_t)bytes.size);
}

/* Always in the longest form, so that sizes are known ahead. */
static void put_number(nt_buf *out, size_t value) {
    nt_buf_put_u8(out, 0x0f);
    nt_buf_put_u32(out, (uint32_t)value);
}

void precompiled_init(precompiled *image) {
    image->major = image->major ? image->major : 16;
    pad(&image->contents, MAX_CODE_SIZE);
}

void precompiled_deinit(precompiled *image) {
    nt_buf *all[] = {
        &image->contents,         &image->sections,   &image->functions, &image->instances,
        &image->instance_offsets, &image->components, &image->debug,     &image->bytes};

    for (size_t i = 0; i < NT_COUNT(all); i++)
        nt_buf_deinit(all[i]);
}

uint32_t precompiled_add_function(precompiled *image, uint32_t size, uint32_t method_size) {
    uint32_t length = image->arm64 ? method_size / 4 : method_size;
    uint32_t chunks = length < 256 ? length : (length & 255) | 256 | (length >> 8) << 9;
    /* One word of unwind codes, the personality routine, and GC info with a slim header. */
    uint32_t unwind = place(image, WORDS(image->arm64 ? size / 4 | 1 << 27 : 1 << 16, 0, 0,
                                         chunks << (image->major < 11 ? 4 : 2)));

    nt_buf_put_u32(&image->functions, CODE_RVA + image->code_size);
    image->code_size += size;
    if (!image->arm64)
        nt_buf_put_u32(&image->functions, CODE_RVA + image->code_size);
    nt_buf_put_u32(&image->functions, unwind);
    return image->function_count++;
}

/* A node of the tree for `span` elements, of which the first `count` are given. */
static void put_node(nt_buf *out, const int *functions, size_t count, size_t span) {
    size_t start = out->size, half = span / 2;
    uint32_t node = 0;

    if (span == 1) {
        put_number(out, (size_t)functions[0] << 1);
        return;
    }
    put_number(out, 0);
    for (size_t i = 0; i < NT_MIN(count, span); i++)
        node |= functions[i] < 0 ? 0 : 1U + (i >= half);
    if (node & 1)
        put_node(out, functions, count, half);
    if (node & 2) {
        node |= (uint32_t)(out->size - start) << 2;
        put_node(out, functions + half, count - half, half);
    }
    nt_buf_patch(out, start + 1, &node, sizeof(node));
}

static void put_methods(precompiled *image, nt_buf *sections, const int *functions, size_t count) {
    NT_CLEANUP(nt_buf_deinit) nt_buf array = {0};

    put_number(&array, count << 2);
    nt_buf_put_u8(&array, 1);
    put_node(&array, functions, count, 16);
    nt_buf_put_u32(sections, 103);
    put_range(image, sections, nt_buf_span(&array));
}

void precompiled_add_methods(precompiled *image, const int *functions, size_t count) {
    put_methods(image, &image->sections, functions, count);
}

void precompiled_add_component(precompiled *image, const int *functions, size_t count) {
    NT_CLEANUP(nt_buf_deinit) nt_buf header = {0};

    nt_buf_put_span(&header, WORDS(0, 1));
    put_methods(image, &header, functions, count);
    nt_buf_put_u64(&image->components, 0);
    put_range(image, &image->components, nt_buf_span(&header));
}

void precompiled_add_instance(precompiled *image, nt_span signature, uint32_t function) {
    nt_buf_put_u32(&image->instance_offsets, (uint32_t)image->instances.size);
    nt_buf_put_span(&image->instances, signature);
    put_number(&image->instances, function << 2 | 1);
}

void precompiled_add_section(precompiled *image, uint32_t type, nt_span contents) {
    nt_buf_put_u32(&image->sections, type);
    put_range(image, &image->sections, contents);
}

void precompiled_add_pdb(precompiled *image, uint32_t age, const char *path) {
    uint32_t rva = place(image, BYTES("RSDS0123456789abcdef"));

    place(image, WORDS(age));
    place(image, (nt_span){(const uint8_t *)path, strlen(path) + 1});
    nt_buf_put_span(&image->debug, WORDS(0, 0, 0, 2, (uint32_t)strlen(path) + 25, rva, 0));
}

void precompiled_embed_pdb(precompiled *image, uint32_t size, nt_span deflated) {
    uint32_t rva = place(image, BYTES("MPDB"));

    place(image, WORDS(size));
    place(image, deflated);
    nt_buf_put_span(&image->debug, WORDS(0, 0, 0, 17, (uint32_t)deflated.size + 8, rva, 0));
}

/* A hash table with one bucket. */
static void add_instance_table(precompiled *image) {
    NT_CLEANUP(nt_buf_deinit) nt_buf table = {0};
    nt_cursor offsets = nt_cursor_over(image->instance_offsets.data, image->instance_offsets.size);
    size_t end = 2 + image->instance_offsets.size / sizeof(uint32_t) * (1 + NUMBER_SIZE);

    nt_buf_put(&table, (uint8_t[]){0, 2, (uint8_t)end}, 3);
    while (nt_cursor_left(&offsets)) {
        nt_buf_put_u8(&table, 0);
        put_number(&table, 1 + end + nt_cursor_u32(&offsets) - table.size);
    }
    nt_buf_put_span(&table, nt_buf_span(&image->instances));
    precompiled_add_section(image, 109, nt_buf_span(&table));
}

static void put_headers(precompiled *image, nt_span directories) {
    uint32_t size = (uint32_t)image->contents.size;
    nt_buf *out = &image->bytes;
    size_t optional;

    nt_buf_put_text(out, "MZ");
    pad(out, 0x3c);
    nt_buf_put_span(out, WORDS(0x40, 0x4550));
    nt_buf_put_u16(out, (image->arm64 ? 0xaa64 : 0x8664) ^ 0x7b79);
    nt_buf_put_u16(out, 1);
    nt_buf_put_span(out, WORDS(0, 0, 0, 112 + (uint32_t)directories.size));
    optional = out->size;
    nt_buf_put_u16(out, 0x20b);
    pad(out, optional + 56);
    nt_buf_put_u32(out, CODE_RVA + size);
    pad(out, optional + 108);
    nt_buf_put_u32(out, (uint32_t)directories.size / 8);
    nt_buf_put_span(out, directories);
    nt_buf_put_span(out, WORDS(0, 0, size, CODE_RVA, size, CODE_OFFSET));
    pad(out, image->layout == NT_PE_MAPPED ? CODE_RVA : CODE_OFFSET);
}

const nt_pe *precompiled_finish(precompiled *image, nt_span metadata) {
    uint32_t directories[15][2] = {{0}}, header;

    precompiled_add_section(image, 102, nt_buf_span(&image->functions));
    precompiled_add_section(image, 115, nt_buf_span(&image->components));
    add_instance_table(image);
    header = place(image, WORDS(0x525452, image->major | (uint32_t)image->minor << 16, 0,
                                (uint32_t)image->sections.size / 12));
    place(image, nt_buf_span(&image->sections));
    directories[6][0] = place(image, nt_buf_span(&image->debug));
    directories[6][1] = (uint32_t)image->debug.size;
    if (metadata.size) {
        uint32_t cli[18] = {[2] = place(image, metadata), (uint32_t)metadata.size, [16] = header};

        directories[14][0] = place(image, (nt_span){(uint8_t *)cli, sizeof(cli)});
        directories[14][1] = sizeof(cli);
    } else {
        uint32_t name = place(image, BYTES("RTR_HEADER\0"));
        uint32_t lists = place(image, WORDS(header, name, 0));

        directories[0][0] = place(image, WORDS(0, 0, 0, 0, 0, 1, 1, lists, lists + 4, lists + 8));
        directories[0][1] = 40;
    }
    put_headers(image, (nt_span){(uint8_t *)directories, sizeof(directories)});
    nt_buf_put_span(&image->bytes, nt_buf_span(&image->contents));
    CHECK_INT(nt_pe_init(&image->pe, nt_buf_span(&image->bytes), image->layout), 0);
    return &image->pe;
}
