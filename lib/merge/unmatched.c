#include "lib/merge/unmatched.h"

#include "lib/decode/layout.h"

/* Names come from the input, so what is kept of each kind is bounded. */
#define NAMES_SIZE_MAX NT_MIB

int nt_unmatched_init(nt_unmatched *unmatched, const nt_selection *selection) {
    const nt_patterns *lists[NT_NAME_KINDS] = {
        [NT_NAME_KIND_SERVICE] = &selection->services,
        [NT_NAME_KIND_PROVIDER] = &selection->providers,
        [NT_NAME_KIND_EVENT] = &selection->events,
    };

    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++)
        lists[NT_NAME_KIND_LABEL + label] = &selection->labels[label];
    *unmatched = (nt_unmatched){.by_process = selection->services.count ||
                                              nt_selection_limits_labels(selection)};
    for (nt_name_kind kind = 0; kind < NT_NAME_KINDS; kind++) {
        for (size_t i = 0; i < lists[kind]->count; i++)
            if (!NT_ARRAY_PUSH(&unmatched->patterns[kind], lists[kind]->items[i]))
                return -ENOMEM;
        unmatched->left += lists[kind]->count;
    }
    return 0;
}

void nt_unmatched_deinit(nt_unmatched *unmatched) {
    for (nt_name_kind kind = 0; kind < NT_NAME_KINDS; kind++) {
        free(unmatched->patterns[kind].items);
        nt_dict_deinit(&unmatched->names[kind]);
    }
    for (size_t i = 0; i < NT_UNMATCHED_TYPES_KEPT; i++)
        nt_metadata_unref(unmatched->types[i]);
    nt_map_deinit(&unmatched->processes);
    nt_buf_deinit(&unmatched->scratch);
    *unmatched = (nt_unmatched){0};
}

/* Drops the patterns that match. An event goes by several names, so it is given as its `type`. */
static void match(nt_unmatched *unmatched, nt_name_kind kind, const char *name,
                  const nt_metadata *type) {
    char **items = unmatched->patterns[kind].items;
    size_t kept = 0;

    for (size_t i = 0; i < unmatched->patterns[kind].count; i++) {
        const nt_patterns one = {.items = &items[i], .count = 1};

        if (type ? !nt_patterns_take_event(&one, nt_patterns_match, type)
                 : !nt_patterns_match(&one, name))
            items[kept++] = items[i];
    }
    unmatched->left -= unmatched->patterns[kind].count - kept;
    unmatched->patterns[kind].count = kept;
}

static int see_name(nt_unmatched *unmatched, nt_name_kind kind, const char *name,
                    const nt_metadata *type) {
    nt_dict *names = &unmatched->names[kind];

    if (*name || type)
        match(unmatched, kind, name, type);
    if (!*name || names->bytes > NAMES_SIZE_MAX)
        return 0;
    return nt_dict_insert(names, nt_span_of(name), 0) ? 0 : -ENOMEM;
}

static int see_type(nt_unmatched *unmatched, const nt_metadata *type) {
    int r = see_name(unmatched, NT_NAME_KIND_PROVIDER, type->provider, NULL);

    return r < 0 ? r : see_name(unmatched, NT_NAME_KIND_EVENT, nt_layout_of(type).name, type);
}

static int see_labels(nt_unmatched *unmatched, const char *const *labels) {
    int r = 0;

    for (nt_process_label label = 0; r >= 0 && label < NT_PROCESS_LABELS; label++)
        if (unmatched->patterns[NT_NAME_KIND_LABEL + label].count)
            r = see_name(unmatched, NT_NAME_KIND_LABEL + label, labels[label] ?: "", NULL);
    return r;
}

static int see_unit(nt_unmatched *unmatched, const char *unit) {
    NT_CLEANUP(nt_buf_deinit) nt_buf stem = {0};

    if (*unit) {
        nt_buf_put_span(&stem, nt_unit_stem(unit));
        match(unmatched, NT_NAME_KIND_SERVICE, nt_buf_text(&stem), NULL);
    }
    return nt_buf_status(&stem) ?: see_name(unmatched, NT_NAME_KIND_SERVICE, unit, NULL);
}

/* These are the names by which filter.c selects a process. */
static int see_process(nt_unmatched *unmatched, const nt_record *record) {
    const nt_process *process = nt_record_process(record);
    const char *name = nt_process_name(process);
    nt_recorder_event event;
    int r = 0;

    if (*name && !nt_map_find(&unmatched->processes, process->serial))
        r = nt_map_insert(&unmatched->processes, process->serial)
                ? see_name(unmatched, NT_NAME_KIND_SERVICE, name, NULL)
                      ?: see_labels(unmatched, (const char *const *)process->labels.values)
                : -ENOMEM;
    if (r < 0 || !nt_record_is_from_recorder(record))
        return r;
    r = nt_recorder_event_read(record->metadata, nt_record_payload(record), &unmatched->scratch,
                               &event);
    if (r <= 0 || (r = see_labels(unmatched, event.labels)) < 0)
        return r;
    if (event.kind == NT_RECORDER_RELABEL)
        r = see_name(unmatched, NT_NAME_KIND_SERVICE, event.labels[NT_PROCESS_SERVICE], NULL);
    return r < 0 ? r : see_unit(unmatched, event.labels[NT_PROCESS_UNIT]);
}

int nt_unmatched_see_labels(nt_unmatched *unmatched, const char *const labels[NT_PROCESS_LABELS]) {
    return see_name(unmatched, NT_NAME_KIND_SERVICE, labels[NT_PROCESS_SERVICE] ?: "", NULL)
               ?: see_labels(unmatched, labels) ?: see_unit(unmatched, labels[NT_PROCESS_UNIT] ?: "");
}

int nt_unmatched_see(nt_unmatched *unmatched, const nt_record *record) {
    /* A count of lost events has no type, but `print` shows and selects it as this one. */
    static const nt_metadata lost = {
        .known_provider = NT_PROVIDER_NETTRACED,
        .provider = NT_NAME_NETTRACED,
        .name = "Lost",
    };
    nt_metadata *type = record->metadata;
    nt_metadata **slot =
        &unmatched->types[(uintptr_t)type / sizeof(*type) % NT_UNMATCHED_TYPES_KEPT];
    int r = unmatched->by_process ? see_process(unmatched, record) : 0;

    if (r < 0 || !type)
        return r < 0 ? r : see_type(unmatched, &lost);
    if (*slot == type)
        return 0;
    nt_metadata_unref(*slot);
    *slot = nt_metadata_ref(type);
    return see_type(unmatched, type);
}
