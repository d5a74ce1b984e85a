#include "lib/otlp/outbox.h"

#include "lib/base/protobuf.h"

/* This is more than the tags, the lengths and the scope around one resource's items. */
#define GROUP_OVERHEAD 128

/* The numbers of the messages' fields, which are the same for logs and for metrics. */
enum {
    REQUEST_GROUP = 1,
    GROUP_RESOURCE = 1,
    GROUP_SCOPED = 2,
    SCOPED_SCOPE = 1,
    SCOPE_NAME = 1,
    SCOPE_VERSION = 2,
};

void nt_otlp_outbox_deinit(nt_otlp_outbox *outbox) {
    for (nt_otlp_signal signal = 0; signal < NT_OTLP_SIGNALS; signal++) {
        nt_buf_deinit(&outbox->open[signal].batch.body);
        nt_buf_deinit(&outbox->open[signal].resource);
        nt_buf_deinit(&outbox->open[signal].items);
    }
    while (outbox->sealed.count)
        nt_otlp_outbox_remove_first(outbox);
    free(outbox->sealed.items);
}

static void end_group(struct nt_otlp_open_batch *open) {
    nt_buf *body = &open->batch.body;

    if (!open->items.size)
        return;

    size_t group = nt_protobuf_open(body, REQUEST_GROUP);
    nt_protobuf_drain(body, GROUP_RESOURCE, &open->resource);

    size_t scoped = nt_protobuf_open(body, GROUP_SCOPED);
    size_t scope = nt_protobuf_open(body, SCOPED_SCOPE);
    nt_protobuf_bytes(body, SCOPE_NAME, nt_span_of("nettraced"));
    nt_protobuf_bytes(body, SCOPE_VERSION, nt_span_of(PACKAGE_VERSION));
    nt_protobuf_close(body, scope);
    nt_buf_put_span(body, nt_buf_span(&open->items));
    nt_protobuf_close(body, scoped);
    nt_protobuf_close(body, group);
    nt_buf_clear(&open->items);
}

static int seal(nt_otlp_outbox *outbox, nt_otlp_signal signal) {
    struct nt_otlp_open_batch *open = &outbox->open[signal];

    if (!open->batch.count)
        return 0;
    end_group(open);
    open->batch.signal = signal;
    if (open->batch.body.failed || !NT_ARRAY_PUSH(&outbox->sealed, open->batch))
        return -ENOMEM;
    outbox->sealed_size += open->batch.body.size;
    open->batch = (nt_otlp_batch){0};
    return 0;
}

int nt_otlp_outbox_add(nt_otlp_outbox *outbox, nt_otlp_signal signal, const nt_buf *resource,
                       const nt_buf *items, uint64_t count) {
    struct nt_otlp_open_batch *open = &outbox->open[signal];
    size_t size = open->batch.body.size + open->resource.size + open->items.size + resource->size +
                  items->size + GROUP_OVERHEAD;

    if (resource->failed || items->failed)
        return -ENOMEM;
    if (outbox->muted || !count)
        return 0;
    if (outbox->sealed_size >= NT_OTLP_OUTBOX_SIZE_MAX) {
        outbox->overflowed[signal] += count;
        return 0;
    }
    if ((size > NT_OTLP_BATCH_SIZE_MAX || open->batch.count + count > NT_OTLP_BATCH_COUNT_MAX) &&
        seal(outbox, signal) < 0)
        return -ENOMEM;

    /* Metrics always begin a new group, since one should name each metric only once. */
    if (signal == NT_OTLP_METRICS ||
        !nt_span_equal(nt_buf_span(&open->resource), nt_buf_span(resource))) {
        end_group(open);
        nt_buf_put_span(&open->resource, nt_buf_span(resource));
    }
    nt_buf_put_span(&open->items, nt_buf_span(items));
    open->batch.count += count;
    return nt_buf_status(&open->items);
}

int nt_otlp_outbox_seal(nt_otlp_outbox *outbox) {
    return seal(outbox, NT_OTLP_LOGS) ?: seal(outbox, NT_OTLP_METRICS);
}

void nt_otlp_outbox_remove_first(nt_otlp_outbox *outbox) {
    nt_otlp_batch *first = outbox->sealed.items;

    outbox->sealed_size -= first->body.size;
    nt_buf_deinit(&first->body);
    memmove(first, first + 1, --outbox->sealed.count * sizeof(*first));
}
