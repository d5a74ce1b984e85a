#include "lib/image/pdb.h"
#include "tests/unit/lib/image/assembly.h"
#include "tests/unit/test.h"

#define PDB NT_CLEANUP(assembly_deinit) assembly made = {0}

/* As "PATH:LINE", or empty. */
static const char *locate(assembly *made, uint32_t row) {
    static char text[2 * NT_PDB_MAX_PATH];
    NT_CLEANUP(nt_buf_deinit) nt_buf path = {0};
    uint32_t line = nt_pdb_locate(assembly_finish(made), NT_TOKEN(NT_ECMA_METHOD_DEF, row), &path);

    nt_buf_printf(&path, ":%u", line);
    strncpy(text, line ? nt_buf_text(&path) : "", sizeof(text) - 1);
    return text;
}

static void begin(assembly *made) {
    assembly_init(made, "");
    assembly_add_document(made, '/', (const char *[]){"", "src", "Orders.cs", NULL});
    assembly_add_document(made, 0, (const char *[]){"Other", ".cs", NULL});
}

/*
 * After a header, a point is the step in the code, the lines and columns that it spans, and then
 * its line and column. Those are steps after the first visible point, with the sign as the low bit.
 */
TEST(pdb, a_method_begins_at_its_lowest_visible_line) {
    PDB;

    begin(&made);
    /* A hidden point, then the lines 300, 301, 200 and 199. */
    assembly_add_points(&made, 1,
                        BYTES("\0"
                              "\0\0\0"
                              "\1\0\5\x81\x2c\1"
                              "\1\0\5\2\0"
                              "\1\0\5\xbf\x37\0"
                              "\1\1\0\x7f\0"));
    /* It starts in the second document at line 9, and has line 8 in the first. */
    assembly_add_points(&made, 0,
                        BYTES("\0\2"
                              "\0\0\5\x09\1"
                              "\0\1"
                              "\1\0\5\x7f\0"));
    CHECK_TEXT(locate(&made, 1), "/src/Orders.cs:199");
    CHECK_TEXT(locate(&made, 2), "Other.cs:9");
    CHECK_TEXT(locate(&made, 0), "");
    CHECK_TEXT(locate(&made, 3), "");
}

TEST(pdb, a_stub_has_the_line_of_its_state_machine) {
    PDB;

    begin(&made);
    assembly_add_points(&made, 0, BYTES(""));
    assembly_add_points(&made, 0, BYTES(""));
    assembly_add_points(&made, 1, BYTES("\0\0\0\5\7\1"));
    assembly_add_state_machine(&made, 3, 2);
    CHECK_TEXT(locate(&made, 1), "");
    CHECK_TEXT(locate(&made, 2), "/src/Orders.cs:7");
}

TEST(pdb, damage_gives_no_line) {
    char part[NT_PDB_MAX_PATH] = {0};
    PDB;

    begin(&made);
    memset(part, 'x', sizeof(part) - 1);
    assembly_add_document(&made, '/', (const char *[]){part, "a", NULL});
    assembly_add_points(&made, 3, BYTES("\0\0\0\5\7\1"));             /* a path that is too long */
    assembly_add_points(&made, 4, BYTES("\0\0\0\5\7\1"));             /* no such document */
    assembly_add_points(&made, 1, BYTES("\0\0\0\5\7"));               /* cut short */
    assembly_add_points(&made, 1, BYTES("\0\0\0\5\1\1\1\0\5\x7f\0")); /* a step to line 0 */
    for (uint32_t row = 1; row <= 4; row++)
        CHECK_TEXT(locate(&made, row), "");
}

TEST(pdb, matches_only_by_its_whole_id) {
    nt_ecma pdb = {.pdb_id = BYTES("0123456789abcdef\7\0\0\0")};
    nt_pe_pdb entry = {.stamp = 7};

    CHECK(!nt_pdb_matches(&pdb, &entry));
    memcpy(entry.guid, pdb.pdb_id.data, sizeof(entry.guid));
    CHECK(nt_pdb_matches(&pdb, &entry));
    entry.stamp++;
    CHECK(!nt_pdb_matches(&pdb, &entry));
    CHECK(!nt_pdb_matches(&(nt_ecma){0}, &(nt_pe_pdb){0}));
}
