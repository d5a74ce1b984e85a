#include "lib/image/ecma.h"

#include <errno.h>

#define MAX_STREAMS 16
#define MAX_STREAM_NAME 32
#define MAX_COLUMNS 9
#define PDB_ID_SIZE (NT_GUID_SIZE + sizeof(uint32_t))

#define HEAP_WIDE_STRINGS 0x01
#define HEAP_WIDE_GUIDS 0x02
#define HEAP_WIDE_BLOBS 0x04
#define HEAP_EXTRA_DATA 0x40

#define TYPE_VISIBILITY_MASK 0x7
#define TYPE_FIRST_NESTED_VISIBILITY 2
#define METHOD_NO_OPTIMIZATION 0x40

/* These bound the searches that must look at every row. */
#define MAX_UNSORTED_NESTED_ROWS (UINT32_C(1) << 15)
#define MAX_METHOD_PTR_ROWS (UINT32_C(1) << 20)
#define MAX_SEARCHED_TYPES (UINT32_C(1) << 17)

/* The tables that are only skipped, or that decide the width of an index. */
enum {
    FIELD_PTR = 0x03,
    FIELD = 0x04,
    PARAM_PTR = 0x07,
    PARAM = 0x08,
    INTERFACE_IMPL = 0x09,
    CONSTANT = 0x0b,
    FIELD_MARSHAL = 0x0d,
    DECL_SECURITY = 0x0e,
    CLASS_LAYOUT = 0x0f,
    FIELD_LAYOUT = 0x10,
    STAND_ALONE_SIG = 0x11,
    EVENT_MAP = 0x12,
    EVENT_PTR = 0x13,
    EVENT = 0x14,
    PROPERTY_MAP = 0x15,
    PROPERTY_PTR = 0x16,
    PROPERTY = 0x17,
    METHOD_SEMANTICS = 0x18,
    METHOD_IMPL = 0x19,
    IMPL_MAP = 0x1c,
    FIELD_RVA = 0x1d,
    ENC_LOG = 0x1e,
    ENC_MAP = 0x1f,
    ASSEMBLY_PROCESSOR = 0x21,
    ASSEMBLY_OS = 0x22,
    ASSEMBLY_REF_PROCESSOR = 0x24,
    ASSEMBLY_REF_OS = 0x25,
    FILE_TABLE = 0x26,
    MANIFEST_RESOURCE = 0x28,
    GENERIC_PARAM = 0x2a,
    METHOD_SPEC = 0x2b,
    GENERIC_PARAM_CONSTRAINT = 0x2c,
    LOCAL_SCOPE = 0x32,
    LOCAL_VARIABLE = 0x33,
    LOCAL_CONSTANT = 0x34,
    IMPORT_SCOPE = 0x35,
};

/* The kinds of column. A coded index is a row, shifted left to make room for its table's tag. */
enum {
    END,
    U16,
    U32,
    STRING,
    GUID,
    BLOB,
    TYPE_DEF_OR_REF,
    HAS_CONSTANT,
    HAS_ATTRIBUTE,
    HAS_MARSHAL,
    HAS_SECURITY,
    MEMBER_PARENT,
    HAS_SEMANTICS,
    METHOD_DEF_OR_REF,
    FORWARDED,
    IMPLEMENTATION,
    ATTRIBUTE_TYPE,
    SCOPE,
    FIRST_ROW_KIND,
    KINDS = FIRST_ROW_KIND + NT_ECMA_TABLES,
};

#define ROW(table) (FIRST_ROW_KIND + (table))
#define BIT(table) (UINT64_C(1) << (table))

#define TAG_BITS 2 /* Of the three coded indexes that are decoded here. */
#define TAG_MASK 3
#define SCOPE_MODULE_REF 1
#define SCOPE_ASSEMBLY_REF 2
#define SCOPE_TYPE_REF 3
#define IMPLEMENTATION_ASSEMBLY_REF 1
#define IMPLEMENTATION_EXPORTED_TYPE 2

