#include "lib/nettrace/metadata-codec.h"
#include "lib/nettrace/payload.h"
#include "tests/unit/lib/nettrace/heard.h"
#include "tests/unit/lib/nettrace/stream.h"
#include "tests/unit/test.h"

#define FIELDS(array) ((nt_fields){array, NT_COUNT(array)})

struct layouts {
    uint64_t seed;
    nt_type last; /* the highest code of the version */
    uint32_t codes_seen;
    nt_field fields[512];
    size_t used;
};

static nt_fields random_fields(struct layouts *layouts, size_t count, unsigned depth, bool named) {
    static const char *const names[] = {"", "Count", "na\xc3\xafve", "\xf0\x9f\x90\x9b"};
    static const nt_field fixed = {.name = "", .type = NT_TYPE_I16};
    nt_field *items = &layouts->fields[layouts->used];

    layouts->used += count;
    for (nt_field *field = items; field < items + count; field++) {
        uint64_t code = 2 + test_random(&layouts->seed, layouts->last - 1);

        *field = (nt_field){.name = names[named ? test_random(&layouts->seed, NT_COUNT(names)) : 0],
                            .type = code == 2 ? NT_TYPE_OBJECT : (nt_type)code};
        if (depth == 3)
            field->type = NT_TYPE_U8;
        layouts->codes_seen |= UINT32_C(1) << field->type;
        if (field->type == NT_TYPE_OBJECT)
            field->children =
                random_fields(layouts, test_random(&layouts->seed, 4), depth + 1, true);
        else if (field->type == NT_TYPE_REL_LOC || field->type == NT_TYPE_DATA_LOC)
            field->children = (nt_fields){&fixed, 1};
        else if (nt_type_has_element(field->type))
            field->children = random_fields(layouts, 1, depth + 1, false);
        if (field->type == NT_TYPE_FIXED_ARRAY)
            field->length = (uint16_t)test_random(&layouts->seed, 5);
    }
    return (nt_fields){items, count};
}

static void check_fields(nt_fields actual, nt_fields expected) {
    CHECK_INT(actual.count, expected.count);
    for (size_t i = 0; i < expected.count; i++) {
        CHECK_TEXT(actual.items[i].name, expected.items[i].name);
        CHECK_INT(actual.items[i].type, expected.items[i].type);
        if (expected.items[i].type == NT_TYPE_FIXED_ARRAY)
            CHECK_INT(actual.items[i].length, expected.items[i].length);
        check_fields(actual.items[i].children, expected.items[i].children);
    }
}

static void check_type(const nt_metadata *actual, const stream_type *expected) {
    CHECK_TEXT(actual->provider, expected->provider);
    CHECK_TEXT(actual->name, expected->name);
    CHECK_INT(actual->event_id, expected->event_id);
    CHECK_INT(actual->keywords, expected->keywords);
    CHECK_INT(actual->level, expected->level);
    CHECK_INT(actual->version, expected->version);
    CHECK_INT(actual->opcode, expected->opcode ? expected->opcode : NT_NO_OPCODE);
    check_fields(actual->fields, expected->fields);
}

static void build(stream *out, stream_type type, nt_span payload) {
    type.id = 1;
    stream_begin(out);
    stream_define(out, type);
    stream_add(out, (stream_event){.metadata = 1, .thread = 1, .payload = payload});
    stream_end(out);
}

static const nt_metadata *parse(heard *parsed, unsigned version, stream_type type,
                                nt_span payload) {
    NT_CLEANUP(stream_deinit) stream out = {.version = version};

    build(&out, type, payload);
    heard_valid(parsed, nt_buf_span(&out.bytes));
    return heard_find(parsed, type.provider, 0, 0)->metadata;
}

