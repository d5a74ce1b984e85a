#define ZLIB_CONST
#include <zlib.h>

#include "daemon/inspector/image.h"
#include "tests/unit/lib/image/precompiled.h"
#include "tests/unit/test.h"

static nt_span deflate_into(uint8_t *room, size_t size, nt_span bytes) {
    z_stream stream = {.next_in = bytes.data,
                       .avail_in = (uInt)bytes.size,
                       .next_out = room,
                       .avail_out = (uInt)size};

    CHECK_INT(deflateInit2(&stream, 1, Z_DEFLATED, -MAX_WBITS, 8, Z_DEFAULT_STRATEGY), Z_OK);
    CHECK_INT(deflate(&stream, Z_FINISH), Z_STREAM_END);
    deflateEnd(&stream);
    return (nt_span){room, stream.total_out};
}

TEST(expansions, hold_a_compressed_image_only_if_it_is_as_large_as_it_says) {
    NT_CLEANUP(precompiled_deinit) precompiled made = {0};
    struct image image = {.compressed = true};
    struct expansions expansions;
    uint8_t room[4096];

    expansions_init(&expansions);
    precompiled_init(&made);
    precompiled_finish(&made, (nt_span){0});

    image.stored = deflate_into(room, sizeof(room), nt_buf_span(&made.bytes));
    CHECK(image_open(&image, &expansions));
    CHECK_INT(expansions.bytes, made.bytes.size);
    image_close(&image, &expansions);

    image.stored = deflate_into(room, sizeof(room), (nt_span){made.bytes.data, CODE_OFFSET});
    CHECK(!image_open(&image, &expansions));
    CHECK(image.damaged);
    CHECK_INT(expansions.bytes, 0);
    image_close(&image, &expansions);
}

TEST(expansions, hold_an_embedded_pdb_for_a_while_if_it_is_as_large_as_it_says) {
    static const uint32_t claims[] = {4, 5, UINT32_MAX};

    for (size_t i = 0; i < NT_COUNT(claims); i++) {
        NT_CLEANUP(precompiled_deinit) precompiled made = {0};
        struct expansions expansions;
        uint8_t room[64];

        expansions_init(&expansions);
        precompiled_init(&made);
        precompiled_embed_pdb(&made, claims[i], deflate_into(room, sizeof(room), BYTES("BSJB")));
        precompiled_finish(&made, (nt_span){0});

        struct image image = {.stored = nt_buf_span(&made.bytes)};
        CHECK(image_open(&image, &expansions));
        for (int again = 0; again < 2; again++)
            CHECK_BYTES(image_embedded_pdb(&image, &expansions), i ? BYTES("") : BYTES("BSJB"));
        CHECK_INT(expansions.bytes, i ? 0 : 4);
        expansions_drop(&expansions, 1);
        CHECK_INT(expansions.bytes, 0);
        image_close(&image, &expansions);
    }
}
