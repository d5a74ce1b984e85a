#include "lib/heap/type-names.h"

#include "lib/base/text.h"

#define IDS_MAX 500000
#define TEXTS_SIZE_MAX (64 * NT_MIB)
#define NAME_SIZE_MAX 2048

/* ModuleID, TypeNameID, Flags and CorElementType lie between a type's id and its name. */
#define DETAILS_SIZE 17

void nt_heap_type_names_deinit(nt_heap_type_names *names) {
    nt_map_deinit(&names->by_id);
    nt_dict_deinit(&names->texts);
}

int nt_heap_type_names_take(nt_heap_type_names *names, nt_span payload) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    nt_cursor cursor = nt_cursor_over(payload.data, payload.size);
    uint32_t count = nt_cursor_u32(&cursor);

    nt_cursor_u16(&cursor); /* ClrInstanceID */
    for (; count && names->by_id.count < IDS_MAX && names->texts.bytes < TEXTS_SIZE_MAX; count--) {
        uint64_t id = nt_cursor_u64(&cursor);

        nt_cursor_take(&cursor, DETAILS_SIZE);
        nt_buf_clear(&text);
        nt_text_from_utf16(&text, nt_cursor_utf16(&cursor));
        nt_cursor_take(&cursor, (size_t)nt_cursor_u32(&cursor) * sizeof(id)); /* its arguments */
        if (cursor.failed || text.failed)
            break;
        if (!text.size)
            continue;

        /* An id is used again once its assembly has been unloaded, so the latest name holds. */
        const void *stored =
            nt_dict_insert(&names->texts, nt_text_prefix(nt_buf_span(&text), NAME_SIZE_MAX), 0);
        nt_map_entry *entry = stored ? nt_map_insert(&names->by_id, id) : NULL;
        if (!entry)
            return -ENOMEM;
        entry->pointer = (void *)nt_dict_key(stored).data;
    }
    return nt_buf_status(&text);
}
