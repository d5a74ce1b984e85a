#include <math.h>

#include "lib/base/text.h"
#include "lib/decode/null-strings.h"
#include "lib/decode/render.h"
#include "lib/decode/scalar.h"
#include "lib/decode/table.h"
#include "lib/decode/values.h"
#include "tests/unit/test.h"

#define EVENT_IDS 400
#define BUF(name) NT_CLEANUP(nt_buf_deinit) nt_buf name = {0}

/* Count 7, depth 2, induced, background, instance 9, sequence number 5. */
#define GC_START_V2 "\7\0\0\0\2\0\0\0\1\0\0\0\1\0\0\0\11\0\5\0\0\0\0\0\0\0"

static nt_metadata runtime_event(uint32_t id, uint8_t version) {
    return (nt_metadata){
        .known_provider = NT_PROVIDER_RUNTIME,
        .provider = NT_NAME_RUNTIME,
        .name = "",
        .event_id = id,
        .version = version,
        .opcode = NT_NO_OPCODE,
    };
}

static nt_fields runtime_fields(uint32_t id, uint8_t version) {
    nt_metadata metadata = runtime_event(id, version);
    return nt_layout_of(&metadata).fields;
}

static void check_rendering(nt_fields fields, nt_span payload, const char *json, const char *text) {
    BUF(out);

    nt_render_json(&out, fields, payload);
    CHECK_TEXT(nt_buf_text(&out), json);
    nt_buf_clear(&out);
    nt_render_text(&out, fields, payload);
    CHECK_TEXT(nt_buf_text(&out), text);
}

static void check_value(nt_type type, nt_span payload, const char *expected) {
    const nt_field field = {.name = "v", .type = type};
    BUF(out);
    BUF(json);

    nt_render_json(&out, (nt_fields){&field, 1}, payload);
    nt_buf_printf(&json, "{\"v\":%s}", expected);
    CHECK_TEXT(nt_buf_text(&out), nt_buf_text(&json));
}

static void check_real(double real, const char *expected) {
    check_value(NT_TYPE_F64, (nt_span){(const uint8_t *)&real, sizeof(real)}, expected);
}

TEST(decode, names_runtime_events_and_their_values) {
    nt_metadata metadata = runtime_event(NT_CLR_GC_START, 2);
    nt_layout layout = nt_layout_of(&metadata);

    CHECK_TEXT(layout.name, "GC/Start");
    CHECK_INT(layout.opcode, NT_OPCODE_START);
    check_rendering(layout.fields, BYTES(GC_START_V2),
                    "{\"Count\":7,\"Depth\":2,\"Reason\":1,\"Type\":1,\"ClrInstanceID\":9,"
                    "\"ClientSequenceNumber\":5}",
                    "Count=7 Depth=2 Reason=Induced Type=BackgroundGC ClientSequenceNumber=5");
}

TEST(decode, each_version_has_its_own_fields) {
    CHECK_INT(runtime_fields(NT_CLR_GC_START, 0).count, 0);
    CHECK_INT(runtime_fields(NT_CLR_GC_START, 1).count, 5);
    CHECK_INT(runtime_fields(NT_CLR_GC_START, 2).count, 6);
    CHECK_INT(runtime_fields(NT_CLR_GC_START, 255).count, 6);
}

TEST(decode, shows_what_it_cannot_decode_as_bytes) {
    nt_metadata unknown = runtime_event(9999, 0);
    BUF(name);

    check_rendering(runtime_fields(NT_CLR_GC_TRIGGERED, 9), BYTES("\77\0\0\0\0\0\xab\xcd"),
                    "{\"Reason\":63,\"ClrInstanceID\":0,\"_rest\":\"abcd\"}",
                    "Reason=63 _rest=abcd");
    check_rendering(runtime_fields(NT_CLR_GC_TRIGGERED, 0), BYTES("\1\0\0\0\0"),
                    "{\"_payload\":\"0100000000\"}", "_payload=0100000000");
    check_rendering(nt_layout_of(&unknown).fields, BYTES("A"), "{\"_payload\":\"41\"}",
                    "_payload=41");
    check_rendering(nt_layout_of(&unknown).fields, BYTES(""), "{}", "");
    nt_layout_put_name(&name, &unknown);
    CHECK_TEXT(nt_buf_text(&name), "EventID(9999)");
}

