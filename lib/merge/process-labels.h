/*
 * The labels that say who a process is. Each is a row of one table, by which the daemon's processes
 * pass it on, files store it, and commands show it. A new label needs only its row, and the code
 * that finds its value.
 */
#pragma once

#include "lib/base/json.h"

typedef enum nt_process_label {
    NT_PROCESS_SERVICE, /* Its name: the assembly's, unless the configuration gives another. */
    NT_PROCESS_ASSEMBLY,
    NT_PROCESS_UNIT,
    NT_PROCESS_CONTAINER,      /* The first 12 digits of the container's id. */
    NT_PROCESS_CONTAINER_NAME, /* In Kubernetes, this is its name within the pod. */
    NT_PROCESS_IMAGE,          /* As the runtime spells it: "example.com/team/shop:1.4". */
    NT_PROCESS_POD,
    NT_PROCESS_NAMESPACE, /* The pod's, in Kubernetes. */
    NT_PROCESS_WORKLOAD,  /* The name of the Deployment, Job or the like that made the pod. */
    NT_PROCESS_USER,
    NT_PROCESS_RUNTIME,
    NT_PROCESS_VERSION, /* The application's: "1.4.2@5e1c77ab". A Relabel brings it. */
    NT_PROCESS_LABELS,
} nt_process_label;

/* Every label is in the events Attach and Relabel, and in `ps --json`. These are further places. */
enum {
    NT_SHOWN_IN_PS = 1 << 0,          /* It always has a column. */
    NT_SHOWN_IN_PS_IF_KNOWN = 1 << 1, /* It has a column if some process has the label. */
    NT_SHOWN_IN_REPORTS = 1 << 2,
    NT_SHOWN_IN_SUMMARIES = 1 << 3, /* Processes that differ in it get separate lines. */
    NT_SHOWN_AS_PLACE = 1 << 4,     /* A line of a summary lists it, and so does an info metric. */
};

typedef struct nt_process_label_info {
    const char *key;   /* The name in JSON. */
    const char *field; /* The name in recorder events. */
    const char *title; /* The name for people, as within a sentence. */
    unsigned shown;
} nt_process_label_info;

extern const nt_process_label_info nt_process_label_table[NT_PROCESS_LABELS];

/* Owns its values, which are NULL if unknown and else never empty. A zeroed set is ready. */
typedef struct nt_process_labels {
    char *values[NT_PROCESS_LABELS];
} nt_process_labels;

void nt_process_labels_deinit(nt_process_labels *labels);

/*
 * Stores a cleaned and bounded copy of text from a traced process. An empty text changes nothing.
 * Returns 1 if the label has changed, 0 if not, or -ENOMEM.
 */
int nt_process_labels_set(nt_process_labels *labels, nt_process_label label, nt_span text);

/* Writes the member "labels", an object of those that are known. */
void nt_process_labels_put_json(nt_json *json, const nt_process_labels *labels);

/* A unit that is only named for its container's id tells people nothing, and is long. */
static inline bool nt_process_labels_is_container_unit(const char *unit, const char *container) {
    return *container && strstr(unit, container);
}

/*
 * Appends the labels that are NT_SHOWN_AS_PLACE, each with a zero after it, and a container's own
 * unit as if unknown. Returns whether any is known.
 */
bool nt_process_labels_put_place(nt_buf *out, const nt_process_labels *labels);

/* Returns an empty string for a label that is unknown. */
static inline const char *nt_process_labels_get(const nt_process_labels *labels,
                                                nt_process_label label) {
    return labels->values[label] ? labels->values[label] : "";
}
