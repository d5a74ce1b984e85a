/*
 * Reads a container's name, image and pod from copies of its engine's files. Those also hold its
 * environment, and so its secrets: nothing but the labels leaves here, not even in an error.
 *
 * An image can carry labels and annotations of any name, which some engines copy into these files.
 * So only what the engine itself writes last is believed.
 */
#pragma once

#include "lib/base/buf.h"
#include "lib/merge/process-labels.h"

#define NT_CONTAINER_FILES 2
#define NT_CONTAINER_FILE_SIZE_MAX (2 * NT_MIB)

/* With its two files and a few short texts, an encoded copy is smaller than this. */
#define NT_CONTAINER_COPY_SIZE_MAX ((NT_CONTAINER_FILES + 1) * NT_CONTAINER_FILE_SIZE_MAX)

/* CRI-O and cri-dockerd begin the name of a pod's container with this. */
#define NT_CONTAINER_POD_PREFIX "k8s_"

typedef enum nt_container_engine {
    NT_ENGINE_CONTAINERD, /* The file is the bundle's config.json, as for the next two. */
    NT_ENGINE_CRI,        /* This is root's containerd, in its namespace for Kubernetes. */
    NT_ENGINE_CRIO,
    NT_ENGINE_DOCKER, /* The file is config.v2.json. */
    NT_ENGINE_PODMAN, /* The files are the store's two lists of containers. */
    NT_ENGINES,
} nt_container_engine;

/* It borrows its spans. A file that could not be read is empty. */
typedef struct nt_container_copy {
    nt_container_engine engine;
    nt_span id;
    nt_span monitored; /* The name that conmon was given, or the id that a shim was started for. */
    nt_span files[NT_CONTAINER_FILES];
} nt_container_copy;

void nt_container_copy_encode(nt_buf *out, const nt_container_copy *copy);
bool nt_container_copy_decode(nt_span bytes, nt_container_copy *copy);

/*
 * Sets the labels that the copy tells. Returns 1 if there is no more to learn, 0 if a file is
 * missing or does not describe the container, as it may a moment later, or -ENOMEM.
 */
int nt_container_read_labels(const nt_container_copy *copy, nt_process_labels *labels);