TEST(decode, renders_every_scalar_exactly) {
    check_value(NT_TYPE_U64, BYTES("\xff\xff\xff\xff\xff\xff\xff\xff"), "18446744073709551615");
    check_value(NT_TYPE_I64, BYTES("\0\0\0\0\0\0\0\x80"), "-9223372036854775808");
    check_value(NT_TYPE_BOOL8, BYTES("\1"), "true");
    check_value(NT_TYPE_F32, BYTES("\xcd\xcc\xcc\x3d"), "0.1");
    check_real(0.1 + 0.2, "0.30000000000000004");
    check_real(-1.7976931348623157e308, "-1.7976931348623157e+308");
    check_real(NAN, "\"NaN\"");
    check_real(-INFINITY, "\"-Infinity\"");
    check_value(NT_TYPE_GUID, BYTES("\0\1\2\3\4\5\6\7\x08\x09\x0a\x0b\x0c\x0d\x0e\x0f"),
                "\"03020100-0504-0706-0809-0a0b0c0d0e0f\"");
    check_value(NT_TYPE_STRING16, BYTES("a\0\x1b\0\"\0\xe9\0\0\xd8\0\0"),
                "\"a\\u001b\\\"\xc3\xa9\xef\xbf\xbd\"");
}

TEST(decode, renders_the_whole_range_of_times_and_decimals) {
    check_value(NT_TYPE_DATETIME, BYTES("\0\0\0\0\0\0\0\0"), "\"1601-01-01T00:00:00.0000000Z\"");
    check_value(NT_TYPE_DATETIME, BYTES("\xff\x3f\xc0\xd1\x5e\x5a\xc8\x24"),
                "\"9999-12-31T23:59:59.9999999Z\"");
    check_value(NT_TYPE_DATETIME, BYTES("\0\0\0\0\0\0\0\x80"), "\"0000000000000080\"");
    check_value(NT_TYPE_DECIMAL, BYTES("\0\0\3\0\0\0\0\0\5\0\0\0\0\0\0\0"), "0.005");
    check_value(NT_TYPE_DECIMAL,
                BYTES("\0\0\x1c\x80\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff"),
                "-7.9228162514264337593543950335");
    check_value(NT_TYPE_DECIMAL, BYTES("\0\0\x1d\0\0\0\0\0\5\0\0\0\0\0\0\0"),
                "\"00001d00000000000500000000000000\"");
}

static const nt_field point[] = {FIELD(I8, "X"), FIELD(U8, "Y")};
static const nt_field point_element[] = {OBJECT("", point)};
static const nt_field shape[] = {
    {"Path", NT_TYPE_ARRAY, 0, LIST(point_element)},
    OBJECT("Origin", point),
    TEXT("X"),
};
static const nt_field wrapped[] = {OBJECT("", shape)};

#define SHAPE "\2\0\1\2\3\4\xff\6h\0i\0\0\0"

TEST(decode, looks_through_the_wrapper_of_a_self_describing_event) {
    nt_metadata metadata = {
        .provider = "Shapes", .name = "DrawStop", .opcode = NT_NO_OPCODE, .fields = LIST(wrapped)};
    nt_layout layout = nt_layout_of(&metadata);

    CHECK_INT(layout.opcode, NT_OPCODE_STOP);
    check_rendering(layout.fields, BYTES(SHAPE),
                    "{\"Path\":[{\"X\":1,\"Y\":2},{\"X\":3,\"Y\":4}],"
                    "\"Origin\":{\"X\":-1,\"Y\":6},\"X\":\"hi\"}",
                    "Path=[{X=1 Y=2} {X=3 Y=4}] Origin={X=-1 Y=6} X=\"hi\"");
}

TEST(decode, fetches_values_by_name) {
    nt_fields fields = LIST(shape);
    BUF(text);

    CHECK(nt_values_text(fields, BYTES(SHAPE), "X", &text));
    CHECK_TEXT(nt_buf_text(&text), "hi");
    CHECK_INT(nt_values_real(fields, BYTES(SHAPE), "Origin.Y", 99), 6);
    CHECK(nt_values_real(fields, BYTES(SHAPE), "Origin.X", 0) == -1);
    CHECK_INT(nt_values_real(fields, BYTES(SHAPE), "Y", 99), 99);
    CHECK_INT(nt_values_real(fields, BYTES(SHAPE), "X", 99), 99);
    CHECK_INT(nt_values_real(fields, BYTES("\0\0\1\2h"), "Origin.Y", 99), 99);
    CHECK(!nt_values_text(fields, BYTES(SHAPE), "Missing", &text));
}