static const struct {
    unsigned tag_bits;
    uint64_t tables;
} coded_indexes[FIRST_ROW_KIND] = {
    [TYPE_DEF_OR_REF] = {2, BIT(NT_ECMA_TYPE_DEF) | BIT(NT_ECMA_TYPE_REF) | BIT(NT_ECMA_TYPE_SPEC)},
    [HAS_CONSTANT] = {2, BIT(FIELD) | BIT(PARAM) | BIT(PROPERTY)},
    [HAS_ATTRIBUTE] = {5, BIT(NT_ECMA_METHOD_DEF) | BIT(FIELD) | BIT(NT_ECMA_TYPE_REF) |
                              BIT(NT_ECMA_TYPE_DEF) | BIT(PARAM) | BIT(INTERFACE_IMPL) |
                              BIT(NT_ECMA_MEMBER_REF) | BIT(NT_ECMA_MODULE) | BIT(DECL_SECURITY) |
                              BIT(PROPERTY) | BIT(EVENT) | BIT(STAND_ALONE_SIG) |
                              BIT(NT_ECMA_MODULE_REF) | BIT(NT_ECMA_TYPE_SPEC) |
                              BIT(NT_ECMA_ASSEMBLY) | BIT(NT_ECMA_ASSEMBLY_REF) | BIT(FILE_TABLE) |
                              BIT(NT_ECMA_EXPORTED_TYPE) | BIT(MANIFEST_RESOURCE) |
                              BIT(GENERIC_PARAM) | BIT(GENERIC_PARAM_CONSTRAINT) |
                              BIT(METHOD_SPEC)},
    [HAS_MARSHAL] = {1, BIT(FIELD) | BIT(PARAM)},
    [HAS_SECURITY] = {2, BIT(NT_ECMA_TYPE_DEF) | BIT(NT_ECMA_METHOD_DEF) | BIT(NT_ECMA_ASSEMBLY)},
    [MEMBER_PARENT] = {3, BIT(NT_ECMA_TYPE_DEF) | BIT(NT_ECMA_TYPE_REF) | BIT(NT_ECMA_MODULE_REF) |
                              BIT(NT_ECMA_METHOD_DEF) | BIT(NT_ECMA_TYPE_SPEC)},
    [HAS_SEMANTICS] = {1, BIT(EVENT) | BIT(PROPERTY)},
    [METHOD_DEF_OR_REF] = {1, BIT(NT_ECMA_METHOD_DEF) | BIT(NT_ECMA_MEMBER_REF)},
    [FORWARDED] = {1, BIT(FIELD) | BIT(NT_ECMA_METHOD_DEF)},
    [IMPLEMENTATION] = {2,
                        BIT(FILE_TABLE) | BIT(NT_ECMA_ASSEMBLY_REF) | BIT(NT_ECMA_EXPORTED_TYPE)},
    [ATTRIBUTE_TYPE] = {3, BIT(NT_ECMA_METHOD_DEF) | BIT(NT_ECMA_MEMBER_REF)},
    [SCOPE] = {2, BIT(NT_ECMA_MODULE) | BIT(NT_ECMA_MODULE_REF) | BIT(NT_ECMA_ASSEMBLY_REF) |
                      BIT(NT_ECMA_TYPE_REF)},
};

/*
 * Tables lie end to end, so finding one takes the row size of all before it. A PDB has none of an
 * assembly's tables, so the last of those can be left out.
 */
