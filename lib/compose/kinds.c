#include <ctype.h>

#include "lib/compose/composer-private.h"
#include "lib/nettrace/metadata-codec.h"

/* Substitute event ids count down from here, clear of the ids that EventSource reserves. */
#define SUBSTITUTE_ID_MAX 0xefff

/* TraceEvent has these events' layouts built in, by id, and ignores what the file declares. */
static bool has_fixed_ids(const nt_metadata *metadata) {
    return (metadata->known_provider != NT_PROVIDER_OTHER &&
            metadata->known_provider != NT_PROVIDER_NETTRACED) ||
           strcmp(metadata->provider, "System.Threading.Tasks.TplEventSource") == 0 ||
           strcmp(metadata->provider, "System.Diagnostics.Eventing.FrameworkEventSource") == 0;
}

/* TraceEvent's key for a layout: the provider, in any case, and 16 bits of the event id. */
static void put_reader_key(nt_buf *key, const char *provider, uint32_t event_id) {
    nt_buf_clear(key);
    for (; *provider; provider++)
        nt_buf_put_u8(key, (uint8_t)toupper((unsigned char)*provider));
    nt_buf_put_u8(key, 0);
    nt_buf_put_u16(key, (uint16_t)event_id);
}

static bool try_claim(nt_composer *composer, const char *provider, uint32_t event_id) {
    nt_buf *key = &composer->row;

    put_reader_key(key, provider, event_id);
    if (nt_dict_find(&composer->file.taken_event_ids, nt_buf_span(key)))
        return false;
    nt_composer_require(composer, !key->failed && nt_dict_insert(&composer->file.taken_event_ids,
                                                                 nt_buf_span(key), 0));
    return true;
}

static uint32_t claim_event_id(nt_composer *composer, const nt_metadata *metadata) {
    uint32_t *used = &composer->file.substitute_event_ids;

    if (try_claim(composer, metadata->provider, metadata->event_id))
        return metadata->event_id;
    while (*used < SUBSTITUTE_ID_MAX) {
        uint32_t id = SUBSTITUTE_ID_MAX - (*used)++;

        if (try_claim(composer, metadata->provider, id))
            return id;
    }
    return metadata->event_id;
}

/*
 * Self-describing events get their ids in order of first use, so two processes give one id to
 * different events. Each layout gets an id of its own, or TraceEvent decodes one as the other.
 */
static uint32_t event_id_of(nt_composer *composer, const nt_metadata *metadata) {
    nt_buf *key = &composer->row;

    if (has_fixed_ids(metadata))
        return metadata->event_id;
    put_reader_key(key, metadata->provider, metadata->event_id);
    nt_buf_put_string(key, nt_span_of(metadata->name));
    nt_metadata_write_fields(key, metadata->fields);

    struct {
        bool known;
        uint32_t id;
    } *layout = key->failed
                    ? NULL
                    : nt_dict_insert(&composer->file.layouts, nt_buf_span(key), sizeof(*layout));
    if (!layout) {
        nt_composer_require(composer, false);
        return 0;
    }
    if (!layout->known)
        layout->id = claim_event_id(composer, metadata);
    layout->known = true;
    return layout->id;
}

uint32_t nt_kinds_define(nt_composer *composer, const nt_metadata *metadata) {
    uint32_t event_id = event_id_of(composer, metadata);
    nt_buf *row = &composer->row;

    nt_buf_clear(row);
    nt_metadata_write_v6(row, metadata, event_id);

    uint32_t *id =
        row->failed ? NULL : nt_dict_insert(&composer->file.rows, nt_buf_span(row), sizeof(*id));
    if (!id) {
        nt_composer_require(composer, false);
        return 0;
    }
    if (!*id)
        *id = nt_writer_add_metadata(&composer->file.writer, nt_buf_span(row));
    return *id;
}
