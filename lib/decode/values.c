#include "lib/decode/values.h"

#include "lib/base/text.h"
#include "lib/nettrace/format.h"

struct search {
    const char *const *names;
    nt_value *values;
    size_t count;
    const char **objects; /* These name the `depth` objects that the walk is inside. */
    size_t depth;
    size_t arrays;
};

static bool is_at(const struct search *search, const char *path, const char *name) {
    for (size_t i = 0; i < search->depth; i++) {
        size_t size = strlen(search->objects[i]);

        if (strncmp(path, search->objects[i], size) != 0 || path[size] != '.')
            return false;
        path += size + 1;
    }
    return path[0] == name[0] && strcmp(path, name) == 0;
}

static int visit(void *context, const nt_value *value) {
    struct search *search = context;

    if (value->kind == NT_VALUE_BEGIN_ARRAY || value->kind == NT_VALUE_END_ARRAY) {
        search->arrays += value->kind == NT_VALUE_BEGIN_ARRAY ? 1 : (size_t)-1;
    } else if (search->arrays) {
        return 0;
    } else if (value->kind == NT_VALUE_BEGIN_OBJECT) {
        if (search->depth > NT_LIMIT_NESTING)
            return -E2BIG;
        search->objects[search->depth++] = value->field->name;
    } else if (value->kind == NT_VALUE_END_OBJECT) {
        search->depth--;
    } else {
        for (size_t i = 0; i < search->count; i++)
            if (!search->values[i].field && is_at(search, search->names[i], value->field->name))
                search->values[i] = *value;
    }
    return 0;
}

bool nt_values_get(nt_fields fields, nt_span payload, const char *const *names, nt_value *values,
                   size_t count) {
    const char *objects[NT_LIMIT_NESTING + 1];
    struct search search = {.names = names, .values = values, .count = count, .objects = objects};

    memset(values, 0, count * sizeof(*values));
    if (nt_payload_walk(fields, payload, NT_LAYOUT_POINTER_SIZE, visit, &search) >= 0)
        return true;
    memset(values, 0, count * sizeof(*values));
    return false;
}

uint64_t nt_value_number(const nt_value *value, uint64_t fallback) {
    bool integral = value->kind == NT_VALUE_BOOL || value->kind == NT_VALUE_SIGNED ||
                    value->kind == NT_VALUE_UNSIGNED;
    return value->field && integral ? value->number : fallback;
}

double nt_value_real(const nt_value *value, double fallback) {
    switch (value->kind) {
    case NT_VALUE_REAL:
        return value->real;
    case NT_VALUE_SIGNED:
        return (double)value->integer;
    case NT_VALUE_UNSIGNED:
        return (double)value->number;
    default:
        return fallback;
    }
}

bool nt_value_text(const nt_value *value, nt_buf *out) {
    if (value->kind == NT_VALUE_UTF16)
        nt_text_from_utf16(out, value->bytes);
    else if (value->kind == NT_VALUE_UTF8)
        nt_text_clean(out, value->bytes);
    else
        return false;
    return true;
}

static nt_value find(nt_fields fields, nt_span payload, const char *name) {
    nt_value value;

    nt_values_get(fields, payload, &name, &value, 1);
    return value;
}

double nt_values_real(nt_fields fields, nt_span payload, const char *name, double fallback) {
    nt_value value = find(fields, payload, name);
    return nt_value_real(&value, fallback);
}

bool nt_values_text(nt_fields fields, nt_span payload, const char *name, nt_buf *out) {
    nt_value value = find(fields, payload, name);
    return nt_value_text(&value, out);
}