static const uint8_t schema[NT_ECMA_STATE_MACHINE + 1][MAX_COLUMNS] = {
    [NT_ECMA_MODULE] = {U16, STRING, GUID, GUID, GUID},
    [NT_ECMA_TYPE_REF] = {SCOPE, STRING, STRING},
    [NT_ECMA_TYPE_DEF] = {U32, STRING, STRING, TYPE_DEF_OR_REF, ROW(FIELD),
                          ROW(NT_ECMA_METHOD_DEF)},
    [FIELD_PTR] = {ROW(FIELD)},
    [FIELD] = {U16, STRING, BLOB},
    [NT_ECMA_METHOD_PTR] = {ROW(NT_ECMA_METHOD_DEF)},
    [NT_ECMA_METHOD_DEF] = {U32, U16, U16, STRING, BLOB, ROW(PARAM)},
    [PARAM_PTR] = {ROW(PARAM)},
    [PARAM] = {U16, U16, STRING},
    [INTERFACE_IMPL] = {ROW(NT_ECMA_TYPE_DEF), TYPE_DEF_OR_REF},
    [NT_ECMA_MEMBER_REF] = {MEMBER_PARENT, STRING, BLOB},
    [CONSTANT] = {U16, HAS_CONSTANT, BLOB},
    [NT_ECMA_CUSTOM_ATTRIBUTE] = {HAS_ATTRIBUTE, ATTRIBUTE_TYPE, BLOB},
    [FIELD_MARSHAL] = {HAS_MARSHAL, BLOB},
    [DECL_SECURITY] = {U16, HAS_SECURITY, BLOB},
    [CLASS_LAYOUT] = {U16, U32, ROW(NT_ECMA_TYPE_DEF)},
    [FIELD_LAYOUT] = {U32, ROW(FIELD)},
    [STAND_ALONE_SIG] = {BLOB},
    [EVENT_MAP] = {ROW(NT_ECMA_TYPE_DEF), ROW(EVENT)},
    [EVENT_PTR] = {ROW(EVENT)},
    [EVENT] = {U16, STRING, TYPE_DEF_OR_REF},
    [PROPERTY_MAP] = {ROW(NT_ECMA_TYPE_DEF), ROW(PROPERTY)},
    [PROPERTY_PTR] = {ROW(PROPERTY)},
    [PROPERTY] = {U16, STRING, BLOB},
    [METHOD_SEMANTICS] = {U16, ROW(NT_ECMA_METHOD_DEF), HAS_SEMANTICS},
    [METHOD_IMPL] = {ROW(NT_ECMA_TYPE_DEF), METHOD_DEF_OR_REF, METHOD_DEF_OR_REF},
    [NT_ECMA_MODULE_REF] = {STRING},
    [NT_ECMA_TYPE_SPEC] = {BLOB},
    [IMPL_MAP] = {U16, FORWARDED, STRING, ROW(NT_ECMA_MODULE_REF)},
    [FIELD_RVA] = {U32, ROW(FIELD)},
    [ENC_LOG] = {U32, U32},
    [ENC_MAP] = {U32},
    [NT_ECMA_ASSEMBLY] = {U32, U16, U16, U16, U16, U32, BLOB, STRING, STRING},
    [ASSEMBLY_PROCESSOR] = {U32},
    [ASSEMBLY_OS] = {U32, U32, U32},
    [NT_ECMA_ASSEMBLY_REF] = {U16, U16, U16, U16, U32, BLOB, STRING, STRING, BLOB},
    [ASSEMBLY_REF_PROCESSOR] = {U32, ROW(NT_ECMA_ASSEMBLY_REF)},
    [ASSEMBLY_REF_OS] = {U32, U32, U32, ROW(NT_ECMA_ASSEMBLY_REF)},
    [FILE_TABLE] = {U32, STRING, BLOB},
    [NT_ECMA_EXPORTED_TYPE] = {U32, U32, STRING, STRING, IMPLEMENTATION},
    [MANIFEST_RESOURCE] = {U32, U32, STRING, IMPLEMENTATION},
    [NT_ECMA_NESTED_CLASS] = {ROW(NT_ECMA_TYPE_DEF), ROW(NT_ECMA_TYPE_DEF)},
    [NT_ECMA_DOCUMENT] = {BLOB, GUID, BLOB, GUID},
    [NT_ECMA_METHOD_DEBUG] = {ROW(NT_ECMA_DOCUMENT), BLOB},
    [LOCAL_SCOPE] = {ROW(NT_ECMA_METHOD_DEF), ROW(IMPORT_SCOPE), ROW(LOCAL_VARIABLE),
                     ROW(LOCAL_CONSTANT), U32, U32},
    [LOCAL_VARIABLE] = {U16, U16, STRING},
    [LOCAL_CONSTANT] = {STRING, BLOB},
    [IMPORT_SCOPE] = {ROW(IMPORT_SCOPE), BLOB},
    [NT_ECMA_STATE_MACHINE] = {ROW(NT_ECMA_METHOD_DEF), ROW(NT_ECMA_METHOD_DEF)},
};

