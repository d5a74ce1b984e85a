#include "lib/base/buf.h"
#include "lib/base/clock.h"
#include "lib/base/json.h"
#include "lib/base/text.h"
#include "tests/unit/test.h"

TEST(bytes, variable_length_numbers_round_trip) {
    NT_CLEANUP(nt_buf_deinit) nt_buf buf = {0};
    uint64_t seed = 2;

    for (unsigned i = 0; i < 1000; i++) {
        uint64_t value = test_random(&seed, 0) >> (i % 64);

        nt_buf_clear(&buf);
        nt_buf_put_varuint(&buf, value);
        nt_buf_put_varint(&buf, (int64_t)~value);
        nt_cursor cursor = nt_cursor_over(buf.data, buf.size);
        CHECK_INT(nt_cursor_varuint(&cursor), value);
        CHECK_INT(nt_cursor_varint(&cursor), ~value);
        CHECK(!cursor.failed && !nt_cursor_left(&cursor));
    }
}

TEST(bytes, both_readers_of_numbers_agree_on_any_bytes) {
    uint64_t seed = 3;

    for (unsigned i = 0; i < 20000; i++) {
        uint8_t bytes[12];

        for (size_t at = 0; at < sizeof(bytes); at++)
            bytes[at] = (uint8_t)(test_random(&seed, 256) | (at < i % 11 ? 0x80 : 0));

        nt_cursor plain = nt_cursor_over(bytes, test_random(&seed, sizeof(bytes) + 1));
        nt_cursor uneven = plain;
        CHECK_INT(nt_cursor_uneven_varuint(&uneven), nt_cursor_varuint(&plain));
        CHECK(uneven.at == plain.at && uneven.failed == plain.failed);
    }
}

TEST(bytes, a_read_past_the_end_fails_for_good) {
    nt_cursor cursor = nt_cursor_over("abc", 3);

    CHECK_INT(nt_cursor_u32(&cursor), 0);
    CHECK_INT(nt_cursor_u8(&cursor), 0);
    CHECK(cursor.failed);
}

TEST(bytes, a_cursor_is_cut_at_separators_and_then_at_its_end) {
    nt_cursor cursor = nt_cursor_over("ab\n\nc", 5);

    CHECK_BYTES(nt_cursor_until(&cursor, '\n'), BYTES("ab"));
    CHECK_BYTES(nt_cursor_until(&cursor, '\n'), BYTES(""));
    CHECK_BYTES(nt_cursor_until(&cursor, '\n'), BYTES("c"));
    CHECK(!cursor.failed && !nt_cursor_left(&cursor));
}

TEST(text, utf16_round_trips_and_lone_surrogates_are_replaced) {
    NT_CLEANUP(nt_buf_deinit) nt_buf wide = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf narrow = {0};

    nt_text_to_utf16(&wide, nt_span_of("aé€😀"));
    CHECK_BYTES(nt_buf_span(&wide), BYTES("a\0\xe9\0\xac\x20\x3d\xd8\x00\xde\0\0"));
    nt_text_from_utf16(&narrow, (nt_span){wide.data, wide.size - 2});
    nt_text_from_utf16(&narrow, BYTES("\x3d\xd8z\0"));
    CHECK_TEXT(nt_buf_text(&narrow), "aé€😀\uFFFDz");
}

/* Both steps go several units at a time, so each kind of unit is tried in each place. */
TEST(text, utf16_of_any_length_is_cut_at_its_zero_and_converted) {
    static const char *const rare[] = {"\x7f", "\xc2\x80", "Ā", "耀", "😀"};
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf wide = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf narrow = {0};
    uint64_t seed = 4;

    for (unsigned i = 0; i < 2000; i++) {
        text.size = wide.size = narrow.size = 0;
        for (uint64_t left = test_random(&seed, 20); left; left--) {
            if (test_random(&seed, 12))
                nt_buf_put_u8(&text, (uint8_t)(1 + test_random(&seed, 127)));
            else
                nt_buf_put_text(&text, rare[test_random(&seed, NT_COUNT(rare))]);
        }
        nt_text_to_utf16(&wide, nt_buf_span(&text));

        size_t size = wide.size;
        nt_buf_put(&wide, "followers", test_random(&seed, 10));

        nt_cursor cursor = nt_cursor_over(wide.data, wide.size);
        nt_text_from_utf16(&narrow, nt_cursor_utf16(&cursor));
        CHECK_BYTES(nt_buf_span(&narrow), nt_buf_span(&text));
        CHECK_INT(nt_cursor_left(&cursor), wide.size - size);

        cursor = nt_cursor_over(wide.data, size - 1);
        nt_cursor_utf16(&cursor);
        CHECK(cursor.failed);
    }
}

TEST(text, controls_never_come_out_raw) {
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};

    nt_text_printable(&out, BYTES("\x1b[2J\n\xc2\x9b\xff"));
    nt_text_json(&out, BYTES("\"\\\0"));
    CHECK_TEXT(nt_buf_text(&out), "\\u001b[2J\\n\\u009b\uFFFD\"\\\"\\\\\\u0000\"");
}

TEST(json, commas_fall_in_place_across_a_drain_in_both_spacings) {
    static const char *const expected[] = {
        "{\"a\":[1,null,{}],\n\"\\\"\":true}",
        "{\"a\": [1, null, {}],\n\"\\\"\": true}",
    };

    for (size_t spaced = 0; spaced < NT_COUNT(expected); spaced++) {
        NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};
        NT_CLEANUP(nt_buf_deinit) nt_buf all = {0};
        nt_json json = {.out = &out, .spaced = spaced};

        nt_json_open(&json, NULL, '{');
        nt_json_open(&json, "a", '[');
        nt_json_number(&json, NULL, 1);
        CHECK_INT(nt_buf_drain(&out, nt_buf_sink(&all)), 0);
        nt_json_text(&json, NULL, NULL);
        nt_json_open(&json, NULL, '{');
        nt_json_close(&json, '}');
        nt_json_close(&json, ']');
        nt_json_break(&json);
        nt_json_key(&json, BYTES("\""));
        nt_json_bool(&json, NULL, true);
        nt_json_close(&json, '}');
        CHECK_INT(nt_buf_drain(&out, nt_buf_sink(&all)), 0);
        CHECK_TEXT(nt_buf_text(&all), expected[spaced]);
    }
}

TEST(clock, dates_convert_both_ways) {
    nt_date date = {.year = 2026, .month = 12, .day = 25, .hour = 3, .minute = 12, .nanosecond = 5};
    char text[NT_RFC3339_SIZE];
    int64_t utc = 0;

    CHECK(nt_date_to_utc(&date, &utc));
    CHECK_TEXT(nt_time_rfc3339(utc, text), "2026-12-25T03:12:00.000000005Z");
    CHECK_TEXT(nt_time_rfc3339(-1, text), "1969-12-31T23:59:59.999999999Z");
    CHECK(!nt_date_to_utc(&(nt_date){.year = 2026, .month = 2, .day = 30}, &utc));
}

TEST(clock, ticks_convert_without_overflow) {
    CHECK_INT(nt_time_from_ticks(INT64_C(31536000000000001), 10000000),
              INT64_C(3153600000000000100));
    CHECK_INT(nt_time_from_ticks(INT64_MAX, 1), NT_TIME_MAX);
}
