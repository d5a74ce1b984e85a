#include "lib/runtime/events.h"

#include <stdlib.h>

#include "lib/base/text.h"
#include "lib/decode/ids.h"
#include "lib/nettrace/format.h"

#define SKU_CORECLR 2

/* Where two rows share a role, the first is the one that we write. */
static const struct role_event {
    nt_provider provider;
    uint32_t id;
    nt_role role;
    uint64_t keywords;
} events[] = {
    {NT_PROVIDER_RUNTIME, NT_CLR_EXCEPTION_THROWN, NT_ROLE_EXCEPTION, 0},
    {NT_PROVIDER_RUNTIME, NT_CLR_METHOD_LOAD_VERBOSE, NT_ROLE_METHOD_LOAD, 0},
    {NT_PROVIDER_RUNTIME, NT_CLR_METHOD_UNLOAD_VERBOSE, NT_ROLE_METHOD_UNLOAD, 0},
    {NT_PROVIDER_RUNTIME, NT_CLR_MODULE_LOAD, NT_ROLE_MODULE_LOAD, 0},
    {NT_PROVIDER_RUNTIME, NT_CLR_MODULE_UNLOAD, NT_ROLE_MODULE_UNLOAD, 0},
    {NT_PROVIDER_RUNTIME, NT_CLR_R2R_ENTRY_POINT, NT_ROLE_ENTRY_POINT, 0},
    {NT_PROVIDER_RUNDOWN, NT_DC_METHOD_START_VERBOSE, NT_ROLE_METHOD_START, NT_KEYWORD_JIT},
    {NT_PROVIDER_RUNDOWN, NT_DC_METHOD_STOP_VERBOSE, NT_ROLE_METHOD_END, NT_KEYWORD_JIT},
    {NT_PROVIDER_RUNDOWN, NT_DC_MODULE_STOP, NT_ROLE_MODULE_RUNDOWN, NT_KEYWORD_LOADER},
    {NT_PROVIDER_RUNDOWN, NT_DC_MODULE_START, NT_ROLE_MODULE_RUNDOWN, NT_KEYWORD_LOADER},
    {NT_PROVIDER_RUNDOWN, NT_DC_RUNTIME, NT_ROLE_RUNTIME_INFO, 0},
    {NT_PROVIDER_EVENTPIPE, NT_EVENTPIPE_PROCESS_INFO, NT_ROLE_PROCESS_INFO, 0},
};

static const nt_field process_info_fields[] = {
    {.name = "CommandLine", .type = NT_TYPE_STRING16},
    {.name = "OSInformation", .type = NT_TYPE_STRING16},
    {.name = "ArchInformation", .type = NT_TYPE_STRING16},
};

nt_role nt_role_lookup(const nt_metadata *metadata) {
    for (size_t i = 0; i < NT_COUNT(events); i++)
        if (events[i].id == metadata->event_id && events[i].provider == metadata->known_provider)
            return events[i].role;
    return NT_ROLE_NONE;
}

nt_metadata *nt_role_metadata(nt_role role, uint8_t version) {
    const struct role_event *event = events;
    nt_metadata *metadata;

    while (event->role != role)
        event++;
    if (role == NT_ROLE_PROCESS_INFO)
        metadata = nt_metadata_new(NT_NAME_EVENTPIPE, event->id, "ProcessInfo",
                                   (nt_fields){process_info_fields, NT_COUNT(process_info_fields)});
    else
        metadata = nt_metadata_new(NT_NAME_RUNDOWN, event->id, "", (nt_fields){0});
    if (metadata) {
        metadata->keywords = event->keywords;
        metadata->level = NT_LEVEL_INFORMATIONAL;
        metadata->version = version;
    }
    return metadata;
}

