#include "lib/decode/layout.h"

#include <inttypes.h>

#include "lib/decode/table.h"
#include "lib/nettrace/payload.h"

#define TABLES_PER_PROVIDER 4

static const nt_table *const tables[][TABLES_PER_PROVIDER] = {
    [NT_PROVIDER_RUNTIME] = {&nt_table_gc, &nt_table_threads, &nt_table_jit, &nt_table_loader},
    [NT_PROVIDER_RUNDOWN] = {&nt_table_jit_rundown, &nt_table_loader_rundown, &nt_table_gc_rundown,
                             &nt_table_threads_rundown},
    [NT_PROVIDER_SAMPLER] = {&nt_table_sampler},
    [NT_PROVIDER_EVENTPIPE] = {&nt_table_eventpipe},
    [NT_PROVIDER_UNIVERSAL_SYSTEM] = {&nt_table_universal},
};

static const nt_table_row *find_row(const nt_metadata *metadata) {
    if (metadata->known_provider == NT_PROVIDER_OTHER && !metadata->fields.count)
        return nt_table_find_source(metadata->provider, metadata->name);
    if (metadata->known_provider >= NT_COUNT(tables))
        return NULL;
    for (size_t i = 0; i < TABLES_PER_PROVIDER; i++) {
        const nt_table *table = tables[metadata->known_provider][i];

        if (table && metadata->event_id < table->count && table->rows[metadata->event_id])
            return table->rows[metadata->event_id];
    }
    return NULL;
}

static nt_fields fields_of_version(const nt_table_row *row, unsigned version) {
    if (version < row->first_version)
        return (nt_fields){0};
    version -= row->first_version;
    if (version < TABLE_VERSIONS_MAX && row->counts[version])
        return (nt_fields){row->fields.items, row->counts[version]};
    return row->fields;
}

static nt_fields unwrapped(nt_fields fields) {
    if (fields.count == 1 && fields.items->type == NT_TYPE_OBJECT && !fields.items->name[0])
        return fields.items->children;
    return fields;
}

/* Before .NET 5 metadata has no opcodes. EventSource derives them from the name in this way. */
static int opcode_of_name(const char *name) {
    nt_span text = nt_span_of(name);

    if (nt_span_ends_with(text, "Start"))
        return NT_OPCODE_START;
    return nt_span_ends_with(text, "Stop") ? NT_OPCODE_STOP : NT_NO_OPCODE;
}

nt_layout nt_layout_of(const nt_metadata *metadata) {
    const nt_table_row *row = find_row(metadata);
    nt_layout layout = {metadata->name, metadata->opcode, unwrapped(metadata->fields)};

    if (row) {
        layout.name = row->name;
        layout.opcode = row->opcode;
        if (!metadata->fields.count || metadata->known_provider == NT_PROVIDER_UNIVERSAL_SYSTEM)
            layout.fields = fields_of_version(row, metadata->version);
    } else if (layout.opcode == NT_NO_OPCODE) {
        layout.opcode = opcode_of_name(layout.name);
    }
    return layout;
}

bool nt_layout_is_undescribed(const nt_metadata *metadata) {
    return metadata->known_provider != NT_PROVIDER_OTHER && !metadata->fields.count &&
           nt_span_starts_with(nt_span_of(metadata->name), "Unknown(") && find_row(metadata);
}

/* Each version only adds fields, so it is the newest that the payload is long enough for. */
uint8_t nt_layout_find_version(const nt_metadata *metadata, nt_span payload) {
    const nt_table_row *row = find_row(metadata);
    unsigned newest = 0;

    if (metadata->version)
        return metadata->version;
    while (newest < TABLE_VERSIONS_MAX && row->counts[newest])
        newest++;
    for (unsigned version = row->first_version + newest; version > row->first_version; version--)
        if (nt_payload_walk(fields_of_version(row, version), payload, NT_LAYOUT_POINTER_SIZE, NULL,
                            NULL) >= 0)
            return (uint8_t)version;
    return row->first_version;
}

void nt_layout_put_name(nt_buf *out, const nt_metadata *metadata) {
    const char *name = nt_layout_of(metadata).name;

    if (name[0])
        nt_buf_put_text(out, name);
    else
        nt_buf_printf(out, "EventID(%" PRIu32 ")", metadata->event_id);
}

struct widening {
    nt_buf *out;
    const uint8_t *copied;
};

static int widen_pointer(void *context, const nt_value *value) {
    struct widening *widening = context;

    if (value->field->type != NT_TYPE_POINTER)
        return 0;
    nt_buf_put(widening->out, widening->copied, (size_t)(value->bytes.data - widening->copied));
    nt_buf_put_u64(widening->out, value->number);
    widening->copied = value->bytes.data + value->bytes.size;
    return 0;
}

int nt_layout_widen(const nt_metadata *metadata, nt_span payload, nt_buf *out) {
    struct widening widening = {out, payload.data};
    size_t start = out->size;
    int used = nt_payload_walk(nt_layout_of(metadata).fields, payload, sizeof(uint32_t),
                               widen_pointer, &widening);

    if (used < 0 || widening.copied == payload.data) {
        out->size = start;
        return 0;
    }
    nt_buf_put(out, widening.copied, (size_t)(payload.data + payload.size - widening.copied));
    return out->failed ? -ENOMEM : 1;
}
