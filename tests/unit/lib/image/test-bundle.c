#include "lib/base/buf.h"
#include "lib/image/bundle.h"
#include "tests/unit/test.h"

#define MARKER_OFFSET 120
#define MANIFEST_OFFSET 256
#define ASSEMBLY 1
#define JSON 3

static void pad(nt_buf *out, size_t size) {
    while (out->size < size)
        nt_buf_put_u8(out, 0);
}

/* An ELF file with one writable segment, followed by the header of a manifest. */
static void put_host(nt_buf *out, uint32_t version, uint32_t count) {
    nt_buf_put_text(out, "\177ELF");
    pad(out, 32);
    nt_buf_put_u64(out, 64);
    pad(out, 56);
    nt_buf_put_u64(out, 1);
    nt_buf_put(out, (uint32_t[]){1, 6}, 8);
    nt_buf_put(out, (uint64_t[]){MARKER_OFFSET, 0, 0, 40, 40, 0, MANIFEST_OFFSET}, 56);
    nt_buf_put_span(out, BYTES("\x8b\x12\x02\xb9\x6a\x61\x20\x38\x72\x7b\x93\x02\x14\xd7\xa0\x32"
                               "\x13\xf5\xb9\xe6\xef\xae\x33\x18\xee\x3b\x2d\xce\x24\xb3\x6a\xae"));
    pad(out, MANIFEST_OFFSET);
    nt_buf_put(out, (uint32_t[]){version, 0, count}, 12);
    nt_buf_put_string(out, BYTES("id"));
    pad(out, out->size + 40);
}

/* `numbers` are the offset, the size and, in the newer version, the compressed size. */
static void put_entry(nt_buf *out, const uint64_t *numbers, size_t count, uint8_t type,
                      const char *path) {
    nt_buf_put(out, numbers, count * sizeof(*numbers));
    nt_buf_put_u8(out, type);
    nt_buf_put_string(out, nt_span_of(path));
}

TEST(bundle, lists_the_assemblies_and_no_other_files) {
    NT_CLEANUP(nt_buf_deinit) nt_buf file = {0};
    nt_bundle_entry entry;
    nt_bundle bundle;

    put_host(&file, 6, 3);
    put_entry(&file, (uint64_t[]){160, 8, 0}, 3, JSON, "Shop.deps.json");
    put_entry(&file, (uint64_t[]){170, 30, 0}, 3, ASSEMBLY, "Shop.dll");
    put_entry(&file, (uint64_t[]){200, 9000, 50}, 3, ASSEMBLY, "Library.dll");
    CHECK_INT(nt_bundle_init(&bundle, nt_buf_span(&file)), 0);
    CHECK_INT(nt_bundle_next(&bundle, &entry), 1);
    CHECK_BYTES(entry.path, BYTES("Shop.dll"));
    CHECK(entry.offset == 170 && entry.size == 30 && !entry.compressed);
    CHECK_INT(nt_bundle_next(&bundle, &entry), 1);
    CHECK(entry.offset == 200 && entry.size == 50 && entry.compressed);
    CHECK_INT(nt_bundle_next(&bundle, &entry), 0);
}

TEST(bundle, reads_the_older_version_and_stops_at_an_entry_outside_the_file) {
    NT_CLEANUP(nt_buf_deinit) nt_buf file = {0};
    nt_bundle_entry entry;
    nt_bundle bundle;

    put_host(&file, 2, 2);
    put_entry(&file, (uint64_t[]){170, 30}, 2, ASSEMBLY, "Shop.dll");
    put_entry(&file, (uint64_t[]){170, UINT64_MAX}, 2, ASSEMBLY, "Library.dll");
    CHECK_INT(nt_bundle_init(&bundle, nt_buf_span(&file)), 0);
    CHECK_INT(nt_bundle_next(&bundle, &entry), 1);
    CHECK_BYTES(entry.path, BYTES("Shop.dll"));
    CHECK_INT(nt_bundle_next(&bundle, &entry), -EBADMSG);
}

TEST(bundle, tells_a_plain_host_from_a_damaged_bundle) {
    NT_CLEANUP(nt_buf_deinit) nt_buf file = {0};
    nt_bundle bundle;

    put_host(&file, 6, UINT32_MAX);
    CHECK_INT(nt_bundle_init(&bundle, nt_buf_span(&file)), -E2BIG);
    CHECK_INT(nt_bundle_init(&bundle, (nt_span){file.data, MANIFEST_OFFSET + 2}), -EBADMSG);
    nt_buf_patch(&file, MARKER_OFFSET, &(uint64_t){0}, sizeof(uint64_t));
    CHECK_INT(nt_bundle_init(&bundle, nt_buf_span(&file)), -ENOENT);
    CHECK_INT(nt_bundle_init(&bundle, BYTES("MZ")), -ENOENT);
}
