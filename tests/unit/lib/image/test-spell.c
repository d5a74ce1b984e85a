#include <inttypes.h>

#include "tests/unit/lib/image/assembly.h"
#include "tests/unit/test.h"

static int spell_handle(NT_UNUSED void *context, nt_buf *out, uint64_t handle) {
    nt_buf_printf(out, "pMT: %#" PRIx64, handle);
    return 0;
}

TEST(spell, signatures_read_as_in_method_events) {
    NT_CLEANUP(assembly_deinit) assembly made = {0};
    const struct {
        nt_span blob;
        const char *text;
    } cases[] = {
        {BYTES("\0\0\1"), "void  ()"},
        {BYTES("\x20\3\2\x0e\x10\x05\x1d\x18"),
         "instance bool  (class System.String,unsigned int8&,int[])"},
        {BYTES("\x30\1\1\x1e\0\x15\x12\x04\2\x13\1\x1c"),
         "instance generic !!0  (class Space.Outer<!1,class System.Object>)"},
        {BYTES("\0\1\x11\x08\x1f\x05\x10\x03"),
         "value class Inner  (required_modifier Other.In wchar&)"},
        {BYTES("\0\1\1\x20\x06\x08"), "void  (optional_modifier int64* int32)"},
        {BYTES("\0\1\1\x14\x0d\3\0\0"), "void  (float64[,,])"},
        {BYTES("\0\2\1\x1b\1\1\x08\x0f\1\2"), "void  (fnptr unmanaged cdecl int32(void*),bool)"},
        {BYTES("\5\2\1\x08\x41\x16"), "vararg void  (int32,...,refany)"},
        {BYTES("\0\1\1\x21\x34\x12\0\0\0\0\0\0"), "void  (pMT: 0x1234)"},
    };
    const nt_ecma *ecma;

    assembly_init(&made, "Shop");
    assembly_add_type(&made, "", "Inner", assembly_add_type(&made, "Space", "Outer", 0));
    assembly_add_type_ref(&made, "Other", "In", assembly_add_assembly_ref(&made, "Library"));
    assembly_add_type_spec(&made, BYTES("\x0f\x0a"));
    ecma = assembly_finish(&made);
    for (size_t i = 0; i < NT_COUNT(cases); i++) {
        NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};
        nt_spell_handles handles = {spell_handle, NULL};
        nt_span cut = cases[i].blob;

        CHECK_INT(nt_spell_signature(&out, cases[i].blob, ecma, &handles), 0);
        CHECK_TEXT(nt_buf_text(&out), cases[i].text);
        while (cut.size-- > 0)
            CHECK_INT(nt_spell_signature(&out, cut, ecma, &handles), -EBADMSG);
    }
}

TEST(spell, a_signature_fails_without_what_it_refers_to) {
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};

    CHECK_INT(nt_spell_signature(&out, BYTES("\0\0\x12\x04"), NULL, NULL), -EBADMSG);
    CHECK_INT(nt_spell_signature(&out, BYTES("\0\0\x21\1\0\0\0\0\0\0\0"), NULL, NULL), -EBADMSG);
}

TEST(spell, a_full_name_is_nested_escaped_and_valid) {
    NT_CLEANUP(assembly_deinit) assembly made = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};
    uint32_t type;

    assembly_init(&made, "Shop");
    type = assembly_add_type(&made, "A+B", "List`1", 0);
    type = assembly_add_type(&made, "", "<I<K,V[]>.Get>d__1\xff", type);
    CHECK_INT(nt_spell_type(&out, assembly_finish(&made), type), 0);
    CHECK_TEXT(nt_buf_text(&out), "A\\+B.List`1+<I<K\\,V\\[\\]>.Get>d__1\xef\xbf\xbd");
}

TEST(spell, arrays_show_their_rank) {
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};

    CHECK_INT(nt_spell_suffix(&out, NT_ELEMENT_VECTOR, 0), 0);
    CHECK_INT(nt_spell_suffix(&out, NT_ELEMENT_ARRAY, 1), 0);
    CHECK_INT(nt_spell_suffix(&out, NT_ELEMENT_ARRAY, 3), 0);
    CHECK_TEXT(nt_buf_text(&out), "[][*][,,]");
    CHECK_INT(nt_spell_suffix(&out, NT_ELEMENT_ARRAY, UINT32_MAX), -EBADMSG);
}

TEST(spell, circles_and_explosions_end_at_the_limits) {
    NT_CLEANUP(assembly_deinit) assembly made = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};
    uint32_t type = NT_TOKEN(NT_ECMA_TYPE_DEF, 1);
    const nt_ecma *ecma;

    assembly_init(&made, "Shop");
    assembly_add_type(&made, "", "InItself", type);
    assembly_add_type_spec(&made, BYTES("\x12\x06"));
    /* Each of these is a pair of the next, which makes 65,536 of the last. */
    for (uint8_t row = 2; row < 18; row++) {
        uint8_t next = (uint8_t)((row + 1) << 2 | 2);

        assembly_add_type_spec(&made,
                               (nt_span){(uint8_t[]){0x15, 8, 2, 0x12, next, 0x12, next}, 7});
    }
    assembly_add_type_spec(&made, BYTES("\x08"));
    ecma = assembly_finish(&made);
    CHECK_INT(nt_spell_type(&out, ecma, type), -E2BIG);
    CHECK_INT(nt_spell_signature(&out, BYTES("\0\0\x12\x06"), ecma, NULL), -E2BIG);
    CHECK(out.size < NT_SPELL_MAX_SIZE);
    CHECK_INT(nt_spell_signature(&out, BYTES("\0\0\x12\x0a"), ecma, NULL), -E2BIG);
    CHECK(out.size > NT_SPELL_MAX_SIZE && out.size < 2 * NT_SPELL_MAX_SIZE);
}