/* The positions in `schema` of the columns that are read. A namespace follows its type's name. */
enum {
    MODULE_NAME = 1,
    MODULE_MVID = 2,
    TYPE_REF_SCOPE = 0,
    TYPE_REF_NAME = 1,
    TYPE_DEF_FLAGS = 0,
    TYPE_DEF_NAME = 1,
    TYPE_DEF_METHODS = 5,
    METHOD_PTR_METHOD = 0,
    METHOD_DEF_OPTIONS = 1,
    METHOD_DEF_NAME = 3,
    METHOD_DEF_SIGNATURE = 4,
    MEMBER_REF_NAME = 1,
    MEMBER_REF_SIGNATURE = 2,
    MODULE_REF_NAME = 0,
    TYPE_SPEC_SIGNATURE = 0,
    ASSEMBLY_NAME = 7,
    ASSEMBLY_REF_NAME = 6,
    EXPORTED_TYPE_NAME = 2,
    EXPORTED_TYPE_IMPLEMENTATION = 4,
    NESTED_CLASS_NESTED = 0,
    NESTED_CLASS_ENCLOSING = 1,
};

typedef struct stream {
    nt_span name;
    uint32_t offset;
    uint32_t size;
} stream;

/* Returns the number of streams, or 0 if the root is damaged. */
static size_t read_root(nt_span bytes, stream streams[MAX_STREAMS]) {
    nt_cursor cursor = nt_cursor_over(bytes.data, bytes.size);
    size_t count;

    if (!nt_span_is(nt_cursor_take(&cursor, strlen(NT_ECMA_MAGIC)), NT_ECMA_MAGIC))
        return 0;
    nt_cursor_u64(&cursor);                          /* The format's version. */
    nt_cursor_take(&cursor, nt_cursor_u32(&cursor)); /* The runtime's version. */
    nt_cursor_u16(&cursor);                          /* Flags. */
    count = nt_cursor_u16(&cursor);
    if (count > MAX_STREAMS)
        return 0;
    for (size_t i = 0; i < count; i++) {
        nt_cursor name;

        streams[i].offset = nt_cursor_u32(&cursor);
        streams[i].size = nt_cursor_u32(&cursor);
        name = nt_cursor_over(cursor.at, NT_MIN(nt_cursor_left(&cursor), MAX_STREAM_NAME));
        streams[i].name = nt_cursor_until(&name, '\0');
        nt_cursor_take(&cursor, (streams[i].name.size / sizeof(uint32_t) + 1) * sizeof(uint32_t));
    }
    return cursor.failed ? 0 : count;
}

static void lay_out(nt_ecma_table *table, const uint8_t *columns, const bool wide[KINDS]) {
    for (unsigned i = 0; i < MAX_COLUMNS && columns[i] != END; i++) {
        bool four = columns[i] == U32 || (columns[i] != U16 && wide[columns[i]]);

        table->wide |= (uint16_t)(four << i);
        table->row_size += (uint8_t)(sizeof(uint16_t) << four);
    }
}

