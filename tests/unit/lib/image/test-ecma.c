#include "tests/unit/lib/image/assembly.h"
#include "tests/unit/test.h"

#define NO_PARAMETERS BYTES("\0\0\1")

TEST(ecma, names_the_assembly_and_its_references) {
    NT_CLEANUP(assembly_deinit) assembly made = {0};
    const nt_ecma *ecma;

    assembly_init(&made, "Shop");
    assembly_add_assembly_ref(&made, "Library");
    ecma = assembly_finish(&made);
    CHECK_BYTES(nt_ecma_assembly_name(ecma), BYTES("Shop"));
    CHECK_BYTES(nt_ecma_module_name(ecma), BYTES("module.dll"));
    CHECK_BYTES(nt_ecma_mvid(ecma), ((nt_span){made.mvid, NT_GUID_SIZE}));
    CHECK_BYTES(nt_ecma_assembly_ref_name(ecma, 1), BYTES("Library"));
    CHECK_INT(nt_ecma_assembly_ref_name(ecma, 0).size, 0);
    CHECK_INT(nt_ecma_assembly_ref_name(ecma, 2).size, 0);
}

TEST(ecma, refuses_metadata_that_is_cut_anywhere) {
    NT_CLEANUP(assembly_deinit) assembly made = {0};
    nt_ecma ecma;

    assembly_init(&made, "Shop");
    assembly_finish(&made);
    for (size_t size = 0; size < made.bytes.size; size++)
        CHECK_INT(nt_ecma_init(&ecma, (nt_span){made.bytes.data, size}), -EBADMSG);
}

TEST(ecma, a_type_without_methods_owns_none) {
    NT_CLEANUP(assembly_deinit) assembly made = {0};
    uint32_t first, empty, last, one, two;
    const nt_ecma *ecma;

    assembly_init(&made, "Shop");
    first = assembly_add_type(&made, "", "First", 0);
    one = assembly_add_method(&made, "One", NO_PARAMETERS);
    empty = assembly_add_type(&made, "", "Empty", 0);
    last = assembly_add_type(&made, "", "Last", 0);
    two = assembly_add_method(&made, "Two", NO_PARAMETERS);
    ecma = assembly_finish(&made);
    CHECK_INT(nt_ecma_method_owner(ecma, one), first);
    CHECK_INT(nt_ecma_method_owner(ecma, two), last);
    CHECK_INT(nt_ecma_method_owner(ecma, two + 1), 0);
    CHECK_INT(nt_ecma_type_method(ecma, empty, 0), 0);
    CHECK_INT(nt_ecma_type_method(ecma, last, 0), two);
    CHECK_INT(nt_ecma_type_method(ecma, last, 1), 0);
}

TEST(ecma, reads_an_emitted_module_whose_rows_are_out_of_order) {
    NT_CLEANUP(assembly_deinit) assembly made = {.unsorted = true};
    NT_CLEANUP(nt_buf_deinit) nt_buf name = {0};
    uint32_t outer, inner, innermost, early, late;
    const nt_ecma *ecma;

    assembly_init(&made, "Emitted");
    outer = assembly_add_type(&made, "Space", "Outer", 0);
    early = assembly_add_method(&made, "Early", NO_PARAMETERS);
    inner = assembly_add_type(&made, "", "Inner", outer);
    late = assembly_add_method(&made, "Late", NO_PARAMETERS);
    innermost = assembly_add_type(&made, "", "Innermost", inner);
    assembly_add_method_ptr(&made, late);
    assembly_add_method_ptr(&made, early);
    nt_buf_patch(&made.tables[NT_ECMA_NESTED_CLASS], 0, (uint16_t[]){3, 2, 2, 1}, 8);
    ecma = assembly_finish(&made);
    CHECK_INT(nt_ecma_method_owner(ecma, late), outer);
    CHECK_INT(nt_ecma_method_owner(ecma, early), inner);
    CHECK_INT(nt_ecma_type_method(ecma, inner, 0), early);
    CHECK_INT(nt_spell_type(&name, ecma, innermost), 0);
    CHECK_TEXT(nt_buf_text(&name), "Space.Outer+Inner+Innermost");
}

TEST(ecma, a_name_must_end_within_its_heap) {
    NT_CLEANUP(assembly_deinit) assembly made = {0};

    assembly_init(&made, "Shop");
    made.strings.size--;
    CHECK_INT(nt_ecma_assembly_name(assembly_finish(&made)).size, 0);
}

TEST(ecma, reads_compressed_numbers) {
    nt_span bytes = BYTES("\x7f\x80\x80\xbf\xff\xc0\x00\x40\x00\xdf\xff\xff\xff\xe0\0\0\0");
    nt_cursor cursor = nt_cursor_over(bytes.data, bytes.size);
    static const uint32_t expected[] = {0x7f, 0x80, 0x3fff, 0x4000, 0x1fffffff};

    for (size_t i = 0; i < NT_COUNT(expected); i++)
        CHECK_INT(nt_ecma_read_number(&cursor), expected[i]);
    CHECK(!cursor.failed);
    nt_ecma_read_number(&cursor);
    CHECK(cursor.failed);
}
