#include "lib/runtime/events.h"

#include <stdlib.h>

#include "lib/base/text.h"
#include "lib/decode/ids.h"
#include "lib/runtime/universal.h"

#define SKU_CORECLR 2

/* Where two rows share a role, the first is the one that we write. */
static const struct role_event {
    nt_provider provider;
    uint32_t id;
    nt_role role;
    uint64_t keywords;
} events[] = {
    {NT_PROVIDER_RUNTIME, NT_CLR_METHOD_LOAD_VERBOSE, NT_ROLE_METHOD_LOAD, 0},
    {NT_PROVIDER_RUNTIME, NT_CLR_METHOD_UNLOAD_VERBOSE, NT_ROLE_METHOD_UNLOAD, 0},
    {NT_PROVIDER_RUNTIME, NT_CLR_MODULE_LOAD, NT_ROLE_MODULE_LOAD, 0},
    {NT_PROVIDER_RUNTIME, NT_CLR_MODULE_UNLOAD, NT_ROLE_MODULE_UNLOAD, 0},
    {NT_PROVIDER_RUNDOWN, NT_DC_METHOD_START_VERBOSE, NT_ROLE_METHOD_START, NT_KEYWORD_JIT},
    {NT_PROVIDER_RUNDOWN, NT_DC_METHOD_STOP_VERBOSE, NT_ROLE_METHOD_END, NT_KEYWORD_JIT},
    {NT_PROVIDER_RUNDOWN, NT_DC_MODULE_STOP, NT_ROLE_MODULE_RUNDOWN, NT_KEYWORD_LOADER},
    {NT_PROVIDER_RUNDOWN, NT_DC_MODULE_START, NT_ROLE_MODULE_RUNDOWN, NT_KEYWORD_LOADER},
    {NT_PROVIDER_RUNDOWN, NT_DC_METHOD_LOCATION, NT_ROLE_METHOD_LOCATION, NT_KEYWORD_JIT},
    {NT_PROVIDER_RUNDOWN, NT_DC_RUNTIME, NT_ROLE_RUNTIME_INFO, 0},
    {NT_PROVIDER_EVENTPIPE, NT_EVENTPIPE_PROCESS_INFO, NT_ROLE_PROCESS_INFO, 0},
    {NT_PROVIDER_UNIVERSAL_SYSTEM, NT_UNIVERSAL_EXISTING_PROCESS, NT_ROLE_EXISTING_PROCESS, 0},
    {NT_PROVIDER_UNIVERSAL_SYSTEM, NT_UNIVERSAL_PROCESS_CREATE, NT_ROLE_PROCESS_CREATE, 0},
    {NT_PROVIDER_UNIVERSAL_SYSTEM, NT_UNIVERSAL_MAPPING, NT_ROLE_MAPPING, 0},
    {NT_PROVIDER_UNIVERSAL_SYSTEM, NT_UNIVERSAL_MAPPING_METADATA, NT_ROLE_MAPPING_METADATA, 0},
    {NT_PROVIDER_UNIVERSAL_SYSTEM, NT_UNIVERSAL_SYMBOL, NT_ROLE_SYMBOL, 0},
};

static const nt_field process_info_fields[] = {
    {.name = "CommandLine", .type = NT_TYPE_STRING16},
    {.name = "OSInformation", .type = NT_TYPE_STRING16},
    {.name = "ArchInformation", .type = NT_TYPE_STRING16},
};

static const nt_field location_fields[] = {
    {.name = "ManagedPdbSignature", .type = NT_TYPE_GUID},
    {.name = "MethodToken", .type = NT_TYPE_U32},
    {.name = "Line", .type = NT_TYPE_U32},
    {.name = "File", .type = NT_TYPE_STRING16},
};

