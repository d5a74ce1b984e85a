#include "conf/section.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>

static void *field_of(conf_section *section, const conf_key *key) {
    return (char *)section + key->offset;
}

static int apply_preset(conf_section *section, const conf_key *key, nt_error *error) {
    conf_value value = {.key = key, .text = strdup(key->preset)};
    int r = value.text ? key->type->parse(&value, field_of(section, key), error)
                       : nt_fail_memory(error);

    free(value.text);
    return r;
}

int conf_section_new(conf_section **out, const conf_kind *kind, const char *name, nt_error *error) {
    conf_section *section = calloc(1, kind->size);
    int r = 0;

    if (!section)
        return nt_fail_memory(error);
    section->kind = kind;
    section->name = name ? strdup(name) : NULL;
    section->key_places = calloc(kind->key_count + 1, sizeof(conf_place));
    if ((name && !section->name) || !section->key_places)
        r = nt_fail_memory(error);
    for (size_t i = 0; r >= 0 && i < kind->key_count; i++)
        if (kind->keys[i].preset)
            r = apply_preset(section, &kind->keys[i], error);
    if (r < 0) {
        conf_section_free(section);
        return r;
    }
    *out = section;
    return 0;
}

void conf_section_free(conf_section *section) {
    const conf_kind *kind = section->kind;

    if (kind->deinit)
        kind->deinit(section);
    for (size_t i = 0; i < kind->key_count; i++)
        if (kind->keys[i].type->clear)
            kind->keys[i].type->clear(field_of(section, &kind->keys[i]));
    free(section->key_places);
    free(section->name);
    free(section);
}

const conf_key *conf_kind_key(const conf_kind *kind, const char *name) {
    for (size_t i = 0; i < kind->key_count; i++)
        if (conf_same_word(kind->keys[i].name, name))
            return &kind->keys[i];
    return NULL;
}

static int refuse_key(const conf_kind *kind, const char *name, nt_error *error) {
    conf_guess guess = {.word = name};

    for (size_t i = 0; i < kind->key_count; i++)
        conf_guess_offer(&guess, kind->keys[i].name);
    for (const conf_kind *const *other = conf_kinds; *other; other++)
        if (conf_kind_key(*other, name) && (!guess.best || guess.distance > 1))
            return nt_fail(error, -EINVAL, "[%s] has no key '%s'; it belongs under [%s%s]",
                           kind->name, name, (*other)->name, (*other)->named ? " NAME" : "");
    if (guess.best)
        return nt_fail(error, -EINVAL, "[%s] has no key '%s'; did you mean '%s'?", kind->name, name,
                       guess.best);
    return nt_fail(error, -EINVAL, "[%s] has no key '%.60s'; nettraced.conf(5) lists its keys",
                   kind->name, name);
}

int conf_section_set(conf_section *section, const char *name, conf_value value, nt_error *error) {
    const conf_kind *kind = section->kind;
    const conf_key *key = conf_kind_key(kind, name);

    if (!key)
        return kind->set_other ? kind->set_other(section, name, &value, error)
                               : refuse_key(kind, name, error);

    const conf_type *type = key->type;
    conf_place *before = &section->key_places[key - kind->keys];
    bool empty = *value.text == '\0';

    if (!type->repeats && value.place.layer == CONF_LAYER_FILE &&
        before->source == value.place.source)
        return nt_fail(error, -EINVAL, "%s is already set on line %u; keep one of the two",
                       key->name, before->line);
    if (empty && !type->clear)
        return nt_fail(error, -EINVAL, "%s has no value; give one, or leave it out", key->name);
    if (type->clear && (empty || !type->repeats || before->layer != value.place.layer))
        type->clear(field_of(section, key));
    *before = value.place;
    value.key = key;

    int r = empty ? 0 : type->parse(&value, field_of(section, key), error);
    if (r < 0 && value.place.layer == CONF_LAYER_FILE)
        return nt_error_prefix(error, r, "%s", key->name);
    return r;
}

static conf_place place_of(const conf_section *section, const char *name) {
    const conf_key *key = conf_kind_key(section->kind, name);

    assert(key);
    return section->key_places[key - section->kind->keys];
}

conf_layer conf_section_layer(const conf_section *section, const char *key) {
    return place_of(section, key).layer;
}

int conf_error_at(conf_place place, int code, nt_error *error) {
    if (place.layer == CONF_LAYER_FILE)
        return nt_error_prefix(error, code, "%s:%u", place.source, place.line);
    if (place.layer == CONF_LAYER_FLAG)
        return nt_error_prefix(error, code, "%s", place.source);
    return code;
}

int conf_error_at_key(const conf_section *section, const char *key, int code, nt_error *error) {
    bool set = key && conf_section_layer(section, key) != CONF_LAYER_DEFAULT;

    return conf_error_at(set ? place_of(section, key) : section->place, code, error);
}

int conf_section_fail(const conf_section *section, const char *key, nt_error *error,
                      const char *format, ...) {
    va_list arguments;

    va_start(arguments, format);
    if (error)
        vsnprintf(error->message, sizeof(error->message), format, arguments);
    va_end(arguments);
    return conf_error_at_key(section, key, -EINVAL, error);
}
