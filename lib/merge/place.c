#include "lib/merge/place.h"

#include <errno.h>
#include <stdlib.h>

/* These are the processes of one name. */
struct group {
    nt_place first, first_pod;
    bool differ, differ_in_namespace, differ_in_container;
};

static bool differs(const char *a, const char *b) {
    return strcmp(a, b) != 0;
}

nt_place nt_place_of(const nt_process_labels *labels, nt_place_scope scope) {
    char *const *values = labels->values;
    bool of_service = scope == NT_PLACE_OF_SERVICE;
    const char *unit = nt_process_labels_get(labels, NT_PROCESS_UNIT);
    nt_place place = {"", "", ""};

    if (of_service && values[NT_PROCESS_SERVICE] && values[NT_PROCESS_ASSEMBLY] &&
        differs(values[NT_PROCESS_SERVICE], values[NT_PROCESS_ASSEMBLY]))
        return place;
    if (values[NT_PROCESS_POD])
        return (nt_place){nt_process_labels_get(labels, NT_PROCESS_NAMESPACE),
                          (of_service ? values[NT_PROCESS_WORKLOAD] : NULL)
                              ?: values[NT_PROCESS_POD],
                          nt_process_labels_get(labels, NT_PROCESS_CONTAINER_NAME)};
    if (values[NT_PROCESS_CONTAINER_NAME])
        place.name = values[NT_PROCESS_CONTAINER_NAME];
    else if (!of_service)
        place.name = values[NT_PROCESS_CONTAINER] ?: unit;
    else if (nt_span_ends_with(nt_span_of(unit), ".service"))
        place.name = unit;
    return place;
}

void nt_place_put_service_key(nt_buf *out, const nt_process_labels *labels) {
    nt_place place = nt_place_of(labels, NT_PLACE_OF_SERVICE);
    const char *parts[] = {nt_process_labels_get(labels, NT_PROCESS_SERVICE), place.namespace,
                           place.name, place.container};

    for (size_t i = 0; i < NT_COUNT(parts); i++)
        nt_buf_put(out, parts[i], strlen(parts[i]) + 1);
}

/* Returns whether the text is the name, alone or with a slash and the container. */
static bool names_the_rest(nt_span text, nt_place place) {
    return *place.name && nt_span_skip(&text, place.name) &&
           (!text.size ||
            (*place.container && nt_span_skip(&text, "/") && nt_span_is(text, place.container)));
}

bool nt_place_is_called(const nt_process_labels *labels, const char *text) {
    static const nt_process_label others[] = {NT_PROCESS_WORKLOAD, NT_PROCESS_CONTAINER_NAME,
                                              NT_PROCESS_CONTAINER, NT_PROCESS_UNIT};
    nt_place place = nt_place_of(labels, NT_PLACE_OF_PROCESS);
    nt_span rest = nt_span_of(text);

    for (size_t i = 0; i < NT_COUNT(others); i++)
        if (labels->values[others[i]] && !differs(labels->values[others[i]], text))
            return true;
    return names_the_rest(rest, place) ||
           (*place.namespace && nt_span_skip(&rest, place.namespace) && nt_span_skip(&rest, "/") &&
            names_the_rest(rest, place));
}

/* A process has no service until the configuration has decided about it. */
static nt_span name_of(const nt_process_labels *labels) {
    return nt_span_of(labels->values[NT_PROCESS_SERVICE]
                          ?: nt_process_labels_get(labels, NT_PROCESS_ASSEMBLY));
}

void nt_namesakes_deinit(nt_namesakes *namesakes) {
    nt_dict_deinit(&namesakes->by_name);
}

void nt_namesakes_add(nt_namesakes *namesakes, const nt_process_labels *labels) {
    struct group *group = nt_dict_insert(&namesakes->by_name, name_of(labels), sizeof(*group));
    nt_place place = nt_place_of(labels, namesakes->scope);

    namesakes->failed |= !group;
    if (!group)
        return;
    if (!group->first.name)
        group->first = place;
    group->differ |= differs(group->first.name, place.name) ||
                     differs(group->first.namespace, place.namespace) ||
                     differs(group->first.container, place.container);
    if (!*place.namespace)
        return;
    if (!group->first_pod.name)
        group->first_pod = place;
    group->differ_in_namespace |= differs(group->first_pod.namespace, place.namespace);
    group->differ_in_container |= differs(group->first_pod.container, place.container);
}

void nt_namesakes_put_place(const nt_namesakes *namesakes, nt_buf *out, const char *before,
                            const nt_process_labels *labels) {
    const struct group *group = nt_dict_find(&namesakes->by_name, name_of(labels));
    nt_place place = nt_place_of(labels, namesakes->scope);

    out->failed |= namesakes->failed;
    if (!group || !group->differ || !*place.name)
        return;
    nt_buf_put_text(out, before);
    if (group->differ_in_namespace && *place.namespace)
        nt_buf_printf(out, "%s/", place.namespace);
    nt_buf_put_text(out, place.name);
    if (group->differ_in_container && *place.container)
        nt_buf_printf(out, "/%s", place.container);
}

int nt_namesakes_set_place(const nt_namesakes *namesakes, char **place,
                           const nt_process_labels *labels) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    free(*place);
    *place = NULL;
    nt_namesakes_put_place(namesakes, &text, "", labels);
    if (!text.size && !text.failed)
        return 0;
    *place = nt_buf_steal_text(&text);
    return *place ? 0 : -ENOMEM;
}