nt_role nt_role_lookup(const nt_metadata *metadata) {
    /* This runs for each event of the runtime. Unrolled, the table becomes a few comparisons. */
#pragma GCC unroll 32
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
    if (event->provider == NT_PROVIDER_UNIVERSAL_SYSTEM)
        metadata = nt_universal_metadata(event->id);
    else if (role == NT_ROLE_PROCESS_INFO)
        metadata = nt_metadata_new(NT_NAME_EVENTPIPE, event->id, "ProcessInfo",
                                   (nt_fields){process_info_fields, NT_COUNT(process_info_fields)});
    else if (role == NT_ROLE_METHOD_LOCATION)
        metadata = nt_metadata_new(NT_NAME_RUNDOWN, event->id, "NettracedMethodLocation",
                                   (nt_fields){location_fields, NT_COUNT(location_fields)});
    else
        metadata = nt_metadata_new(NT_NAME_RUNDOWN, event->id, "", (nt_fields){0});
    if (metadata) {
        metadata->keywords = event->keywords;
        metadata->level = NT_LEVEL_INFORMATIONAL;
        metadata->version = version;
    }
    return metadata;
}

int nt_method_event_read(nt_span payload, nt_name_pool *pool, nt_method *method) {
    nt_cursor cursor = nt_cursor_over(payload.data, payload.size);
    nt_span parts[3];

    *method = (nt_method){.id = nt_cursor_u64(&cursor)};
    method->module_id = nt_cursor_u64(&cursor);
    method->start = nt_cursor_u64(&cursor);
    method->size = nt_cursor_u32(&cursor);

    uint32_t token = nt_cursor_u32(&cursor);
    method->flags = nt_cursor_u32(&cursor) & ~NT_METHOD_NATIVE;
    for (size_t i = 0; i < NT_COUNT(parts); i++)
        parts[i] = nt_cursor_utf16(&cursor);
    if (cursor.failed || !method->start || method->start + method->size <= method->start)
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

bool nt_module_event_read(nt_span payload, uint64_t *id, nt_span *path, uint8_t pdb[NT_GUID_SIZE]) {
    nt_cursor cursor = nt_cursor_over(payload.data, payload.size);

    *id = nt_cursor_u64(&cursor);
    nt_cursor_u64(&cursor); /* AssemblyID */
    nt_cursor_u32(&cursor); /* ModuleFlags */
    nt_cursor_u32(&cursor); /* Reserved1 */
    *path = nt_cursor_utf16(&cursor);
    if (cursor.failed)
        return false;

    /* Before version 2, the event ends too soon, which gives zeros. */
    nt_cursor_utf16(&cursor); /* ModuleNativePath */
    nt_cursor_u16(&cursor);   /* ClrInstanceID */
    nt_cursor_copy(&cursor, pdb, NT_GUID_SIZE);
    return true;
}

void nt_module_event_write(nt_buf *out, uint64_t id, nt_span assembly) {
    nt_buf_put_u64(out, id);
    nt_buf_put_u64(out, 0); /* AssemblyID */
    nt_buf_put_u64(out, 0); /* ModuleFlags and Reserved1 */

    /* Readers drop a path's extension, which would otherwise be the last word of the name. */
    nt_text_to_utf16(out, assembly);
    out->size -= out->failed ? 0 : sizeof(uint16_t);
    nt_text_to_utf16(out, nt_span_of(".dll"));
    nt_buf_put_u16(out, 0); /* ModuleNativePath */
}

bool nt_location_event_read(nt_span payload, nt_location_key *key, uint32_t *line, nt_span *file) {
    nt_cursor cursor = nt_cursor_over(payload.data, payload.size);

    nt_cursor_copy(&cursor, key, sizeof(*key));
    *line = nt_cursor_u32(&cursor);
    *file = nt_cursor_utf16(&cursor);
    return !cursor.failed;
}

void nt_location_event_write(nt_buf *out, const nt_location_key *key, uint32_t line, nt_span file) {
    nt_buf_put(out, key, sizeof(*key));
    nt_buf_put_u32(out, line);
    nt_text_to_utf16(out, file);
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
