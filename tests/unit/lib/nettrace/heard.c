#include "tests/unit/lib/nettrace/heard.h"

#include "lib/nettrace/verifier.h"
#include "tests/unit/test.h"

static int on_header(void *context, const nt_header *header, nt_error *error) {
    return nt_header_copy(&((heard *)context)->header, header) < 0 ? nt_fail_memory(error) : 0;
}

static int on_event(void *context, const nt_event *event, nt_error *error) {
    heard *out = context;

    if (!NT_ARRAY_RESERVE(&out->events, out->events.count + 1))
        return nt_fail_memory(error);

    heard_event *kept = &out->events.items[out->events.count++];
    *kept = (heard_event){
        .time = event->time,
        .true_time = nt_event_true_time(event),
        .pid = event->thread->pid,
        .tid = event->thread->tid,
        .capture = event->capture->tid,
        .metadata = nt_metadata_ref(event->metadata),
        .stack = nt_stack_ref(event->stack),
        .labels = nt_event_labels_ref(event->labels),
        .processor = event->processor,
        .sorted = event->sorted,
    };
    nt_buf_put_span(&kept->payload, event->payload);
    nt_buf_put_span(&kept->row, event->thread->info);
    return kept->payload.failed || kept->row.failed ? nt_fail_memory(error) : 0;
}

static int on_loss(void *context, const nt_thread_row *thread NT_UNUSED, int64_t time NT_UNUSED,
                   uint32_t count, nt_error *error NT_UNUSED) {
    ((heard *)context)->lost += count;
    return 0;
}

static void on_thread_ended(void *context, const nt_thread_row *thread NT_UNUSED) {
    ((heard *)context)->threads_ended++;
}

static int feed(nt_parser *parser, nt_span bytes, uint64_t *seed, nt_error *error) {
    uint64_t longest = seed ? UINT64_C(1) << test_random(seed, 11) : 0;
    int r = 0;

    for (size_t at = 0, size; r == 0 && at < bytes.size; at += size) {
        size = seed ? 1 + (size_t)test_random(seed, longest) : bytes.size;
        size = NT_MIN(size, bytes.size - at);
        r = nt_parser_feed(parser, bytes.data + at, size, error);
    }
    return r < 0 ? r : nt_parser_finish(parser, error);
}

int heard_parse(heard *out, nt_span bytes, uint64_t *seed) {
    static const nt_parser_handler handler = {
        .header = on_header,
        .event = on_event,
        .loss = on_loss,
        .thread_ended = on_thread_ended,
    };

    heard_deinit(out);

    nt_parser *parser = nt_parser_new(&handler, out, out->options);
    int r = parser ? feed(parser, bytes, seed, &out->error) : nt_fail_memory(&out->error);
    size_t ended = out->threads_ended;
    nt_parser_free(parser);
    out->threads_ended = ended;
    return r;
}

void heard_valid(heard *out, nt_span bytes) {
    NT_CLEANUP(nt_verifier_deinit) nt_verifier verifier;
    nt_error error = {""};

    CHECK_INT(nt_verifier_init(&verifier), 0);
    if (feed(verifier.parser, bytes, NULL, &error) == 0)
        nt_verifier_conclude(&verifier, &error);
    CHECK_TEXT(error.message, "");
    CHECK_INT(heard_parse(out, bytes, NULL), 0);
}

void heard_deinit(heard *out) {
    for (size_t i = 0; i < out->events.count; i++) {
        heard_event *event = &out->events.items[i];

        nt_metadata_unref(event->metadata);
        nt_stack_unref(event->stack);
        nt_event_labels_unref(event->labels);
        nt_buf_deinit(&event->payload);
        nt_buf_deinit(&event->row);
    }
    free(out->events.items);
    nt_header_deinit(&out->header);
    *out = (heard){.options = out->options};
}

static bool is_of(const heard_event *event, const char *provider, uint32_t id) {
    return strcmp(event->metadata->provider, provider) == 0 &&
           (!id || event->metadata->event_id == id);
}

const heard_event *heard_find(const heard *in, const char *provider, uint32_t id, size_t index) {
    for (size_t i = 0; i < in->events.count; i++)
        if (is_of(&in->events.items[i], provider, id) && index-- == 0)
            return &in->events.items[i];
    test_fail(__FILE__, __LINE__, "too few events %u of %s", id, provider);
}

size_t heard_count(const heard *in, const char *provider, uint32_t id) {
    size_t count = 0;

    for (size_t i = 0; i < in->events.count; i++)
        count += is_of(&in->events.items[i], provider, id);
    return count;
}

nt_span heard_row_value(const heard_event *event, const char *key) {
    return nt_thread_row_get(&(nt_thread_row){.info = nt_buf_span(&event->row)}, key);
}