/* A PDB refers to rows of its assembly, so its stream `pdb` says how many those are. */
static int read_tables(nt_ecma *ecma, nt_span bytes, nt_span pdb) {
    nt_cursor cursor = nt_cursor_over(bytes.data, bytes.size);
    nt_cursor assembly = nt_cursor_over(pdb.data, pdb.size);
    bool wide[KINDS] = {0};
    uint64_t present, in_assembly;
    uint8_t heaps;

    ecma->pdb_id = nt_cursor_take(&assembly, PDB_ID_SIZE);
    nt_cursor_u32(&assembly); /* The entry point. */
    in_assembly = nt_cursor_u64(&assembly);

    nt_cursor_take(&cursor, sizeof(uint32_t) + sizeof(uint16_t)); /* Reserved, and a version. */
    heaps = nt_cursor_u8(&cursor);
    nt_cursor_u8(&cursor);
    present = nt_cursor_u64(&cursor);
    ecma->nesting_sorted = nt_cursor_u64(&cursor) & BIT(NT_ECMA_NESTED_CLASS);
    if (present >> NT_ECMA_TABLES)
        return -EBADMSG;

    wide[STRING] = heaps & HEAP_WIDE_STRINGS;
    wide[GUID] = heaps & HEAP_WIDE_GUIDS;
    wide[BLOB] = heaps & HEAP_WIDE_BLOBS;
    for (unsigned table = 0; table < NT_ECMA_TABLES; table++) {
        uint32_t rows = present & BIT(table) ? nt_cursor_u32(&cursor) : 0;

        if (rows > NT_ECMA_MAX_ROW)
            return -EBADMSG;
        ecma->tables[table].rows = rows;
        if (in_assembly & BIT(table))
            rows = nt_cursor_u32(&assembly);
        wide[ROW(table)] = rows > UINT16_MAX;
        for (unsigned kind = TYPE_DEF_OR_REF; kind < FIRST_ROW_KIND; kind++)
            if (coded_indexes[kind].tables & BIT(table))
                wide[kind] |= rows << coded_indexes[kind].tag_bits > UINT16_MAX;
    }
    if (heaps & HEAP_EXTRA_DATA)
        nt_cursor_u32(&cursor);

    for (size_t i = 0; i < NT_COUNT(schema); i++) {
        nt_ecma_table *table = &ecma->tables[i];

        lay_out(table, schema[i], wide);
        table->data = nt_cursor_take(&cursor, (size_t)table->rows * table->row_size).data;
    }
    return cursor.failed ? -EBADMSG : 0;
}

int nt_ecma_init(nt_ecma *ecma, nt_span bytes) {
    stream streams[MAX_STREAMS];
    size_t count = read_root(bytes, streams);
    nt_span tables = {0}, pdb = {0};
    nt_ecma read = {0};

    *ecma = read;
    for (size_t i = 0; i < count; i++) {
        nt_cursor cursor = nt_cursor_over(bytes.data, bytes.size);
        nt_span name = streams[i].name, contents;

        nt_cursor_take(&cursor, streams[i].offset);
        contents = nt_cursor_take(&cursor, streams[i].size);
        if (cursor.failed)
            return -EBADMSG;
        if (nt_span_is(name, "#~") || nt_span_is(name, "#-"))
            tables = contents;
        else if (nt_span_is(name, "#Strings"))
            read.strings = contents;
        else if (nt_span_is(name, "#Blob"))
            read.blobs = contents;
        else if (nt_span_is(name, "#GUID"))
            read.guids = contents;
        else if (nt_span_is(name, "#Pdb"))
            pdb = contents;
    }
    if (read_tables(&read, tables, pdb) < 0)
        return -EBADMSG;
    *ecma = read;
    return 0;
}

static bool has_row(const nt_ecma *ecma, unsigned table, uint32_t row) {
    return row >= 1 && row <= ecma->tables[table].rows;
}

uint32_t nt_ecma_cell(const nt_ecma *ecma, unsigned table, uint32_t row, unsigned column) {
    const nt_ecma_table *from = &ecma->tables[table];
    unsigned wide_before = (unsigned)__builtin_popcount(from->wide & ((1U << column) - 1));
    nt_cursor cursor;

    if (!has_row(ecma, table, row))
        return 0;
    cursor = nt_cursor_over(from->data + (size_t)(row - 1) * from->row_size, from->row_size);
    nt_cursor_take(&cursor, (column + wide_before) * sizeof(uint16_t));
    return from->wide >> column & 1 ? nt_cursor_u32(&cursor) : nt_cursor_u16(&cursor);
}

