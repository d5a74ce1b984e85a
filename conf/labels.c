/* [labels]: the operator's own names and values for this host. */
#include "conf/conf.h"

#include <ctype.h>

#define LABELS_MAX 32
#define VALUE_MAX_SIZE 256

static bool is_label_name(const char *name) {
    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '_')
            return false;
    return isalpha((unsigned char)*name);
}

static conf_label *find_label(conf_labels *labels, const char *name) {
    for (size_t i = 0; i < labels->list.count; i++)
        if (conf_same_word(labels->list.items[i].name, name))
            return &labels->list.items[i];
    return NULL;
}

static conf_label *add_label(conf_labels *labels, const char *name) {
    char *copy = NT_ARRAY_RESERVE(&labels->list, labels->list.count + 1) ? strdup(name) : NULL;

    if (!copy)
        return NULL;
    for (char *at = copy; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    labels->list.items[labels->list.count] = (conf_label){.name = copy};
    return &labels->list.items[labels->list.count++];
}

static int set_label(conf_section *section, const char *name, const conf_value *value,
                     nt_error *error) {
    conf_labels *labels = (conf_labels *)section;
    conf_label *label = find_label(labels, name);

    if (!is_label_name(name))
        return nt_fail(error, -EINVAL,
                       "'%s' cannot name a label; use a letter, then letters, digits and '_'",
                       name);
    if (!*value->text || strlen(value->text) > VALUE_MAX_SIZE)
        return nt_fail(error, -EINVAL, "label %s needs a value of 1 to %d bytes", name,
                       VALUE_MAX_SIZE);
    if (label && label->place.source == value->place.source)
        return nt_fail(error, -EINVAL, "%s is already set on line %u; keep one of the two", name,
                       label->place.line);
    if (!label && labels->list.count == LABELS_MAX)
        return nt_fail(error, -E2BIG, "there are more than %d labels; remove some", LABELS_MAX);
    if (!label)
        label = add_label(labels, name);
    if (!label)
        return nt_fail_memory(error);
    free(label->value);
    label->value = strdup(value->text);
    label->place = value->place;
    return label->value ? 0 : nt_fail_memory(error);
}

static void deinit(conf_section *section) {
    conf_labels *labels = (conf_labels *)section;

    for (size_t i = 0; i < labels->list.count; i++) {
        free(labels->list.items[i].name);
        free(labels->list.items[i].value);
    }
    free(labels->list.items);
}

const conf_kind conf_labels_kind = {
    .name = "labels",
    .size = sizeof(conf_labels),
    .offset = offsetof(conf, labels),
    .set_other = set_label,
    .deinit = deinit,
};
