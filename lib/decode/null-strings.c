#include "lib/decode/null-strings.h"

#include <strings.h>

#include "lib/decode/layout.h"
#include "lib/nettrace/payload.h"

#define LOGGING "Microsoft-Extensions-Logging"

static const struct omission {
    const char *provider;
    const char *event;
    const char *field; /* This is the first of the strings that are null together. */
    size_t count;
} omissions[] = {
    /* On .NET Core 3.1, a message whose EventId has no name. */
    {LOGGING, "FormattedMessage", "EventName", 1},
    {LOGGING, "MessageJson", "EventName", 1},
    /* On .NET 5, a handler that found no assembly. */
    {NT_NAME_RUNTIME, "AssemblyLoader/AssemblyLoadContextResolvingHandlerInvoked",
     "ResultAssemblyName", 2},
    {NT_NAME_RUNTIME, "AssemblyLoader/AppDomainAssemblyResolveHandlerInvoked", "ResultAssemblyName",
     2},
    {NT_NAME_RUNTIME, "AssemblyLoader/AssemblyLoadFromResolveHandlerInvoked",
     "ComputedRequestedAssemblyPath", 1},
};

static const struct omission *find_omission(const nt_metadata *metadata) {
    const char *event = nt_layout_of(metadata).name;

    for (size_t i = 0; i < NT_COUNT(omissions); i++)
        if (strcmp(omissions[i].event, event) == 0 &&
            strcasecmp(omissions[i].provider, metadata->provider) == 0)
            return &omissions[i];
    return NULL;
}

bool nt_null_strings_apply(const nt_metadata *metadata) {
    return find_omission(metadata);
}

/* Returns how many bytes of the payload the fields take, or an error if it is too short. */
static int size_of(nt_fields fields, nt_span payload) {
    return nt_payload_walk(fields, payload, NT_LAYOUT_POINTER_SIZE, NULL, NULL);
}

int nt_null_strings_restore(const nt_metadata *metadata, nt_span payload, nt_buf *out) {
    const struct omission *omission = find_omission(metadata);
    nt_fields fields = nt_layout_of(metadata).fields;
    nt_fields before = {fields.items, 0};
    size_t start = out->size;

    if (!omission || size_of(fields, payload) >= 0)
        return 0;
    while (before.count < fields.count &&
           strcmp(fields.items[before.count].name, omission->field) != 0)
        before.count++;

    int offset = before.count < fields.count ? size_of(before, payload) : -ENOENT;
    if (offset <= 0)
        return 0;
    nt_buf_put(out, payload.data, (size_t)offset);
    for (size_t i = 0; i < omission->count; i++)
        nt_buf_put_u16(out, 0);
    nt_buf_put(out, payload.data + offset, payload.size - (size_t)offset);
    if (out->failed)
        return -ENOMEM;

    nt_span restored = {out->data + start, out->size - start};
    if (size_of(fields, restored) == (int)restored.size)
        return 1;
    out->size = start;
    return 0;
}
