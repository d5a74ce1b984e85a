/*
 * Where a process runs: its pod, its container or its unit. One assembly often runs in several
 * places, so that tells processes of one name apart, and says which of them are one service.
 */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/dict.h"
#include "lib/merge/process-labels.h"

typedef enum nt_place_scope {
    NT_PLACE_OF_PROCESS,
    /*
     * This is what replicas and restarts share: a pod's workload, and no unit that is a scope. A
     * service that the configuration has named is one wherever it runs, and so has no place.
     */
    NT_PLACE_OF_SERVICE,
} nt_place_scope;

/* Its parts are borrowed from the labels, and empty if unknown. Only a pod has the outer two. */
typedef struct nt_place {
    const char *namespace, *name, *container;
} nt_place;

nt_place nt_place_of(const nt_process_labels *labels, nt_place_scope scope);

/*
 * Appends bytes that only the processes of one service share. They begin with its name and a zero.
 */
void nt_place_put_service_key(nt_buf *out, const nt_process_labels *labels);

/*
 * Returns whether `text` is its place as a list may show it, its workload, or its container's name
 * or id.
 */
bool nt_place_is_called(const nt_process_labels *labels, const char *text);

/* The processes of one list. It borrows their labels. Set `scope` in a zeroed one. */
typedef struct nt_namesakes {
    nt_place_scope scope;
    nt_dict by_name;
    bool failed; /* Memory has run out. */
} nt_namesakes;

void nt_namesakes_deinit(nt_namesakes *namesakes);
void nt_namesakes_add(nt_namesakes *namesakes, const nt_process_labels *labels);

/*
 * Appends `before` and as much of NAMESPACE/NAME/CONTAINER as tells it from the others of its name.
 * Appends nothing if they all run in one place, or if its own is unknown.
 */
void nt_namesakes_put_place(const nt_namesakes *namesakes, nt_buf *out, const char *before,
                            const nt_process_labels *labels);

/* Replaces `*place` by that text, to free(), or by NULL if there is none. Fails with -ENOMEM. */
int nt_namesakes_set_place(const nt_namesakes *namesakes, char **place,
                           const nt_process_labels *labels);

/* This stands between a name and its place. */
#define NT_PLACE_JOINT " in "
