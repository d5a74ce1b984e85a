#include "lib/runtime/method.h"

#include "lib/base/text.h"

/* Deeply generic names can be enormous. Three of these still fit one event as UTF-16. */
#define PART_SIZE_MAX 8192

void nt_name_pool_deinit(nt_name_pool *pool) {
    nt_dict_deinit(&pool->names);
    nt_dict_deinit(&pool->locations);
    nt_buf_deinit(&pool->scratch);
}

/* The key is the token, then the three parts as C strings. */
static nt_method_name *intern(nt_name_pool *pool, uint32_t token, const nt_span parts[3],
                              void (*put_part)(nt_buf *out, nt_span text)) {
    nt_buf *key = &pool->scratch;

    nt_buf_clear(key);
    nt_buf_put_u32(key, token);
    for (size_t i = 0; i < 3; i++) {
        size_t start = key->size;

        put_part(key, parts[i]);
        key->size = nt_text_prefix(nt_buf_span(key), start + PART_SIZE_MAX).size;
        nt_buf_put_u8(key, 0);
    }

    nt_method_name *name =
        key->failed ? NULL : nt_dict_insert(&pool->names, nt_buf_span(key), sizeof(*name));
    if (!name)
        return NULL;
    name->pool = pool;
    return nt_method_name_ref(name);
}

nt_method_name *nt_method_name_intern(nt_name_pool *pool, uint32_t token, const nt_span parts[3]) {
    return intern(pool, token, parts, nt_text_from_utf16);
}

nt_method_name *nt_method_name_intern_utf8(nt_name_pool *pool, const nt_span parts[3]) {
    return intern(pool, 0, parts, nt_text_clean);
}

nt_method_name *nt_method_name_ref(nt_method_name *name) {
    name->refs++;
    return name;
}

void nt_method_name_unref(nt_method_name *name) {
    if (name && --name->refs == 0)
        nt_dict_remove(&name->pool->names, name);
}

uint32_t nt_method_name_token(const nt_method_name *name) {
    uint32_t token;

    memcpy(&token, nt_dict_key(name).data, sizeof(token));
    return token;
}

nt_method_parts nt_method_name_parts(const nt_method_name *name) {
    nt_method_parts parts = {.token = nt_method_name_token(name)};

    parts.type = (const char *)nt_dict_key(name).data + sizeof(parts.token);
    parts.name = parts.type + strlen(parts.type) + 1;
    parts.signature = parts.name + strlen(parts.name) + 1;
    return parts;
}

size_t nt_method_name_size(const nt_method_name *name) {
    return nt_dict_key(name).size;
}

void nt_method_name_format(nt_buf *out, const nt_method_name *name) {
    nt_method_parts parts = nt_method_name_parts(name);
    const char *list = strchr(parts.signature, '(');

    nt_buf_put_text(out, parts.type);
    if (*parts.type)
        nt_buf_put_u8(out, '.');
    nt_buf_put_text(out, parts.name);
    if (list)
        nt_buf_put_text(out, list);
}
