#include <fcntl.h>
#include <sys/stat.h>
#include <zstd.h>

#include "lib/base/clock.h"
#include "lib/store/compress.h"
#include "lib/store/listing.h"
#include "tests/unit/lib/store/scratch.h"
#include "tests/unit/test.h"

#define PLAIN "a-19700101T000000Z-000001.nettrace"

static void check_round_trip(size_t size) {
    NT_CLEANUP(scratch_remove) scratch folder = scratch_make();
    NT_CLEANUP(nt_buf_deinit) nt_buf original = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf packed = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf unpacked = {0};
    nt_spool_entry entry = {.stem = nt_stem_make("a", 0, 1)};
    uint64_t seed = size;

    while (original.size < size)
        nt_buf_put_u8(&original, (uint8_t)test_random(&seed, 0));
    scratch_write(&folder, PLAIN, nt_buf_span(&original));
    scratch_write(&folder, PLAIN ".zst.tmp", BYTES("left by a crash"));
    CHECK_INT(utimensat(folder.fd, PLAIN, (struct timespec[]){{5, 0}, {7, 0}}, 0), 0);

    CHECK_INT(nt_compress_trace(folder.fd, &entry.stem, NULL), 0);
    CHECK_INT(scratch_count(&folder), 1);
    CHECK_INT(nt_spool_probe(folder.fd, &entry), 1);
    CHECK_INT(entry.files[NT_SPOOL_COMPRESSED].modified, 7 * NT_SECOND);

    scratch_read(&folder, PLAIN ".zst", &packed);
    uint8_t *room = nt_buf_reserve(&unpacked, size + 1);
    unpacked.size = ZSTD_decompress(room, size + 1, packed.data, packed.size);
    CHECK(!ZSTD_isError(unpacked.size));
    CHECK_BYTES(nt_buf_span(&unpacked), nt_buf_span(&original));

    packed.data[packed.size - 1] ^= 1;
    CHECK_CONTAINS(ZSTD_getErrorName(ZSTD_decompress(room, size + 1, packed.data, packed.size)),
                   "checksum");
}

TEST(compress, a_trace_is_replaced_by_a_checksummed_copy) {
    check_round_trip(0);
    check_round_trip(128 * NT_KIB);
    check_round_trip(NT_MIB + 1);
}

TEST(compress, a_failure_leaves_only_the_original) {
    NT_CLEANUP(scratch_remove) scratch folder = scratch_make();
    nt_spool_entry entry = {.stem = nt_stem_make("a", 0, 1)};

    scratch_write(&folder, PLAIN, BYTES("Nettrace"));
    for (long successes = 0;; successes++) {
        test_fail_allocation_after(successes);
        int result = nt_compress_trace(folder.fd, &entry.stem, NULL);
        bool failed = test_allocation_failed();

        test_fail_allocation_after(-1);
        CHECK_INT(result, failed ? -ENOMEM : 0);
        CHECK_INT(scratch_count(&folder), 1);
        CHECK_INT(nt_spool_probe(folder.fd, &entry), 1);
        CHECK_INT(entry.files[NT_SPOOL_TRACE].exists, failed);
        if (!failed)
            break;
    }
}