static int rewrite(const nt_metadata *metadata, uint32_t event_id, nt_metadata **result) {
    NT_CLEANUP(nt_buf_deinit) nt_buf row = {0};
    uint32_t id;

    nt_buf_put_varuint(&row, 1);
    nt_metadata_write_v6(&row, metadata, event_id);
    CHECK(row.size <= NT_V6_ROW_SIZE_MAX);
    return row.failed ? -ENOMEM
                      : nt_metadata_read(nt_cursor_over(row.data, row.size), true, &id, result);
}

static nt_metadata *rewritten(const nt_metadata *metadata, uint32_t event_id) {
    nt_metadata *result = NULL;

    CHECK(rewrite(metadata, event_id, &result) == 0 && result);
    return result;
}

TEST(metadata, any_layout_is_read_and_written_again_unchanged) {
    static const nt_type last[] = {NT_TYPE_STRING16, NT_TYPE_ARRAY, NT_TYPE_BOOL8};
    NT_CLEANUP(heard_deinit) heard parsed = {0};

    for (unsigned version = 4; version <= 6; version++) {
        struct layouts layouts = {.seed = version, .last = last[version - 4]};

        for (int round = 0; round < 200; round++) {
            stream_type type = {
                .provider = "Acme-\xc3\x96l", .name = "Login", .level = 5, .version = 2};

            layouts.used = 0;
            type.event_id = (uint32_t)test_random(&layouts.seed, 0);
            type.keywords = test_random(&layouts.seed, 0);
            type.opcode = version == 4 ? 0 : (uint8_t)test_random(&layouts.seed, 3);
            type.fields = random_fields(&layouts, test_random(&layouts.seed, 8), 0, true);

            const nt_metadata *metadata = parse(&parsed, version, type, BYTES(""));
            check_type(metadata, &type);
            nt_metadata *again = rewritten(metadata, round % 2 ? type.event_id : 77);
            check_type(again, &type);
            nt_metadata_unref(again);
        }
        CHECK_INT(layouts.codes_seen, (UINT32_C(2) << layouts.last) - 1 - 1 - 4); /* not 0 and 2 */
    }
}

TEST(metadata, options_are_kept_but_for_the_guid_and_unknown_ones) {
    const stream_type type = {
        .provider = "P", .extra = BYTES("\4\3{0}\7guid-of-16-bytes\5\4what\6\1k\1v\143future")};
    NT_CLEANUP(heard_deinit) heard parsed = {0};

    nt_metadata *again = rewritten(parse(&parsed, 6, type, BYTES("")), 0);
    CHECK_BYTES(nt_buf_span(&again->options), BYTES("\4\3{0}\5\4what\6\1k\1v"));
    nt_metadata_unref(again);
}

TEST(metadata, an_unknown_tag_is_skipped) {
    static const nt_field fields[] = {{.name = "n", .type = NT_TYPE_I32}};
    const stream_type type = {.provider = "P",
                              .name = "",
                              .opcode = 2,
                              .fields = FIELDS(fields),
                              .extra = BYTES("\6\0\0\0\143future")};
    NT_CLEANUP(heard_deinit) heard parsed = {0};

    check_type(parse(&parsed, 5, type, BYTES("1234")), &type);
}

TEST(metadata, an_unknown_type_code_costs_only_the_fields) {
    static const nt_field fields[] = {{.name = "n", .type = NT_TYPE_I32},
                                      {.name = "what", .type = (nt_type)99}};
    NT_CLEANUP(heard_deinit) heard parsed = {0};

    for (unsigned version = 4; version <= 6; version++) {
        const nt_metadata *metadata = parse(
            &parsed, version, (stream_type){.provider = "P", .level = 3, .fields = FIELDS(fields)},
            BYTES("bytes"));

        CHECK_INT(metadata->fields.count, 0);
        CHECK_INT(metadata->level, 3);
    }
}

