#include "lib/image/version.h"

#include "lib/base/text.h"

/* The positions of the columns that are read. */
enum {
    ASSEMBLY_MAJOR = 1,
    ATTRIBUTE_PARENT = 0,
    ATTRIBUTE_CONSTRUCTOR = 1,
    ATTRIBUTE_VALUE = 2,
    MEMBER_REF_PARENT = 0,
};

/* These are coded indexes: a row, and below it the tag of its table. */
#define PARENT_IS_ASSEMBLY (1 << 5 | 14)
#define TAG_BITS 3
#define TAG_MASK 7
#define CONSTRUCTOR_IS_MEMBER_REF 3
#define MEMBER_IS_OF_TYPE_REF 1

#define ATTRIBUTE_PROLOG 1

/* The table is sorted by the parent's row, so the assembly's attributes are among the first. */
#define ATTRIBUTES_SEARCHED 65536

static bool is_informational_version(const nt_ecma *ecma, uint32_t constructor) {
    uint32_t parent =
        nt_ecma_cell(ecma, NT_ECMA_MEMBER_REF, constructor >> TAG_BITS, MEMBER_REF_PARENT);
    uint32_t token = NT_TOKEN(NT_ECMA_TYPE_REF, NT_TOKEN_ROW(parent >> TAG_BITS));
    nt_ecma_type type;

    return (constructor & TAG_MASK) == CONSTRUCTOR_IS_MEMBER_REF &&
           (parent & TAG_MASK) == MEMBER_IS_OF_TYPE_REF &&
           nt_ecma_get_type(ecma, token, &type) == 0 &&
           nt_span_is(type.space, "System.Reflection") &&
           nt_span_is(type.name, "AssemblyInformationalVersionAttribute");
}

static nt_span informational_version(const nt_ecma *ecma) {
    const unsigned table = NT_ECMA_CUSTOM_ATTRIBUTE;

    for (uint32_t row = 1; row <= NT_MIN(nt_ecma_rows(ecma, table), ATTRIBUTES_SEARCHED); row++) {
        uint32_t parent = nt_ecma_cell(ecma, table, row, ATTRIBUTE_PARENT);

        if (parent > PARENT_IS_ASSEMBLY)
            break;
        if (parent != PARENT_IS_ASSEMBLY ||
            !is_informational_version(ecma, nt_ecma_cell(ecma, table, row, ATTRIBUTE_CONSTRUCTOR)))
            continue;

        nt_span value = nt_ecma_blob(ecma, nt_ecma_cell(ecma, table, row, ATTRIBUTE_VALUE));
        nt_cursor cursor = nt_cursor_over(value.data, value.size);
        if (nt_cursor_u16(&cursor) == ATTRIBUTE_PROLOG)
            return nt_cursor_take(&cursor, nt_ecma_read_number(&cursor));
    }
    return (nt_span){0};
}

bool nt_version_put(nt_buf *out, const nt_ecma *ecma) {
    nt_span mvid = nt_ecma_mvid(ecma);
    nt_cursor cursor = nt_cursor_over(mvid.data, mvid.size);

    if (!mvid.size || !nt_ecma_rows(ecma, NT_ECMA_ASSEMBLY))
        return false;

    nt_span text = informational_version(ecma);
    nt_buf_put_span(out, nt_text_prefix(text, NT_VERSION_TEXT_MAX));
    for (unsigned part = 0; !text.size && part < 4; part++)
        nt_buf_printf(out, "%s%u", part ? "." : "",
                      nt_ecma_cell(ecma, NT_ECMA_ASSEMBLY, 1, ASSEMBLY_MAJOR + part));
    nt_buf_printf(out, "@%08x", nt_cursor_u32(&cursor));
    return true;
}