TEST(decode, widens_the_pointers_of_a_32_bit_process) {
    nt_metadata wait = runtime_event(NT_CLR_WAIT_START, 0);
    nt_metadata start = runtime_event(NT_CLR_GC_START, 2);
    BUF(out);

    CHECK_INT(nt_layout_widen(&start, BYTES(GC_START_V2), &out), 0);
    CHECK_INT(nt_layout_widen(&wait, BYTES("\1\xa1\xa2\xa3\xa4\7"), &out), 0);
    CHECK_INT(out.size, 0);
    CHECK_INT(nt_layout_widen(&wait, BYTES("\1\xa1\xa2\xa3\xa4\7\0more"), &out), 1);
    CHECK_BYTES(nt_buf_span(&out), BYTES("\1\xa1\xa2\xa3\xa4\0\0\0\0\7\0more"));
}

TEST(decode, restores_a_null_string_only_where_the_payload_then_fits) {
    static const nt_field fields[] = {FIELD(U8, "Level"), TEXT("EventName"), TEXT("Text")};
    nt_metadata logged = {.provider = "Microsoft-Extensions-Logging",
                          .name = "FormattedMessage",
                          .fields = LIST(fields)};
    BUF(out);

    CHECK_INT(nt_null_strings_restore(&logged, BYTES("\3n\0\0\0t\0\0\0"), &out), 0);
    CHECK_INT(nt_null_strings_restore(&logged, BYTES("\3t\0"), &out), 0);
    CHECK_INT(nt_null_strings_restore(&logged, BYTES("\3t\0\0\0x"), &out), 0);
    CHECK_INT(nt_null_strings_restore(&logged, BYTES(""), &out), 0);
    CHECK_INT(out.size, 0);
    CHECK_INT(nt_null_strings_restore(&logged, BYTES("\3t\0\0\0"), &out), 1);
    CHECK_BYTES(nt_buf_span(&out), BYTES("\3\0\0t\0\0\0"));
    logged.provider = "Shop";
    CHECK(!nt_null_strings_apply(&logged));
}

static void check_activity(nt_span path, uint32_t pid, const char *expected) {
    uint32_t words[4] = {0};
    nt_guid guid;
    BUF(out);

    memcpy(words, path.data, path.size);
    words[3] = (words[0] + words[1] + words[2] + 0x599D99AD) ^ 1234;
    memcpy(guid.bytes, words, sizeof(words));
    nt_scalar_put_activity(&out, &guid, pid);
    CHECK_TEXT(nt_buf_text(&out), expected);
}

TEST(decode, shows_activities_as_paths) {
    check_activity(BYTES("\x12\x30"), 1234, "//1/2/3");
    check_activity(BYTES("\x1c\x0b\xc1\x2c\xd0\x88\x13"), 1234, "//1/11/300/5000");
    check_activity(BYTES("\x11\xbc\x07"), 1234, "//1/1$7");
    check_activity(BYTES("\x12\x30"), 4321, "00003012-0000-0000-0000-00006dcd9d59");
}

TEST(decode, any_bytes_render_as_one_printable_line) {
    uint64_t seed = 1;
    uint8_t bytes[300];
    BUF(out);

    for (uint32_t round = 0; round < 20 * EVENT_IDS; round++) {
        nt_metadata metadata = runtime_event(round % EVENT_IDS, (uint8_t)test_random(&seed, 6));
        nt_span payload = {bytes, test_random(&seed, sizeof(bytes))};
        size_t controls = 0;

        for (size_t i = 0; i < payload.size; i++)
            bytes[i] = test_random(&seed, 2) ? 0 : (uint8_t)test_random(&seed, 256);
        nt_buf_clear(&out);
        nt_render_json(&out, nt_layout_of(&metadata).fields, payload);
        nt_render_text(&out, nt_layout_of(&metadata).fields, payload);
        for (size_t i = 0; i < out.size; i++)
            controls += out.data[i] < ' ';
        CHECK_INT(controls, 0);
    }
}
