#include "lib/heap/dump.h"

#include "lib/base/text.h"
#include "lib/decode/ids.h"

/* These are what the members of nt_heap_object can hold. */
#define OBJECT_SIZE_LIMIT (UINT64_C(1) << 40)
#define TYPE_INDEX_LIMIT (UINT64_C(1) << 24)

#define HEAP_SIZE_MAX (UINT64_C(1) << 56)
#define REFERENCE_SIZE_MIN 4
#define FIELD_NAME_SIZE_MAX 256

/* These are values of GCRootKind, and bits of GCRootFlag. */
#define KIND_STACK 0
#define KIND_FINALIZER 1
#define KIND_HANDLE 2
#define FLAG_PINNING 1
#define FLAG_WEAK 2

/* NT_ARRAY_RESERVE() zeroes the spare room, which would make up to twice the memory resident. */
#define MAKE_ROOM(array, extra)                                                                    \
    make_room(&(array)->items, &(array)->capacity, (array)->count + (extra),                       \
              sizeof(*(array)->items))

static bool make_room(void *items_pointer, size_t *capacity, size_t needed, size_t item_size) {
    void *items;

    if (needed <= *capacity)
        return true;
    needed += needed / 2;
    memcpy(&items, items_pointer, sizeof(items));
    items = reallocarray(items, needed, item_size);
    if (!items)
        return false;
    memcpy(items_pointer, &items, sizeof(items));
    *capacity = needed;
    return true;
}

void nt_heap_dump_deinit(nt_heap_dump *dump) {
    free(dump->objects.items);
    free(dump->addresses.items);
    free(dump->ends.items);
    free(dump->references.items);
    free(dump->holds.items);
    free(dump->type_ids.items);
    nt_map_deinit(&dump->types);
    nt_dict_deinit(&dump->fields);
    *dump = (nt_heap_dump){0};
}

/* add_hold() and each take_...() below return zero, the flaw that stopped them, or -ENOMEM. */

static int add_hold(nt_heap_dump *dump, nt_heap_hold hold) {
    if (!hold.target)
        return 0;
    if (dump->holds.count == NT_HEAP_ROOTS_MAX)
        return NT_HEAP_TOO_LARGE;
    if (!MAKE_ROOM(&dump->holds, 1))
        return -ENOMEM;
    dump->holds.items[dump->holds.count++] = hold;
    return 0;
}

static nt_heap_root_kind kind_of_root(uint8_t kind, uint32_t flags) {
    switch (kind) {
    case KIND_STACK:
        return NT_HEAP_ROOT_STACK;
    case KIND_FINALIZER:
        return NT_HEAP_ROOT_FINALIZER;
    case KIND_HANDLE:
        return flags & FLAG_PINNING ? NT_HEAP_ROOT_PINNED : NT_HEAP_ROOT_HANDLE;
    default:
        return NT_HEAP_ROOT_OTHER;
    }
}

static int take_roots(nt_heap_dump *dump, nt_cursor *values, uint32_t count) {
    int r = 0;

    for (; count && r == 0; count--) {
        uint64_t target = nt_cursor_u64(values);
        uint8_t kind = nt_cursor_u8(values);
        uint32_t flags = nt_cursor_u32(values);

        nt_cursor_u64(values); /* GCRootID */
        if (!(flags & FLAG_WEAK))
            r = add_hold(dump, (nt_heap_hold){target, 0, kind_of_root(kind, flags)});
    }
    return r;
}

static int take_dependents(nt_heap_dump *dump, nt_cursor *values, uint32_t count) {
    int r = 0;

    for (; count && r == 0; count--) {
        uint64_t key = nt_cursor_u64(values);
        uint64_t value = nt_cursor_u64(values);

        nt_cursor_u64(values); /* GCRootID */
        r = add_hold(dump, (nt_heap_hold){value, key, NT_HEAP_BY_KEY});
    }
    return r;
}

static int take_objects(nt_heap_dump *dump, nt_cursor *values, uint32_t count) {
    if (count > NT_HEAP_OBJECTS_MAX - dump->objects.count)
        return NT_HEAP_TOO_LARGE;
    if (!MAKE_ROOM(&dump->objects, count) || !MAKE_ROOM(&dump->addresses, count) ||
        !MAKE_ROOM(&dump->ends, count))
        return -ENOMEM;
    for (; count; count--) {
        uint64_t address = nt_cursor_u64(values);
        uint64_t size = nt_cursor_u64(values);
        uint64_t type_id = nt_cursor_u64(values);
        uint64_t references = nt_cursor_u64(values);

        if (size >= OBJECT_SIZE_LIMIT || references > size / REFERENCE_SIZE_MIN ||
            dump->bytes + size > HEAP_SIZE_MAX)
            return NT_HEAP_MALFORMED;
        if (dump->series[NT_HEAP_SERIES_OBJECTS].broken)
            references = 0;
        if (references > NT_HEAP_REFERENCES_MAX - dump->claimed ||
            dump->type_ids.count == NT_HEAP_TYPES_MAX)
            return NT_HEAP_TOO_LARGE;

        nt_map_entry *type = nt_map_insert(&dump->types, type_id);
        if (!type || (!type->number && !NT_ARRAY_PUSH(&dump->type_ids, type_id)))
            return -ENOMEM;
        if (!type->number)
            type->number = dump->type_ids.count;
        dump->bytes += size;
        dump->claimed += (uint32_t)references;
        dump->objects.items[dump->objects.count++] =
            (nt_heap_object){size % OBJECT_SIZE_LIMIT, (type->number - 1) % TYPE_INDEX_LIMIT};
        dump->addresses.items[dump->addresses.count++] = address;
        dump->ends.items[dump->ends.count++] = dump->claimed;
    }
    return 0;
}

