#include "lib/nettrace/metadata.h"

#include <stdlib.h>
#include <strings.h>

#include "lib/nettrace/payload.h"

static const char *const provider_names[] = {
    [NT_PROVIDER_RUNTIME] = NT_NAME_RUNTIME,
    [NT_PROVIDER_RUNDOWN] = NT_NAME_RUNDOWN,
    [NT_PROVIDER_PRIVATE] = NT_NAME_PRIVATE,
    [NT_PROVIDER_SAMPLER] = NT_NAME_SAMPLER,
    [NT_PROVIDER_EVENTPIPE] = NT_NAME_EVENTPIPE,
    [NT_PROVIDER_NETTRACED] = NT_NAME_NETTRACED,
    [NT_PROVIDER_UNIVERSAL_SYSTEM] = NT_NAME_UNIVERSAL_SYSTEM,
};

/* Readers derive a provider's GUID from its name in upper case, so case tells none apart. */
static nt_provider recognise(const char *provider, const char *name) {
    for (size_t i = NT_PROVIDER_OTHER + 1; i < NT_COUNT(provider_names); i++)
        if (strcasecmp(provider, provider_names[i]) == 0)
            return (nt_provider)i;
    if (strcasecmp(provider, NT_NAME_UNIVERSAL_EVENTS) == 0 &&
        strcmp(name, NT_NAME_CPU_SAMPLE) == 0)
        return NT_PROVIDER_UNIVERSAL_CPU;
    return NT_PROVIDER_OTHER;
}

void nt_fields_free(nt_fields *fields) {
    nt_field *items = (nt_field *)fields->items;

    for (size_t i = 0; i < fields->count; i++) {
        free((char *)items[i].name);
        nt_fields_free(&items[i].children);
    }
    free(items);
    *fields = (nt_fields){0};
}

void nt_fields_visit(nt_fields fields, void (*visit)(nt_field *field, void *context),
                     void *context) {
    for (size_t i = 0; i < fields.count; i++) {
        visit((nt_field *)&fields.items[i], context);
        nt_fields_visit(fields.items[i].children, visit, context);
    }
}

/* On failure `copy` is left half built, which nt_fields_free() accepts. */
static bool copy_fields(nt_fields *copy, nt_fields fields) {
    if (!fields.count)
        return true;

    nt_field *items = calloc(fields.count, sizeof(*items));
    if (!items)
        return false;
    *copy = (nt_fields){items, fields.count};
    for (size_t i = 0; i < fields.count; i++) {
        const nt_field *field = &fields.items[i];

        items[i].name = strdup(field->name ? field->name : "");
        items[i].type = field->type;
        items[i].length = field->length;
        if (!items[i].name || !copy_fields(&items[i].children, field->children))
            return false;
    }
    return true;
}

nt_metadata *nt_metadata_new(const char *provider, uint32_t event_id, const char *name,
                             nt_fields fields) {
    nt_metadata *metadata = calloc(1, sizeof(*metadata));

    if (!metadata)
        return NULL;
    metadata->refs = 1;
    metadata->known_provider = recognise(provider, name);
    metadata->event_id = event_id;
    metadata->opcode = NT_NO_OPCODE;
    metadata->provider = strdup(provider);
    metadata->name = strdup(name);
    if (!metadata->provider || !metadata->name || !copy_fields(&metadata->fields, fields)) {
        nt_metadata_free(metadata);
        return NULL;
    }
    return metadata;
}

nt_metadata *nt_metadata_clone(const nt_metadata *metadata) {
    nt_metadata *clone =
        nt_metadata_new(metadata->provider, metadata->event_id, metadata->name, metadata->fields);

    if (!clone)
        return NULL;
    clone->keywords = metadata->keywords;
    clone->version = metadata->version;
    clone->level = metadata->level;
    clone->opcode = metadata->opcode;
    clone->value_unit = metadata->value_unit;
    nt_buf_put_span(&clone->options, nt_buf_span(&metadata->options));
    if (clone->options.failed) {
        nt_metadata_free(clone);
        return NULL;
    }
    return clone;
}

void nt_metadata_free(void *object) {
    nt_metadata *metadata = object;

    free((char *)metadata->provider);
    free((char *)metadata->name);
    nt_fields_free(&metadata->fields);
    nt_buf_deinit(&metadata->options);
    free(metadata);
}

static void add_field_memory(nt_field *field, void *context) {
    *(size_t *)context += 2 * sizeof(*field) + (field->name ? strlen(field->name) : 0);
}

size_t nt_metadata_memory(const nt_metadata *metadata) {
    size_t size = 2 * sizeof(*metadata) + strlen(metadata->provider) + strlen(metadata->name) +
                  metadata->options.capacity;

    nt_fields_visit(metadata->fields, add_field_memory, &size);
    return size;
}

/* v5 has no Boolean8, and an unused `length` remembers the doubles, so narrowing can be undone. */
static void narrow(nt_field *field, void *context NT_UNUSED) {
    if (field->type == NT_TYPE_BOOL32) {
        field->type = NT_TYPE_BOOL8;
    } else if (field->type == NT_TYPE_DECIMAL) {
        field->type = NT_TYPE_F64;
        field->length = 1;
    }
}

static void undo_narrow(nt_field *field, void *context NT_UNUSED) {
    if (field->type == NT_TYPE_BOOL8)
        field->type = NT_TYPE_BOOL32;
    else if (field->type == NT_TYPE_F64 && field->length)
        field->type = NT_TYPE_DECIMAL;
}

static int require_plain_booleans(void *context NT_UNUSED, const nt_value *value) {
    return value->kind == NT_VALUE_BOOL && value->number > 1 ? -EBADMSG : 0;
}

static bool fits(const nt_metadata *metadata, nt_span payload) {
    return nt_payload_walk(metadata->fields, payload, sizeof(uint64_t), require_plain_booleans,
                           NULL) == (int)payload.size;
}

void nt_metadata_settle(nt_metadata *metadata, nt_span payload) {
    metadata->unsettled = false;
    if (fits(metadata, payload))
        return;
    nt_fields_visit(metadata->fields, narrow, NULL);
    if (!fits(metadata, payload))
        nt_fields_visit(metadata->fields, undo_narrow, NULL);
}
