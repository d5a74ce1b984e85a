#include "lib/container/container.h"

#include <errno.h>
#include <jansson.h>

#include "lib/container/workload.h"

/* A value can take jansson 70 times its size, so their number is bounded as well as the bytes. */
#define VALUES_MAX 100000

#define CRI_ANNOTATION(name) "io.kubernetes.cri." name

struct reading {
    const nt_container_copy *copy;
    nt_process_labels *labels;
    bool failed;
};

void nt_container_copy_encode(nt_buf *out, const nt_container_copy *copy) {
    nt_buf_put_u8(out, (uint8_t)copy->engine);
    nt_buf_put_string(out, copy->id);
    nt_buf_put_string(out, copy->monitored);
    for (size_t i = 0; i < NT_CONTAINER_FILES; i++)
        nt_buf_put_string(out, copy->files[i]);
}

bool nt_container_copy_decode(nt_span bytes, nt_container_copy *copy) {
    nt_cursor cursor = nt_cursor_over(bytes.data, bytes.size);

    copy->engine = (nt_container_engine)nt_cursor_u8(&cursor);
    copy->id = nt_cursor_string(&cursor);
    copy->monitored = nt_cursor_string(&cursor);
    for (size_t i = 0; i < NT_CONTAINER_FILES; i++)
        copy->files[i] = nt_cursor_string(&cursor);
    return !cursor.failed && copy->engine < NT_ENGINES;
}

/* Returns NULL for what is not JSON. An unlimited resource is a number too large for an integer. */
static json_t *load(nt_span text) {
    size_t values = 0;

    for (size_t i = 0; i < text.size; i++)
        values += text.data[i] == ',' || text.data[i] == '[' || text.data[i] == '{';
    if (!text.size || values > VALUES_MAX)
        return NULL;
    return json_loadb((const char *)text.data, text.size, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL,
                      NULL);
}

static nt_span text_at(const json_t *object, const char *key) {
    return nt_span_of(json_string_value(json_object_get(object, key)) ?: "");
}

static void set(struct reading *reading, nt_process_label label, nt_span text) {
    reading->failed |= nt_process_labels_set(reading->labels, label, text) < 0;
}

static void set_pod(struct reading *reading, nt_span pod, nt_span namespace) {
    set(reading, NT_PROCESS_POD, pod);
    set(reading, NT_PROCESS_NAMESPACE, namespace);
    set(reading, NT_PROCESS_WORKLOAD, nt_workload_of_pod(pod));
}

/* In a pod the name is k8s_CONTAINER_POD_NAMESPACE_UID_ATTEMPT, whose parts have no underscore. */
static void set_name_or_pod(struct reading *reading, nt_span name) {
    nt_span rest = name;
    bool has_prefix = nt_span_skip(&rest, NT_CONTAINER_POD_PREFIX);
    nt_cursor parts = nt_cursor_over(rest.data, rest.size);
    nt_span container = nt_cursor_until(&parts, '_');
    nt_span pod = nt_cursor_until(&parts, '_');
    nt_span namespace = nt_cursor_until(&parts, '_');

    nt_cursor_until(&parts, '_');
    if (has_prefix && nt_cursor_left(&parts)) {
        set_pod(reading, pod, namespace);
        name = container;
    }
    set(reading, NT_PROCESS_CONTAINER_NAME, name);
}

/* ctr makes the name its id. The image is only in containerd's database. */
static bool read_containerd(struct reading *reading, const json_t *bundle) {
    nt_span name = text_at(json_object_get(bundle, "annotations"), "nerdctl/name");

    set(reading, NT_PROCESS_CONTAINER_NAME, name.size ? name : reading->copy->id);
    return true;
}

/* A pod has one shim, and its id is the sandbox's. Another pod's bundle is not believed. */
static bool read_cri(struct reading *reading, const json_t *bundle) {
    const json_t *annotations = json_object_get(bundle, "annotations");
    nt_span sandbox = text_at(annotations, CRI_ANNOTATION("sandbox-id"));
    nt_span name = text_at(annotations, CRI_ANNOTATION("container-name"));

    if (!nt_span_equal(reading->copy->id, reading->copy->monitored) &&
        !nt_span_equal(sandbox, reading->copy->monitored))
        return false;
    if (!sandbox.size)
        return read_containerd(reading, bundle);
    set_pod(reading, text_at(annotations, CRI_ANNOTATION("sandbox-name")),
            text_at(annotations, CRI_ANNOTATION("sandbox-namespace")));
    set(reading, NT_PROCESS_CONTAINER_NAME, name);
    set(reading, NT_PROCESS_IMAGE, text_at(annotations, CRI_ANNOTATION("image-name")));
    return name.size;
}

static bool read_crio(struct reading *reading, const json_t *bundle) {
    set(reading, NT_PROCESS_IMAGE,
        text_at(json_object_get(bundle, "annotations"), "io.kubernetes.cri-o.ImageName"));
    return true;
}

static bool read_docker(struct reading *reading, const json_t *container) {
    nt_span name = text_at(container, "Name");

    nt_span_skip(&name, "/");
    set_name_or_pod(reading, name);
    set(reading, NT_PROCESS_IMAGE, text_at(json_object_get(container, "Config"), "Image"));
    return name.size;
}

/* An entry's metadata is JSON within a string. A container that was given a folder has no image. */
static bool read_podman(struct reading *reading, const json_t *list) {
    const json_t *entry;
    size_t i;

    json_array_foreach (list, i, entry) {
        if (!nt_span_equal(text_at(entry, "id"), reading->copy->id))
            continue;

        json_t *metadata = load(text_at(entry, "metadata"));
        set(reading, NT_PROCESS_IMAGE, text_at(metadata, "image-name"));
        json_decref(metadata);
        return true;
    }
    return false;
}

/* Each returns whether the file describes the container. */
static bool (*const readers[NT_ENGINES])(struct reading *reading, const json_t *file) = {
    [NT_ENGINE_CONTAINERD] = read_containerd,
    [NT_ENGINE_CRI] = read_cri,
    [NT_ENGINE_CRIO] = read_crio,
    [NT_ENGINE_DOCKER] = read_docker,
    [NT_ENGINE_PODMAN] = read_podman,
};

int nt_container_read_labels(const nt_container_copy *copy, nt_process_labels *labels) {
    struct reading reading = {copy, labels, false};
    bool found = false;

    if (copy->engine == NT_ENGINE_CRIO)
        set_name_or_pod(&reading, copy->monitored);
    else if (copy->engine == NT_ENGINE_PODMAN)
        set(&reading, NT_PROCESS_CONTAINER_NAME, copy->monitored);
    for (size_t i = 0; !found && i < NT_CONTAINER_FILES; i++) {
        json_t *file = load(copy->files[i]);

        found = file && readers[copy->engine](&reading, file);
        json_decref(file);
    }
    return reading.failed ? -ENOMEM : found;
}
