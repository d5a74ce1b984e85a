#include "lib/compose/metadata-ids.h"

#include <ctype.h>

#include "lib/nettrace/metadata-codec.h"

/* Substitute event ids count down from here, clear of the ids that EventSource reserves. */
#define SUBSTITUTE_ID_MAX 0xefff

void nt_metadata_ids_deinit(nt_metadata_ids *ids) {
    nt_side_table_deinit(&ids->by_object);
    nt_dict_deinit(&ids->by_row);
    nt_dict_deinit(&ids->event_ids);
    nt_dict_deinit(&ids->taken_event_ids);
    nt_buf_deinit(&ids->scratch);
}

/* TraceEvent has these events' layouts built in, by id, and ignores what the file declares. */
static bool has_fixed_ids(const nt_metadata *metadata) {
    return (metadata->known_provider != NT_PROVIDER_OTHER &&
            metadata->known_provider != NT_PROVIDER_NETTRACED &&
            metadata->known_provider != NT_PROVIDER_UNIVERSAL_CPU) ||
           strcmp(metadata->provider, "System.Threading.Tasks.TplEventSource") == 0 ||
           strcmp(metadata->provider, "System.Diagnostics.Eventing.FrameworkEventSource") == 0;
}

/* TraceEvent finds a layout by its provider, in any case, and 16 bits of the event id. */
static void put_reader_key(nt_buf *key, const char *provider, uint32_t event_id) {
    nt_buf_clear(key);
    for (; *provider; provider++)
        nt_buf_put_u8(key, (uint8_t)toupper((unsigned char)*provider));
    nt_buf_put_u8(key, 0);
    nt_buf_put_u16(key, (uint16_t)event_id);
}

/* Looks up the key that is in `ids->scratch`. Returns NULL when out of memory. */
static uint32_t *insert(nt_metadata_ids *ids, nt_dict *dict, bool *is_new) {
    size_t count = dict->count;
    uint32_t *value = ids->scratch.failed
                          ? NULL
                          : nt_dict_insert(dict, nt_buf_span(&ids->scratch), sizeof(*value));

    *is_new = dict->count > count;
    return value;
}

/*
 * Self-describing events get their ids in order of first use, so two processes give one id to
 * different events. Each layout gets an id of its own, or TraceEvent decodes one as the other.
 * Returns NULL when out of memory.
 */
static const uint32_t *choose_event_id(nt_metadata_ids *ids, const nt_metadata *metadata) {
    bool is_new;

    if (has_fixed_ids(metadata))
        return &metadata->event_id;
    put_reader_key(&ids->scratch, metadata->provider, metadata->event_id);
    nt_buf_put_string(&ids->scratch, nt_span_of(metadata->name));
    nt_metadata_write_fields(&ids->scratch, metadata->fields);

    uint32_t *id = insert(ids, &ids->event_ids, &is_new);
    if (!is_new)
        return id;
    for (*id = metadata->event_id;; *id = SUBSTITUTE_ID_MAX - ids->substitutes++) {
        put_reader_key(&ids->scratch, metadata->provider, *id);
        if (!insert(ids, &ids->taken_event_ids, &is_new))
            return NULL;
        if (is_new)
            return id;
        if (ids->substitutes == SUBSTITUTE_ID_MAX)
            break;
    }
    /* The substitutes have run out, so two layouts must share an id after all. */
    *id = metadata->event_id;
    return id;
}

uint32_t nt_metadata_ids_define(nt_metadata_ids *ids, nt_writer *writer, nt_metadata *metadata) {
    const uint32_t *event_id = choose_event_id(ids, metadata);
    bool is_new;

    if (!event_id)
        return 0;
    nt_buf_clear(&ids->scratch);
    nt_metadata_write_v6(&ids->scratch, metadata, *event_id);

    uint32_t *id = insert(ids, &ids->by_row, &is_new);
    if (is_new)
        *id = nt_writer_add_metadata(writer, nt_buf_span(&ids->scratch));

    nt_side_entry *entry = id ? nt_metadata_entry(&ids->by_object, metadata) : NULL;
    if (!entry)
        return 0;
    entry->number = *id;
    return *id;
}