int nt_method_event_read(nt_role role, nt_span payload, nt_name_pool *pool, nt_method *method) {
    nt_cursor cursor = nt_cursor_over(payload.data, payload.size);
    uint32_t token = 0;
    nt_span parts[3];

    *method = (nt_method){.id = nt_cursor_u64(&cursor), .flags = NT_METHOD_INFERRED};
    if (role != NT_ROLE_ENTRY_POINT) {
        method->module_id = nt_cursor_u64(&cursor);
        method->start = nt_cursor_u64(&cursor);
        method->size = nt_cursor_u32(&cursor);
        token = nt_cursor_u32(&cursor);
        method->flags = nt_cursor_u32(&cursor);
    }
    for (size_t i = 0; i < NT_COUNT(parts); i++)
        parts[i] = nt_cursor_utf16(&cursor);
    if (role == NT_ROLE_ENTRY_POINT)
        method->start = nt_cursor_u64(&cursor);
    if (cursor.failed || !method->start || method->start + method->size < method->start ||
        (role != NT_ROLE_ENTRY_POINT && !method->size))
        return -EBADMSG;
    method->name = nt_method_name_intern(pool, token, parts);
    return method->name ? 0 : -ENOMEM;
}

void nt_method_event_write(nt_buf *out, const nt_method *method) {
    nt_method_parts parts = nt_method_name_parts(method->name);

    nt_buf_put_u64(out, method->id);
    nt_buf_put_u64(out, method->module_id);
    nt_buf_put_u64(out, method->start);
    nt_buf_put_u32(out, method->size);
    nt_buf_put_u32(out, parts.token);
    nt_buf_put_u32(out, method->flags);
    nt_text_to_utf16(out, nt_span_of(parts.type));
    nt_text_to_utf16(out, nt_span_of(parts.name));
    nt_text_to_utf16(out, nt_span_of(parts.signature));
    nt_buf_put_u16(out, 0); /* ClrInstanceID */
}

bool nt_module_event_read(nt_span payload, uint64_t *id, nt_span *path) {
    nt_cursor cursor = nt_cursor_over(payload.data, payload.size);

    *id = nt_cursor_u64(&cursor);
    nt_cursor_u64(&cursor); /* AssemblyID */
    nt_cursor_u32(&cursor); /* ModuleFlags */
    nt_cursor_u32(&cursor); /* Reserved1 */
    *path = nt_cursor_utf16(&cursor);
    return !cursor.failed;
}

void nt_process_info_write(nt_buf *out, const char *command_line, const char *os,
                           const char *architecture) {
    nt_text_to_utf16(out, nt_span_of(command_line));
    nt_text_to_utf16(out, nt_span_of(os));
    nt_text_to_utf16(out, nt_span_of(architecture));
}

void nt_runtime_info_write(nt_buf *out, const char *version) {
    static const uint8_t no_guid[NT_GUID_SIZE];
    uint16_t numbers[4] = {0};

    for (size_t i = 0; i < 3; i++) {
        char *end;

        numbers[i] = (uint16_t)strtoul(version, &end, 10);
        version = *end == '.' ? end + 1 : "";
    }
    nt_buf_put_u16(out, 0); /* ClrInstanceID */
    nt_buf_put_u16(out, SKU_CORECLR);
    nt_buf_put(out, numbers, sizeof(numbers)); /* of the class library */
    nt_buf_put(out, numbers, sizeof(numbers)); /* of the virtual machine */
    nt_buf_put_u32(out, 0);                    /* StartupFlags */
    nt_buf_put_u8(out, 0);                     /* StartupMode */
    nt_buf_put_u16(out, 0);                    /* CommandLine */
    nt_buf_put(out, no_guid, sizeof(no_guid)); /* ComObjectGuid */
    nt_buf_put_u16(out, 0);                    /* RuntimeDllPath */
}

void nt_exception_event_redact(nt_buf *out, nt_span payload) {
    nt_cursor cursor = nt_cursor_over(payload.data, payload.size);

    nt_buf_put_span(out, nt_cursor_utf16(&cursor)); /* the type */
    nt_buf_put_u16(out, 0);
    nt_cursor_utf16(&cursor);
    nt_buf_put_u16(out, 0);
    nt_buf_put(out, cursor.at, nt_cursor_left(&cursor));
}
