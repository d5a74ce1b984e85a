/*
 * Metadata: what one type of event is called, and how its payload is laid out.
 *
 * An nt_metadata is reference-counted and does not change once an event has been delivered with
 * it. Its strings are valid UTF-8, but come from a traced process.
 */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/side-table.h"

typedef enum nt_type {
    NT_TYPE_OBJECT = 1,
    NT_TYPE_BOOL32 = 3,
    NT_TYPE_CHAR16 = 4,
    NT_TYPE_I8 = 5,
    NT_TYPE_U8 = 6,
    NT_TYPE_I16 = 7,
    NT_TYPE_U16 = 8,
    NT_TYPE_I32 = 9,
    NT_TYPE_U32 = 10,
    NT_TYPE_I64 = 11,
    NT_TYPE_U64 = 12,
    NT_TYPE_F32 = 13,
    NT_TYPE_F64 = 14,
    NT_TYPE_DECIMAL = 15,
    NT_TYPE_DATETIME = 16, /* It is an 8-byte FILETIME, whatever the specification says. */
    NT_TYPE_GUID = 17,
    NT_TYPE_STRING16 = 18,
    NT_TYPE_ARRAY = 19,
    NT_TYPE_VARINT = 20,
    NT_TYPE_VARUINT = 21,
    NT_TYPE_FIXED_ARRAY = 22,
    NT_TYPE_CHAR8 = 23,
    NT_TYPE_REL_LOC = 24,
    NT_TYPE_DATA_LOC = 25,
    NT_TYPE_BOOL8 = 26,

    /* The rest are never on the wire. Only the runtime's own layouts use them. */
    NT_TYPE_POINTER = 27,
    NT_TYPE_STRING8 = 28,       /* It ends with a zero byte. */
    NT_TYPE_COUNTED_ARRAY = 29, /* Its count is an earlier field of the same object. */
} nt_type;

typedef struct nt_fields {
    const struct nt_field *items;
    size_t count;
} nt_fields;

typedef struct nt_field {
    const char *name;
    nt_type type;
    /* A fixed array has its count here, and a counted one the index of that field. */
    uint16_t length;
    nt_fields children; /* An object has its fields here, and an array its one element type. */
} nt_field;

/* The product itself must recognise these providers. */
typedef enum nt_provider {
    NT_PROVIDER_OTHER,
    NT_PROVIDER_RUNTIME,
    NT_PROVIDER_RUNDOWN,
    NT_PROVIDER_PRIVATE,
    NT_PROVIDER_SAMPLER,
    NT_PROVIDER_EVENTPIPE,
    NT_PROVIDER_NETTRACED,
    NT_PROVIDER_UNIVERSAL_SYSTEM,
    NT_PROVIDER_UNIVERSAL_CPU, /* This is the event `cpu` of Universal.Events, and no other. */
} nt_provider;

#define NT_NAME_RUNTIME "Microsoft-Windows-DotNETRuntime"
#define NT_NAME_RUNDOWN "Microsoft-Windows-DotNETRuntimeRundown"
#define NT_NAME_PRIVATE "Microsoft-Windows-DotNETRuntimePrivate"
#define NT_NAME_SAMPLER "Microsoft-DotNETCore-SampleProfiler"
#define NT_NAME_EVENTPIPE "Microsoft-DotNETCore-EventPipe"
#define NT_NAME_NETTRACED "Nettraced"
#define NT_NAME_UNIVERSAL_SYSTEM "Universal.System"
#define NT_NAME_UNIVERSAL_EVENTS "Universal.Events"
#define NT_NAME_CPU_SAMPLE "cpu"

/* These two are names among NT_PROVIDER_OTHER: a provider, and an event of any EventSource. */
#define NT_NAME_METRICS "System.Diagnostics.Metrics"
#define NT_NAME_EVENT_COUNTERS "EventCounters"

#define NT_NO_OPCODE (-1)

/*
 * This is a second count of references, for those of queued records. lib/merge/holds.h keeps it in
 * order to know how much memory they keep alive. All of them together count as one in `refs`.
 */
typedef struct nt_hold {
    uint32_t count;
    uint32_t bytes;
} nt_hold;

typedef struct nt_metadata {
    uint64_t refs;
    nt_hold hold;
    nt_provider known_provider;
    uint32_t event_id;
    const char *provider;
    const char *name; /* It is empty for the runtime's own events, which also have no fields. */
    uint64_t keywords;
    uint8_t version;
    uint8_t level;
    int opcode;
    uint32_t value_unit; /* A CPU sample's Value counts in this many nanoseconds. */
    nt_fields fields;
    nt_buf options; /* v6's message template, description and key-values stay encoded. */
    bool unsettled; /* See nt_metadata_settle(). */
} nt_metadata;

/* Copies the names and the fields. Returns NULL when out of memory. */
nt_metadata *nt_metadata_new(const char *provider, uint32_t event_id, const char *name,
                             nt_fields fields);
nt_metadata *nt_metadata_clone(const nt_metadata *metadata);
void nt_metadata_free(void *object);

static inline nt_metadata *nt_metadata_ref(nt_metadata *metadata) {
    metadata->refs++;
    return metadata;
}

static inline void nt_metadata_unref(nt_metadata *metadata) {
    if (metadata && --metadata->refs == 0)
        nt_metadata_free(metadata);
}

/* Returns about how many bytes it holds. */
size_t nt_metadata_memory(const nt_metadata *metadata);

/* Finds the entry for `metadata` in a side table, or adds one. Returns NULL when out of memory. */
static NT_ALWAYS_INLINE nt_side_entry *nt_metadata_entry(nt_side_table *table,
                                                         nt_metadata *metadata) {
    return nt_side_table_find(table, metadata)
               ?: nt_side_table_keep(table, metadata, nt_metadata_memory(metadata),
                                     nt_metadata_free);
}

/*
 * Self-describing events declare Boolean32 but write one byte, and declare Decimal but write a
 * double. Nothing in their metadata says so, so the first payload decides: if it fits only the
 * narrow types, the fields take those.
 */
void nt_metadata_settle(nt_metadata *metadata, nt_span payload);

static inline bool nt_type_has_element(nt_type type) {
    return type == NT_TYPE_ARRAY || type == NT_TYPE_FIXED_ARRAY || type == NT_TYPE_REL_LOC ||
           type == NT_TYPE_DATA_LOC || type == NT_TYPE_COUNTED_ARRAY;
}

/* Calls `visit` for every field and element type, parents first. */
void nt_fields_visit(nt_fields fields, void (*visit)(nt_field *field, void *context),
                     void *context);

/* Frees fields whose names and children came from malloc(), and empties `fields`. */
void nt_fields_free(nt_fields *fields);