TEST(metadata, the_first_payload_tells_narrow_booleans_and_decimals) {
    static const nt_field declared[] = {{.name = "b", .type = NT_TYPE_BOOL32},
                                        {.name = "d", .type = NT_TYPE_DECIMAL}};
    static const nt_field narrow[] = {{.name = "b", .type = NT_TYPE_BOOL8},
                                      {.name = "d", .type = NT_TYPE_F64}};
    const stream_type type = {.provider = "P", .fields = FIELDS(declared)};
    NT_CLEANUP(heard_deinit) heard parsed = {0};

    check_fields(parse(&parsed, 4, type, BYTES("\1a double"))->fields, FIELDS(narrow));
    check_fields(parse(&parsed, 4, type, BYTES("\1\0\0\0a sixteen-byter."))->fields, type.fields);
    check_fields(parse(&parsed, 4, type, BYTES("\1neither"))->fields, type.fields);
}

TEST(metadata, a_layout_too_long_for_v6_is_written_without_fields) {
    static nt_field fields[5000];
    NT_CLEANUP(heard_deinit) heard parsed = {0};

    for (size_t i = 0; i < NT_COUNT(fields); i++)
        fields[i] = (nt_field){.name = "one of far too many", .type = NT_TYPE_U8};

    const nt_metadata *metadata =
        parse(&parsed, 4, (stream_type){.provider = "P", .name = "Wide", .fields = FIELDS(fields)},
              BYTES(""));
    CHECK_INT(metadata->fields.count, NT_COUNT(fields));
    nt_metadata *again = rewritten(metadata, 0);
    CHECK_INT(again->fields.count, 0);
    CHECK_TEXT(again->name, "Wide");
    nt_metadata_unref(again);
}

TEST(metadata, survives_the_failure_of_any_allocation) {
    static const nt_field element[] = {{.name = "", .type = NT_TYPE_BOOL8}};
    static const nt_field inner[] = {{"list", NT_TYPE_ARRAY, 0, {element, 1}}};
    static const nt_field fields[] = {{"object", NT_TYPE_OBJECT, 0, {inner, 1}}};
    NT_CLEANUP(stream_deinit) stream out = {.version = 6};
    NT_CLEANUP(heard_deinit) heard parsed = {0};
    bool failed = true;

    stream_begin(&out);
    stream_define(
        &out,
        (stream_type){.id = 1, .provider = "P", .fields = FIELDS(fields), .extra = BYTES("\5\1d")});
    stream_add(&out, (stream_event){.metadata = 1,
                                    .thread = 1,
                                    .labels = stream_labels(&out, BYTES("\5\1k\1v\x89\2"))});
    stream_end(&out);
    for (long successes = 0; failed; successes++) {
        nt_metadata *again = NULL;

        test_fail_allocation_after(successes);

        int r = heard_parse(&parsed, nt_buf_span(&out.bytes), NULL);
        if (r == 0)
            r = rewrite(heard_find(&parsed, "P", 0, 0)->metadata, 9, &again);
        failed = test_allocation_failed();
        CHECK_INT(r, failed ? -ENOMEM : 0);
        nt_metadata_unref(again);
    }
}

static int describe(void *context, const nt_value *value) {
    static const char *const brackets[] = {"{", "}", "[", "]"};

    if (value->kind >= NT_VALUE_BEGIN_OBJECT)
        nt_buf_put_text(context, brackets[value->kind - NT_VALUE_BEGIN_OBJECT]);
    else if (value->kind == NT_VALUE_REAL)
        nt_buf_printf(context, "%g", value->real);
    else if (value->kind <= NT_VALUE_FILETIME)
        nt_buf_printf(context, "%lld", (long long)value->integer);
    else
        nt_buf_printf(context, "<%zu>", value->bytes.size);
    return 0;
}

