/* The notation of the layout-*.c tables. Private to lib/decode. */
#pragma once

#include "lib/decode/layout.h"

#define TABLE_VERSIONS_MAX 4

/*
 * The runtime only ever appends fields, so one list serves every version of an event: version
 * `first_version + n` has the first `counts[n]` of them. Versions older than .NET Core's are left
 * out, since some of them break that rule.
 */
typedef struct nt_table_row {
    const char *name;
    int opcode;
    nt_fields fields;
    uint8_t first_version;
    uint8_t counts[TABLE_VERSIONS_MAX]; /* The newest version has all fields, and needs no count. */
} nt_table_row;

/* Indexed by event id, with NULL for the ids of other tables. */
typedef struct nt_table {
    const nt_table_row *const *rows;
    size_t count;
} nt_table;

extern const nt_table nt_table_gc;
extern const nt_table nt_table_threads;
extern const nt_table nt_table_jit;
extern const nt_table nt_table_loader;
extern const nt_table nt_table_jit_rundown;
extern const nt_table nt_table_loader_rundown;
extern const nt_table nt_table_gc_rundown;
extern const nt_table nt_table_threads_rundown;
extern const nt_table nt_table_sampler;
extern const nt_table nt_table_eventpipe;
extern const nt_table nt_table_universal;

/* The row for an EventSource's event whose metadata has no fields, or NULL. */
const nt_table_row *nt_table_find_source(const char *provider, const char *name);

/* clang-format off */
#define LIST(array) {array, NT_COUNT(array)}

/* After the fields come the first version and, for each version but the newest, its count. */
#define EVENT(name, opcode, list, first, ...) \
    &(const nt_table_row){name, NT_OPCODE_##opcode, LIST(list), first, {__VA_ARGS__ + 0}}
#define EMPTY_EVENT(name, opcode) \
    &(const nt_table_row){name, NT_OPCODE_##opcode, {NULL, 0}, 0, {0}}

#define FIELD(type, name) {name, NT_TYPE_##type, 0, {NULL, 0}}
#define STYLED(type, name, style) {name, NT_TYPE_##type, NT_STYLE_##style, {NULL, 0}}
#define TEXT(name) FIELD(STRING16, name)
#define POINTER(name) FIELD(POINTER, name)
#define ID(name) STYLED(U64, name, HEX)
#define INSTANCE STYLED(U16, "ClrInstanceID", INSTANCE)
#define OBJECT(name, list) {name, NT_TYPE_OBJECT, 0, LIST(list)}

/* As many elements as the field at `index` says. */
#define COUNTED(name, index, element) \
    {name, NT_TYPE_COUNTED_ARRAY, index, {(const nt_field[]){element}, 1}}
/* clang-format on */