/* The span's `data` is NULL on failure. */
static nt_span string_cell(const nt_ecma *ecma, unsigned table, uint32_t row, unsigned column) {
    nt_cursor heap = nt_cursor_over(ecma->strings.data, ecma->strings.size);
    size_t limit;
    nt_span text;

    nt_cursor_take(&heap, nt_ecma_cell(ecma, table, row, column));
    limit = NT_MIN(nt_cursor_left(&heap), NT_ECMA_MAX_NAME + 1);
    heap = nt_cursor_child(&heap, limit);
    text = nt_cursor_until(&heap, '\0');
    return has_row(ecma, table, row) && text.size < limit ? text : (nt_span){0};
}

nt_span nt_ecma_blob(const nt_ecma *ecma, uint32_t offset) {
    nt_cursor heap = nt_cursor_over(ecma->blobs.data, ecma->blobs.size);

    nt_cursor_take(&heap, offset);
    return nt_cursor_take(&heap, nt_ecma_read_number(&heap));
}

static nt_span blob_cell(const nt_ecma *ecma, unsigned table, uint32_t row, unsigned column) {
    return has_row(ecma, table, row) ? nt_ecma_blob(ecma, nt_ecma_cell(ecma, table, row, column))
                                     : (nt_span){0};
}

/* The last row whose value in a sorted column is at most `value`, or 0. */
static uint32_t search(const nt_ecma *ecma, unsigned table, unsigned column, uint32_t value) {
    uint32_t low = 0, high = nt_ecma_rows(ecma, table);

    while (low < high) {
        uint32_t middle = low + (high - low + 1) / 2;

        if (nt_ecma_cell(ecma, table, middle, column) <= value)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

/* The first row up to `limit` that has `value` in a column, or 0. */
static uint32_t scan(const nt_ecma *ecma, unsigned table, unsigned column, uint32_t value,
                     uint32_t limit) {
    for (uint32_t row = 1; row <= NT_MIN(nt_ecma_rows(ecma, table), limit); row++)
        if (nt_ecma_cell(ecma, table, row, column) == value)
            return row;
    return 0;
}

nt_span nt_ecma_assembly_name(const nt_ecma *ecma) {
    return string_cell(ecma, NT_ECMA_ASSEMBLY, 1, ASSEMBLY_NAME);
}

nt_span nt_ecma_module_name(const nt_ecma *ecma) {
    return string_cell(ecma, NT_ECMA_MODULE, 1, MODULE_NAME);
}

nt_span nt_ecma_mvid(const nt_ecma *ecma) {
    nt_cursor heap = nt_cursor_over(ecma->guids.data, ecma->guids.size);
    uint32_t index = nt_ecma_cell(ecma, NT_ECMA_MODULE, 1, MODULE_MVID);

    nt_cursor_take(&heap, (size_t)(index - 1) * NT_GUID_SIZE);
    return nt_cursor_take(&heap, NT_GUID_SIZE);
}

nt_span nt_ecma_assembly_ref_name(const nt_ecma *ecma, uint32_t row) {
    return string_cell(ecma, NT_ECMA_ASSEMBLY_REF, row, ASSEMBLY_REF_NAME);
}

nt_span nt_ecma_module_ref_name(const nt_ecma *ecma, uint32_t row) {
    return string_cell(ecma, NT_ECMA_MODULE_REF, row, MODULE_REF_NAME);
}

nt_span nt_ecma_type_spec(const nt_ecma *ecma, uint32_t row) {
    return blob_cell(ecma, NT_ECMA_TYPE_SPEC, row, TYPE_SPEC_SIGNATURE);
}

static int find_enclosing(const nt_ecma *ecma, uint32_t row, nt_ecma_type *type) {
    uint32_t flags = nt_ecma_cell(ecma, NT_ECMA_TYPE_DEF, row, TYPE_DEF_FLAGS), found, enclosing;

    if ((flags & TYPE_VISIBILITY_MASK) < TYPE_FIRST_NESTED_VISIBILITY)
        return 0;
    found = search(ecma, NT_ECMA_NESTED_CLASS, NESTED_CLASS_NESTED, row);
    if (nt_ecma_cell(ecma, NT_ECMA_NESTED_CLASS, found, NESTED_CLASS_NESTED) != row)
        found = scan(ecma, NT_ECMA_NESTED_CLASS, NESTED_CLASS_NESTED, row,
                     ecma->nesting_sorted ? 0 : MAX_UNSORTED_NESTED_ROWS);
    enclosing = nt_ecma_cell(ecma, NT_ECMA_NESTED_CLASS, found, NESTED_CLASS_ENCLOSING);
    if (!has_row(ecma, NT_ECMA_TYPE_DEF, enclosing))
        return -EBADMSG;
    type->enclosing = NT_TOKEN(NT_ECMA_TYPE_DEF, enclosing);
    return 0;
}

int nt_ecma_get_type(const nt_ecma *ecma, uint32_t token, nt_ecma_type *out) {
    uint32_t table = NT_TOKEN_TABLE(token), row = NT_TOKEN_ROW(token), scope;
    bool reference = table == NT_ECMA_TYPE_REF;
    unsigned name = reference ? TYPE_REF_NAME : EXPORTED_TYPE_NAME;

    *out = (nt_ecma_type){0};
    if (table == NT_ECMA_TYPE_DEF)
        name = TYPE_DEF_NAME;
    else if (!reference && table != NT_ECMA_EXPORTED_TYPE)
        return -EBADMSG;
    out->name = string_cell(ecma, table, row, name);
    out->space = string_cell(ecma, table, row, name + 1);
    if (!out->name.data || !out->space.data)
        return -EBADMSG;
    if (table == NT_ECMA_TYPE_DEF)
        return find_enclosing(ecma, row, out);

    scope =
        nt_ecma_cell(ecma, table, row, reference ? TYPE_REF_SCOPE : EXPORTED_TYPE_IMPLEMENTATION);
    if (scope >> TAG_BITS > NT_ECMA_MAX_ROW)
        return -EBADMSG;
    if ((scope & TAG_MASK) == (reference ? SCOPE_TYPE_REF : IMPLEMENTATION_EXPORTED_TYPE))
        out->enclosing = NT_TOKEN(table, scope >> TAG_BITS);
    else if ((scope & TAG_MASK) == (reference ? SCOPE_ASSEMBLY_REF : IMPLEMENTATION_ASSEMBLY_REF))
        out->assembly_ref = scope >> TAG_BITS;
    else if (reference && (scope & TAG_MASK) == SCOPE_MODULE_REF)
        out->module_ref = scope >> TAG_BITS;
    return 0;
}

int nt_ecma_get_method(const nt_ecma *ecma, uint32_t token, nt_ecma_method *out) {
    uint32_t table = NT_TOKEN_TABLE(token), row = NT_TOKEN_ROW(token);
    bool reference = table == NT_ECMA_MEMBER_REF;

    *out = (nt_ecma_method){0};
    if (!reference && table != NT_ECMA_METHOD_DEF)
        return -EBADMSG;
    out->name = string_cell(ecma, table, row, reference ? MEMBER_REF_NAME : METHOD_DEF_NAME);
    out->signature =
        blob_cell(ecma, table, row, reference ? MEMBER_REF_SIGNATURE : METHOD_DEF_SIGNATURE);
    out->unoptimized =
        !reference && (nt_ecma_cell(ecma, table, row, METHOD_DEF_OPTIONS) & METHOD_NO_OPTIMIZATION);
    return out->name.data && out->signature.size ? 0 : -EBADMSG;
}

/*
 * A type's methods are a run of rows that ends where the next type's begins. If methods were
 * defined out of that order, the runs are of MethodPtr rows, which point to the methods.
 */
uint32_t nt_ecma_method_owner(const nt_ecma *ecma, uint32_t token) {
    uint32_t row = NT_TOKEN_ROW(token), type;

    if (NT_TOKEN_TABLE(token) != NT_ECMA_METHOD_DEF || !has_row(ecma, NT_ECMA_METHOD_DEF, row))
        return 0;
    if (nt_ecma_rows(ecma, NT_ECMA_METHOD_PTR))
        row = scan(ecma, NT_ECMA_METHOD_PTR, METHOD_PTR_METHOD, row, MAX_METHOD_PTR_ROWS);
    type = row ? search(ecma, NT_ECMA_TYPE_DEF, TYPE_DEF_METHODS, row) : 0;
    return type ? NT_TOKEN(NT_ECMA_TYPE_DEF, type) : 0;
}

uint32_t nt_ecma_type_method(const nt_ecma *ecma, uint32_t type, uint32_t index) {
    uint32_t row = NT_TOKEN_ROW(type), end = NT_ECMA_MAX_ROW + 1;
    uint32_t method = nt_ecma_cell(ecma, NT_ECMA_TYPE_DEF, row, TYPE_DEF_METHODS);

    if (has_row(ecma, NT_ECMA_TYPE_DEF, row + 1))
        end = nt_ecma_cell(ecma, NT_ECMA_TYPE_DEF, row + 1, TYPE_DEF_METHODS);
    if (NT_TOKEN_TABLE(type) != NT_ECMA_TYPE_DEF || !method || (uint64_t)method + index >= end)
        return 0;
    method += index;
    if (nt_ecma_rows(ecma, NT_ECMA_METHOD_PTR))
        method = nt_ecma_cell(ecma, NT_ECMA_METHOD_PTR, method, METHOD_PTR_METHOD);
    return has_row(ecma, NT_ECMA_METHOD_DEF, method) ? NT_TOKEN(NT_ECMA_METHOD_DEF, method) : 0;
}

uint32_t nt_ecma_find_type(const nt_ecma *ecma, unsigned table, const nt_ecma_type *wanted) {
    unsigned column = table == NT_ECMA_TYPE_DEF ? TYPE_DEF_NAME : EXPORTED_TYPE_NAME;

    if (!ecma->nesting_sorted && nt_ecma_rows(ecma, NT_ECMA_NESTED_CLASS))
        return 0;
    for (uint32_t row = 1; row <= NT_MIN(nt_ecma_rows(ecma, table), MAX_SEARCHED_TYPES); row++) {
        nt_ecma_type type;

        if (nt_span_equal(string_cell(ecma, table, row, column), wanted->name) &&
            nt_ecma_get_type(ecma, NT_TOKEN(table, row), &type) == 0 &&
            type.enclosing == wanted->enclosing && nt_span_equal(type.space, wanted->space))
            return NT_TOKEN(table, row);
    }
    return 0;
}

/* The top bits of the first byte give the length: 0 for one byte, 10 for two and 110 for four. */
uint32_t nt_ecma_read_number(nt_cursor *cursor) {
    uint32_t value = nt_cursor_u8(cursor);

    if (value < 0x80)
        return value;
    if (value >= 0xe0)
        nt_cursor_fail(cursor);
    value = value << 8 | nt_cursor_u8(cursor);
    if (value >= 0xc000)
        value = (value & 0x1fff) << 16 | __builtin_bswap16(nt_cursor_u16(cursor));
    else
        value &= 0x3fff;
    return cursor->failed ? 0 : value;
}

uint32_t nt_ecma_read_token(nt_cursor *cursor) {
    static const uint8_t tables[] = {NT_ECMA_TYPE_DEF, NT_ECMA_TYPE_REF, NT_ECMA_TYPE_SPEC};
    uint32_t coded = nt_ecma_read_number(cursor);

    if ((coded & TAG_MASK) >= NT_COUNT(tables) || coded >> TAG_BITS > NT_ECMA_MAX_ROW)
        nt_cursor_fail(cursor);
    return cursor->failed ? 0 : NT_TOKEN(tables[coded & TAG_MASK], coded >> TAG_BITS);
}