TEST(payload, decodes_every_type_and_refuses_any_shorter_payload) {
    static const nt_field bytes = {.name = "", .type = NT_TYPE_I8};
    static const nt_field letters = {.name = "", .type = NT_TYPE_CHAR8};
    const struct {
        nt_field field;
        nt_span payload;
        const char *values;
    } cases[] = {
        {{.type = NT_TYPE_OBJECT, .children = {&bytes, 1}}, BYTES("\7"), "{7}"},
        {{.type = NT_TYPE_BOOL32}, BYTES("\1\0\0\0"), "1"},
        {{.type = NT_TYPE_BOOL8}, BYTES("\1"), "1"},
        {{.type = NT_TYPE_CHAR16}, BYTES("a\0"), "<2>"},
        {{.type = NT_TYPE_CHAR8}, BYTES("a"), "<1>"},
        {{.type = NT_TYPE_I8}, BYTES("\xfe"), "-2"},
        {{.type = NT_TYPE_U8}, BYTES("\xfe"), "254"},
        {{.type = NT_TYPE_I16}, BYTES("\0\x80"), "-32768"},
        {{.type = NT_TYPE_U16}, BYTES("\0\x80"), "32768"},
        {{.type = NT_TYPE_I32}, BYTES("\0\0\0\x80"), "-2147483648"},
        {{.type = NT_TYPE_U32}, BYTES("\0\0\0\x80"), "2147483648"},
        {{.type = NT_TYPE_I64}, BYTES("\0\0\0\0\xff\xff\xff\xff"), "-4294967296"},
        {{.type = NT_TYPE_U64}, BYTES("\0\0\0\0\1\0\0\0"), "4294967296"},
        {{.type = NT_TYPE_F32}, BYTES("\0\0\xc0\x3f"), "1.5"},
        {{.type = NT_TYPE_F64}, BYTES("\0\0\0\0\0\0\4\xc0"), "-2.5"},
        {{.type = NT_TYPE_DECIMAL}, BYTES("a sixteen-byter."), "<16>"},
        {{.type = NT_TYPE_DATETIME}, BYTES("\5\0\0\0\0\0\0\0"), "5"},
        {{.type = NT_TYPE_GUID}, BYTES("a sixteen-byter."), "<16>"},
        {{.type = NT_TYPE_STRING16}, BYTES("a\0\0b\0\0"), "<4>"},
        {{.type = NT_TYPE_ARRAY, .children = {&bytes, 1}}, BYTES("\2\0\1\xff"), "[1-1]"},
        {{.type = NT_TYPE_ARRAY, .children = {&letters, 1}}, BYTES("\3\0abc"), "<3>"},
        {{.type = NT_TYPE_VARINT}, BYTES("\x81\1"), "-65"},
        {{.type = NT_TYPE_VARUINT}, BYTES("\x81\1"), "129"},
        {{.type = NT_TYPE_FIXED_ARRAY, .length = 2, .children = {&bytes, 1}},
         BYTES("\1\2"),
         "[12]"},
        {{.type = NT_TYPE_REL_LOC, .children = {&bytes, 1}}, BYTES("\1\0\2\0\7\3\4"), "[34]"},
        {{.type = NT_TYPE_DATA_LOC, .children = {&bytes, 1}}, BYTES("\5\0\2\0\7\3\4"), "[34]"},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
        nt_fields fields = {&cases[i].field, 1};
        nt_span payload = cases[i].payload;

        CHECK_INT(nt_payload_walk(fields, payload, 8, describe, &text), payload.size);
        CHECK_TEXT(nt_buf_text(&text), cases[i].values);
        while (payload.size--)
            CHECK_INT(nt_payload_walk(fields, payload, 8, NULL, NULL), -EBADMSG);
    }
}

TEST(payload, arrays_of_nothing_do_not_take_forever) {
    static const nt_field nested[] = {
        {"", NT_TYPE_FIXED_ARRAY, 60000, {&nested[1], 1}},
        {"", NT_TYPE_FIXED_ARRAY, 60000, {&nested[2], 1}},
        {"", NT_TYPE_FIXED_ARRAY, 60000, {&nested[3], 1}},
        {.name = "", .type = NT_TYPE_OBJECT},
    };

    CHECK_INT(nt_payload_walk((nt_fields){nested, 1}, BYTES(""), 8, NULL, NULL), -EBADMSG);
}