static int take_references(nt_heap_dump *dump, nt_cursor *values, uint32_t count) {
    if (dump->series[NT_HEAP_SERIES_REFERENCES].broken)
        return 0;
    if (count > NT_HEAP_REFERENCES_MAX - dump->references.count)
        return NT_HEAP_TOO_LARGE;
    if (!MAKE_ROOM(&dump->references, count))
        return -ENOMEM;
    for (; count; count--) {
        dump->references.items[dump->references.count++] = nt_cursor_u64(values);
        nt_cursor_u32(values); /* ReferencingFieldID, which is always zero */
    }
    return 0;
}

static int take_statics(nt_heap_dump *dump, nt_cursor *cursor) {
    NT_CLEANUP(nt_buf_deinit) nt_buf key = {0};
    uint32_t count = nt_cursor_u32(cursor);
    int r = 0;

    nt_cursor_u64(cursor); /* AppDomainID */
    nt_cursor_u16(cursor); /* ClrInstanceID */
    for (; count && r == 0; count--) {
        uint64_t address = nt_cursor_u64(cursor);
        uint64_t target = nt_cursor_u64(cursor);
        uint64_t type_id = nt_cursor_u64(cursor);

        nt_cursor_u32(cursor); /* Flags */
        nt_buf_clear(&key);
        nt_text_from_utf16(&key, nt_cursor_utf16(cursor));
        if (cursor->failed)
            return NT_HEAP_MALFORMED;
        if (dump->fields.count == NT_HEAP_TYPES_MAX)
            return NT_HEAP_TOO_LARGE;
        key.size = nt_text_prefix(nt_buf_span(&key), FIELD_NAME_SIZE_MAX).size;
        nt_buf_put_u8(&key, 0);
        nt_buf_put_u64(&key, type_id);

        nt_heap_field *field =
            key.failed ? NULL : nt_dict_insert(&dump->fields, nt_buf_span(&key), sizeof(*field));
        if (!field)
            return -ENOMEM;
        if (!field->name)
            *field = (nt_heap_field){(const char *)nt_dict_key(field).data, type_id,
                                     (uint32_t)dump->fields.count - 1};
        r = add_hold(dump, (nt_heap_hold){target, address, NT_HEAP_ROOT_STATIC + field->index});
    }
    return r;
}

static const struct {
    uint32_t id;
    size_t value_size;
    int (*take)(nt_heap_dump *dump, nt_cursor *values, uint32_t count);
} numbered[NT_HEAP_SERIES] = {
    [NT_HEAP_SERIES_ROOTS] = {NT_CLR_GC_BULK_ROOT_EDGE, 21, take_roots},
    [NT_HEAP_SERIES_DEPENDENTS] = {NT_CLR_GC_BULK_WEAK_TABLE_EDGE, 24, take_dependents},
    [NT_HEAP_SERIES_OBJECTS] = {NT_CLR_GC_BULK_NODE, 32, take_objects},
    [NT_HEAP_SERIES_REFERENCES] = {NT_CLR_GC_BULK_EDGE, 12, take_references},
};

/* Returns NT_HEAP_SERIES for an event that has no number. */
static nt_heap_series series_of(uint32_t id) {
    nt_heap_series series = 0;

    while (series < NT_HEAP_SERIES && numbered[series].id != id)
        series++;
    return series;
}

bool nt_heap_dump_has_event(uint32_t id) {
    return id == NT_CLR_GC_BULK_ROOT_STATIC || series_of(id) < NT_HEAP_SERIES;
}

bool nt_heap_dump_is_over(const nt_heap_dump *dump, uint32_t id, nt_span payload) {
    nt_cursor cursor = nt_cursor_over(payload.data, payload.size);
    uint64_t number = nt_cursor_u32(&cursor);

    /* The static fields come first. */
    if (id == NT_CLR_GC_BULK_ROOT_STATIC)
        return dump->objects.count;
    return !cursor.failed && number + 1 < dump->series[series_of(id)].next;
}

static int take_numbered(nt_heap_dump *dump, nt_heap_series series, nt_cursor *cursor) {
    uint64_t number = nt_cursor_u32(cursor);
    uint32_t count = nt_cursor_u32(cursor);
    int r = NT_HEAP_MALFORMED;

    nt_cursor_u16(cursor); /* ClrInstanceID */
    if (!cursor->failed) {
        /* Each session that is open gets the dump, and their traces may be read together. */
        if (number < dump->series[series].next)
            return 0;
        if (number > dump->series[series].next) {
            dump->series[series].broken = true;
            dump->flaws |= NT_HEAP_LOST;
        }
        dump->series[series].next = number + 1;
        if (count <= nt_cursor_left(cursor) / numbered[series].value_size)
            r = numbered[series].take(dump, cursor, count);
    }
    dump->series[series].broken |= r != 0;
    return r;
}

int nt_heap_dump_take(nt_heap_dump *dump, uint32_t id, nt_span payload) {
    nt_cursor cursor = nt_cursor_over(payload.data, payload.size);
    int r = id == NT_CLR_GC_BULK_ROOT_STATIC ? take_statics(dump, &cursor)
                                             : take_numbered(dump, series_of(id), &cursor);

    if (r > 0)
        dump->flaws |= (unsigned)r;
    return NT_MIN(r, 0);
}
