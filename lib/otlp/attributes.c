#include "lib/otlp/attributes.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#include "lib/base/clock.h"
#include "lib/base/protobuf.h"
#include "lib/base/text.h"

#define CUT_MARK "..."
#define KEY_SIZE 64

/* The numbers of the messages' fields. */
enum {
    LIST_ATTRIBUTE = 1,
    ATTRIBUTE_KEY = 1,
    ATTRIBUTE_VALUE = 2,
    VALUE_TEXT = 1,
    VALUE_FLAG = 2,
    VALUE_NUMBER = 3,
    VALUE_REAL = 4,
    VALUE_ARRAY = 5,
    ARRAY_VALUE = 1,
};

/* A label that is missing here has no convention, and becomes "nettraced." and its key. */
static const char *const conventions[NT_PROCESS_LABELS] = {
    [NT_PROCESS_SERVICE] = "service.name",         [NT_PROCESS_VERSION] = "service.version",
    [NT_PROCESS_USER] = "process.owner",           [NT_PROCESS_RUNTIME] = "process.runtime.version",
    [NT_PROCESS_CONTAINER] = "container.id",       [NT_PROCESS_CONTAINER_NAME] = "container.name",
    [NT_PROCESS_IMAGE] = "container.image.name",   [NT_PROCESS_POD] = "k8s.pod.name",
    [NT_PROCESS_NAMESPACE] = "k8s.namespace.name",
};

void nt_otlp_put_text_value(nt_buf *out, unsigned field, nt_span text, size_t limit) {
    size_t value = nt_protobuf_open(out, field);
    size_t start = nt_protobuf_open(out, VALUE_TEXT);

    /* Cleaning can make a text longer. */
    nt_text_clean(out, nt_text_prefix(text, limit));
    if (!out->failed && (text.size > limit || out->size - start > limit)) {
        nt_span whole = nt_span_after(nt_buf_span(out), start);

        out->size = start + nt_text_prefix(whole, limit - strlen(CUT_MARK)).size;
        nt_buf_put_text(out, CUT_MARK);
    }
    nt_protobuf_close(out, start);
    nt_protobuf_close(out, value);
}

static size_t open_attribute(nt_buf *list, const char *key) {
    size_t attribute = nt_protobuf_open(list, LIST_ATTRIBUTE);

    nt_protobuf_bytes(list, ATTRIBUTE_KEY, nt_span_of(key));
    return attribute;
}

void nt_otlp_add_text(nt_buf *list, const char *key, nt_span text, size_t limit) {
    if (!text.size)
        return;

    size_t attribute = open_attribute(list, key);
    nt_otlp_put_text_value(list, ATTRIBUTE_VALUE, text, limit);
    nt_protobuf_close(list, attribute);
}

void nt_otlp_add_name(nt_buf *list, const char *key, const char *name) {
    nt_otlp_add_text(list, key, nt_span_of(name ?: ""), NT_OTLP_NAME_MAX);
}

void nt_otlp_add_lines(nt_buf *list, const char *key, nt_buf *lines) {
    nt_otlp_add_text(list, key, nt_buf_span(lines), NT_OTLP_STACK_MAX);
    list->failed |= lines->failed;
    nt_buf_clear(lines);
}

static void add_integer(nt_buf *list, const char *key, unsigned type, uint64_t number) {
    size_t attribute = open_attribute(list, key);
    size_t value = nt_protobuf_open(list, ATTRIBUTE_VALUE);

    nt_protobuf_number(list, type, number);
    nt_protobuf_close(list, value);
    nt_protobuf_close(list, attribute);
}

void nt_otlp_add_number(nt_buf *list, const char *key, int64_t number) {
    add_integer(list, key, VALUE_NUMBER, (uint64_t)number);
}

void nt_otlp_add_flag(nt_buf *list, const char *key) {
    add_integer(list, key, VALUE_FLAG, true);
}

void nt_otlp_add_seconds(nt_buf *list, const char *key, int64_t duration) {
    size_t attribute = open_attribute(list, key);
    size_t value = nt_protobuf_open(list, ATTRIBUTE_VALUE);

    nt_protobuf_double(list, VALUE_REAL, (double)duration / NT_SECOND);
    nt_protobuf_close(list, value);
    nt_protobuf_close(list, attribute);
}

