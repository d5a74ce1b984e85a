#include "lib/export/heph-attributes.h"
#include "lib/export/heph-packet.h"
#include "tests/unit/test.h"

TEST(heph, writes_the_specifications_metadata_example) {
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};

    nt_heph_put_epoch(&out, UINT64_C(1610113734118010000));
    CHECK_BYTES(nt_buf_span(&out), BYTES("\x75\xd1\x1d\x4d"
                                         "\0\0\0\x17"
                                         "\0\x05"
                                         "epoch"
                                         "\x16\x58\x45\xe9\x12\x14\xec\x90"));
}

TEST(heph, writes_the_specifications_event_example) {
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};
    nt_heph_event event = {
        .substream = 1, .start = 100, .end = 200, .description = nt_span_of("My event")};
    size_t start = nt_heph_begin_event(&out, &event);

    nt_heph_begin_attribute(&out, nt_span_of("Test"), NT_HEPH_UNSIGNED);
    nt_heph_put_number(&out, 123);
    nt_heph_begin_array(&out, nt_span_of("Test2"), NT_HEPH_REAL, 2);
    nt_heph_put_real(&out, 123.456);
    nt_heph_put_real(&out, 789.0);
    nt_heph_end(&out, start);
    CHECK_INT(out.size, 91);
    CHECK_BYTES(nt_buf_span(&out), BYTES("\xc1\xfc\x1f\xb7"
                                         "\0\0\0\x5b"
                                         "\0\0\0\0"
                                         "\0\0\0\0"
                                         "\0\0\0\0\0\0\0\x01"
                                         "\0\0\0\0\0\0\0\x64"
                                         "\0\0\0\0\0\0\0\xc8"
                                         "\0\x08My event"
                                         "\0\x04Test\x01"
                                         "\0\0\0\0\0\0\0\x7b"
                                         "\0\x05Test2\x83\0\x02"
                                         "\x40\x5e\xdd\x2f\x1a\x9f\xbe\x77"
                                         "\x40\x88\xa8\x00\x00\x00\x00\x00"));
}

TEST(heph, cuts_a_long_string_between_characters) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};

    nt_buf_put_u8(&text, 'a');
    while (text.size <= NT_HEPH_LENGTH_MAX)
        nt_buf_put_text(&text, "\u00e9");
    nt_heph_put_string(&out, nt_buf_span(&text));
    CHECK_INT(out.size, 2 + 0xfffe);
    CHECK_BYTES(((nt_span){out.data, 2}), BYTES("\xff\xfe"));
    CHECK_BYTES(((nt_span){out.data + out.size - 5, 5}), BYTES("\u00e9\u2026"));
}

TEST(heph, a_payload_that_flattening_would_multiply_stays_bytes) {
    static char name[NT_LIMIT_NAME];
    const nt_field member = {.name = memset(name, 'n', sizeof(name) - 1), .type = NT_TYPE_U8};
    const nt_field element = {.name = "", .type = NT_TYPE_OBJECT, .children = {&member, 1}};
    const nt_field array = {.name = "a", .type = NT_TYPE_ARRAY, .children = {&element, 1}};
    nt_metadata *metadata = nt_metadata_new("Provider", 1, "Event", (nt_fields){&array, 1});
    static const uint8_t payload[2 + 0x9000] = {0x00, 0x90};
    NT_CLEANUP(nt_heph_attributes_deinit) nt_heph_attributes attributes = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};
    nt_span heading = BYTES("\0\x08_payload\x84\0\x02\xff\xfe"
                            "0090");

    nt_heph_attributes_put(&attributes, &out, "", metadata, (nt_span){payload, sizeof(payload)});
    nt_metadata_unref(metadata);
    CHECK_BYTES(((nt_span){out.data, heading.size}), heading);
    CHECK_INT(out.size, 17 + 2 * sizeof(payload));
}
