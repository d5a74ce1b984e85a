/*
 * An assembly's metadata (ECMA-335, partition II), as far as names need it, or a portable PDB's. An
 * nt_ecma borrows its bytes and owns nothing, and the spans that it gives out are parts of those
 * bytes, not checked to be UTF-8. Rows count from 1. A row that is not there, or is damaged, is
 * -EBADMSG.
 */
#pragma once

#include "lib/base/cursor.h"
#include "lib/image/pe.h"

/* A token is its table's number in the top byte, and a row. */
#define NT_TOKEN(table, row) ((uint32_t)(table) << 24 | (row))
#define NT_TOKEN_TABLE(token) ((token) >> 24)
#define NT_TOKEN_ROW(token) ((token)&NT_ECMA_MAX_ROW)
#define NT_ECMA_MAX_ROW UINT32_C(0xffffff)

/* How metadata begins, and so a portable PDB too. */
#define NT_ECMA_MAGIC "BSJB"

/* A longer name counts as damage. */
#define NT_ECMA_MAX_NAME (8 * NT_KIB)

/* The tables that are read. */
enum {
    NT_ECMA_MODULE = 0x00,
    NT_ECMA_TYPE_REF = 0x01,
    NT_ECMA_TYPE_DEF = 0x02,
    NT_ECMA_METHOD_PTR = 0x05,
    NT_ECMA_METHOD_DEF = 0x06,
    NT_ECMA_MEMBER_REF = 0x0a,
    NT_ECMA_CUSTOM_ATTRIBUTE = 0x0c,
    NT_ECMA_MODULE_REF = 0x1a,
    NT_ECMA_TYPE_SPEC = 0x1b,
    NT_ECMA_ASSEMBLY = 0x20,
    NT_ECMA_ASSEMBLY_REF = 0x23,
    NT_ECMA_EXPORTED_TYPE = 0x27,
    NT_ECMA_NESTED_CLASS = 0x29,
    NT_ECMA_DOCUMENT = 0x30, /* From here on they are a PDB's. */
    NT_ECMA_METHOD_DEBUG = 0x31,
    NT_ECMA_STATE_MACHINE = 0x36,
    NT_ECMA_TABLES = 0x38,
};

typedef struct nt_ecma_table {
    const uint8_t *data;
    uint32_t rows;
    uint8_t row_size;
    uint16_t wide; /* A bit for each column that takes four bytes instead of two. */
} nt_ecma_table;

typedef struct nt_ecma {
    nt_ecma_table tables[NT_ECMA_TABLES];
    nt_span strings;
    nt_span blobs;
    nt_span guids;
    nt_span pdb_id; /* Empty unless it is a PDB. */
    bool nesting_sorted;
} nt_ecma;

/* A TypeDef, TypeRef or ExportedType. */
typedef struct nt_ecma_type {
    nt_span space; /* The namespace. */
    nt_span name;
    uint32_t enclosing;    /* The token of the type in which it is nested, or 0. */
    uint32_t assembly_ref; /* The row of the assembly that has it, or 0 if nested or in this one. */
    uint32_t module_ref;   /* The row of the module that has it, if a TypeRef gives that instead. */
} nt_ecma_type;

/* A MethodDef or MemberRef. */
typedef struct nt_ecma_method {
    nt_span name;
    nt_span signature;
    bool unoptimized; /* It has MethodImplOptions.NoOptimization. */
} nt_ecma_method;

/* `bytes` start at "BSJB", and may go on past the metadata's end. */
int nt_ecma_init(nt_ecma *ecma, nt_span bytes);

static inline uint32_t nt_ecma_rows(const nt_ecma *ecma, unsigned table) {
    return ecma->tables[table].rows;
}

/* A column's value, counting columns from 0. Zero if there is no such row. */
uint32_t nt_ecma_cell(const nt_ecma *ecma, unsigned table, uint32_t row, unsigned column);

/* The blob at an offset in the heap. Empty if there is none. */
nt_span nt_ecma_blob(const nt_ecma *ecma, uint32_t offset);

/* These are empty if absent. The names are like "System.Linq" and "System.Linq.dll". */
nt_span nt_ecma_assembly_name(const nt_ecma *ecma);
nt_span nt_ecma_module_name(const nt_ecma *ecma);
nt_span nt_ecma_mvid(const nt_ecma *ecma);
nt_span nt_ecma_assembly_ref_name(const nt_ecma *ecma, uint32_t row);
nt_span nt_ecma_module_ref_name(const nt_ecma *ecma, uint32_t row);
nt_span nt_ecma_type_spec(const nt_ecma *ecma, uint32_t row);

int nt_ecma_get_type(const nt_ecma *ecma, uint32_t token, nt_ecma_type *out);
int nt_ecma_get_method(const nt_ecma *ecma, uint32_t token, nt_ecma_method *out);

/* The token of the TypeDef that has this MethodDef, or 0. */
uint32_t nt_ecma_method_owner(const nt_ecma *ecma, uint32_t token);

/* The token of a TypeDef's method number `index`, counted from 0, or 0 after its last. */
uint32_t nt_ecma_type_method(const nt_ecma *ecma, uint32_t type, uint32_t index);

/*
 * Searches all of `table`, which is TypeDef or ExportedType, for the namespace, name and enclosing
 * type of `wanted`. Returns the token, or 0, which is also the answer if nesting is not sorted.
 */
uint32_t nt_ecma_find_type(const nt_ecma *ecma, unsigned table, const nt_ecma_type *wanted);

/* These read the compressed numbers of signatures. The second reads a type's token. */
uint32_t nt_ecma_read_number(nt_cursor *cursor);
uint32_t nt_ecma_read_token(nt_cursor *cursor);