void nt_otlp_add_time(nt_buf *list, const char *key, int64_t utc) {
    char text[NT_RFC3339_SIZE];

    nt_otlp_add_name(list, key, nt_time_rfc3339(utc, text));
}

void nt_otlp_put_attributes(nt_buf *out, unsigned field, nt_span list) {
    nt_cursor cursor = nt_cursor_over(list.data, list.size);

    for (nt_protobuf_field attribute; nt_protobuf_next(&cursor, &attribute);)
        nt_protobuf_bytes(out, field, attribute.bytes);
}

uint64_t nt_otlp_process_key(const nt_process *process) {
    const nt_identity *identity = &process->identity;
    const uint64_t numbers[] = {identity->pid, identity->start_time};

    return XXH3_64bits_withSeed(numbers, sizeof(numbers),
                                XXH3_64bits(identity->boot_id, strlen(identity->boot_id)));
}

static void add_array_of_one(nt_buf *list, const char *key, nt_span text) {
    size_t attribute = open_attribute(list, key);
    size_t value = nt_protobuf_open(list, ATTRIBUTE_VALUE);
    size_t array = nt_protobuf_open(list, VALUE_ARRAY);

    nt_otlp_put_text_value(list, ARRAY_VALUE, text, NT_OTLP_NAME_MAX);
    nt_protobuf_close(list, array);
    nt_protobuf_close(list, value);
    nt_protobuf_close(list, attribute);
}

/* An image is NAME[:TAG][@DIGEST], where the name may have a registry's port. */
static void add_image(nt_buf *list, const char *key, const char *image) {
    nt_span name = {(const uint8_t *)image, strcspn(image, "@")};
    const uint8_t *colon = memrchr(name.data, ':', name.size);
    nt_span tag = colon ? nt_span_after(name, (size_t)(colon + 1 - name.data)) : (nt_span){0};

    if (tag.size && !memchr(tag.data, '/', tag.size) && !nt_span_starts_with(name, "sha256:")) {
        name.size -= tag.size + 1;
        add_array_of_one(list, "container.image.tags", tag);
    }
    if (strchr(image, '@'))
        add_array_of_one(list, "container.image.repo_digests", nt_span_of(image));
    nt_otlp_add_text(list, key, name, NT_OTLP_NAME_MAX);
}

static void add_process(nt_buf *list, const nt_process *process) {
    char text[KEY_SIZE];

    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++) {
        const char *value = nt_process_labels_get(&process->labels, label);
        const char *key = conventions[label] ?: text;

        snprintf(text, sizeof(text), "nettraced.%s", nt_process_label_table[label].key);
        if (label == NT_PROCESS_CONTAINER_NAME && process->labels.values[NT_PROCESS_POD])
            key = "k8s.container.name";
        if (label == NT_PROCESS_SERVICE && !*value)
            value = "unknown_service";
        if (label == NT_PROCESS_IMAGE)
            add_image(list, key, value);
        else
            nt_otlp_add_name(list, key, value);
    }
    snprintf(text, sizeof(text), "%016" PRIx64, nt_otlp_process_key(process));
    nt_otlp_add_name(list, "service.instance.id", text);
    nt_otlp_add_name(list, "process.runtime.name", ".NET");

    /* A process whose pid on the host is unknown has a substitute, which is no pid. */
    if (process->identity.pid < NT_ID_LIMIT)
        nt_otlp_add_number(list, "process.pid", (int64_t)process->identity.pid);
    if (process->local_pid)
        nt_otlp_add_number(list, "process.vpid", (int64_t)process->local_pid);
}

void nt_otlp_add_resource(nt_buf *list, const nt_otlp_host *host, const nt_process *process) {
    if (process && process->identity.pid) {
        add_process(list, process);
        nt_otlp_add_name(list, "host.name", process->host ?: host->name);
    } else {
        nt_otlp_add_name(list, "service.name", "nettraced");
        nt_otlp_add_name(list, "service.instance.id", host->name);
        nt_otlp_add_name(list, "host.name", host->name);
    }
    nt_otlp_add_name(list, "os.type", "linux");
    nt_buf_put_span(list, host->attributes);
}
