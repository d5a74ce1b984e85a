/*
 * What an event is called and how its payload is laid out, whoever wrote it.
 *
 * The runtime's own events come with neither names nor fields, and a few well-known EventSources
 * come without fields. The layout-*.c tables supply those, for .NET 3.1 to 10. Event names are
 * TraceEvent's, and field names are those of the runtime's manifest.
 */
#pragma once

#include "lib/decode/ids.h"
#include "lib/nettrace/metadata.h"

/* All of lib/decode reads pointers of this size: the merger widens those of 32-bit processes. */
#define NT_LAYOUT_POINTER_SIZE 8

/* Borrows from the metadata, or from the tables. */
typedef struct nt_layout {
    const char *name; /* It is empty if nobody knows it. */
    int opcode;       /* It is NT_OPCODE_START, NT_OPCODE_STOP, any other, or NT_NO_OPCODE. */
    nt_fields fields; /* They lack the unnamed object that wraps a self-describing event's. */
} nt_layout;

/*
 * Cheap enough to call for every event. A version newer than the tables gets the newest known
 * fields, which then cover only the start of its payload.
 */
nt_layout nt_layout_of(const nt_metadata *metadata);

/*
 * `dotnet-trace collect-linux` calls the runtime's events "Unknown(80)" and the like, and may not
 * say which version they have. This returns whether it is such an event, and one of the tables'.
 */
bool nt_layout_is_undescribed(const nt_metadata *metadata);

/* Returns the version of such an event: the one stated, or else the one that its payload fits. */
uint8_t nt_layout_find_version(const nt_metadata *metadata, nt_span payload);

/* Appends the event's name, or "EventID(7)" if it has none. Not escaped. */
void nt_layout_put_name(nt_buf *out, const nt_metadata *metadata);

/*
 * Appends the payload of a 32-bit process's event as a 64-bit process would have written it, and
 * returns 1. Returns 0 and leaves `out` alone if it has no pointers or does not fit its layout.
 */
int nt_layout_widen(const nt_metadata *metadata, nt_span payload, nt_buf *out);

/* A style says how an unsigned field of the tables reads best. The field has it in `length`. */
typedef enum nt_style {
    NT_STYLE_PLAIN,
    NT_STYLE_HEX,
    NT_STYLE_AMOUNT,   /* It is as wide as a pointer, but is a count of bytes. */
    NT_STYLE_INSTANCE, /* This is ClrInstanceID, which tells a person nothing. */
    NT_STYLE_GC_REASON,
    NT_STYLE_GC_TYPE,
    NT_STYLE_GC_PAUSE_MODE,
    NT_STYLE_GC_ROOT,
    NT_STYLE_GC_MARK,
    NT_STYLE_GC_HANDLE,
    NT_STYLE_GC_SEGMENT,
    NT_STYLE_GC_JOIN_TIME,
    NT_STYLE_GC_JOIN_TYPE,
    NT_STYLE_SUSPEND_REASON,
    NT_STYLE_ALLOCATION_KIND,
    NT_STYLE_CONTENTION,
    NT_STYLE_WAIT_SOURCE,
    NT_STYLE_POOL_REASON,
    NT_STYLE_TAIL_CALL,
    NT_STYLE_BIND_STAGE,
    NT_STYLE_BIND_RESULT,
    NT_STYLE_BIND_SOURCE,
    NT_STYLE_SAMPLE_TYPE,
    NT_STYLE_LOG_LEVEL,
} nt_style;

nt_style nt_field_style(const nt_field *field);

/* The name of a value of an enumeration, such as "AllocSmall", or NULL. */
const char *nt_style_name(nt_style style, uint64_t value);

/* The NT_LEVEL_* that a digit, or a name in any letter case, stands for. -EINVAL for none. */
int nt_level_parse(nt_span text);
