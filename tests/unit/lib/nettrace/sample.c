#include "tests/unit/lib/nettrace/sample.h"

#include "tests/unit/test.h"

#define THREADS 4
#define TYPES 3
#define STACKS 5

struct maker {
    sample *sample;
    uint64_t seed;
    int64_t newest;
    int64_t thread_ticks[THREADS];
    sample_event stacks[STACKS]; /* only their frames */
    bool defined[STACKS];
};

static uint64_t pick(struct maker *maker, uint64_t bound) {
    return test_random(&maker->seed, bound);
}

static uint64_t thread_id(uint64_t index) {
    return 7 + index * 100003;
}

static void define_types(stream *out) {
    for (uint32_t id = 1; id <= TYPES; id++)
        stream_define(out, (stream_type){.id = id * id * 100,
                                         .provider = SAMPLE_PROVIDER,
                                         .event_id = id * id * 100 + 1,
                                         .name = "Made",
                                         .level = 4});
}

static void choose_stack(struct maker *maker, sample_event *event) {
    uint32_t id = event->wire.stack = (uint32_t)pick(maker, STACKS);
    sample_event *stack = &maker->stacks[id];
    stream *out = &maker->sample->stream;

    if (id && !maker->defined[id]) {
        maker->defined[id] = true;
        stack->frame_count = (size_t)pick(maker, NT_COUNT(stack->frames) + 1);
        for (size_t i = 0; i < stack->frame_count; i++)
            stack->frames[i] = pick(maker, out->pointer_size == 4 ? UINT32_MAX : 0);
        stream_stack(out, id, stack->frames, stack->frame_count);
    }
    event->frame_count = stack->frame_count;
    memcpy(event->frames, stack->frames, sizeof(event->frames));
}

/* Order holds for each thread, and for all of them across a sorted event or a sequence point. */
static void choose_time(struct maker *maker, uint64_t thread, stream_event *wire) {
    int64_t step = 1 + (int64_t)pick(maker, UINT64_C(1) << pick(maker, 20));

    wire->sorted = pick(maker, 8) == 0;

    int64_t after = wire->sorted ? maker->newest : maker->thread_ticks[thread];
    wire->ticks = (after / THREADS + step) * THREADS + (int64_t)thread;
    maker->newest = NT_MAX(maker->newest, wire->ticks);
    for (size_t i = 0; i < THREADS; i++)
        if (wire->sorted || i == thread)
            maker->thread_ticks[i] = wire->ticks;
}

static void add_event(struct maker *maker) {
    uint64_t thread = pick(maker, 2) ? 0 : pick(maker, THREADS);
    uint32_t type = 1 + (uint32_t)pick(maker, TYPES);
    sample *out = maker->sample;
    sample_event event = {.wire = {.metadata = type * type * 100, .capture = thread_id(thread)}};

    event.wire.thread = pick(maker, 4) ? event.wire.capture : thread_id(pick(maker, THREADS));
    event.wire.lost = pick(maker, 10) ? 0 : (uint32_t)pick(maker, 100000);
    event.wire.processor = pick(maker, 4) ? 0 : (uint32_t)pick(maker, 0);
    event.wire.activity.bytes[3] = (uint8_t)(pick(maker, 3) ? 0 : pick(maker, 3));
    event.wire.related_activity.bytes[9] = (uint8_t)(pick(maker, 6) ? 0 : pick(maker, 3));
    event.wire.payload =
        (nt_span){event.bytes, pick(maker, 2) ? 8 : pick(maker, sizeof(event.bytes))};
    for (size_t i = 0; i < sizeof(event.bytes); i++)
        event.bytes[i] = (uint8_t)(pick(maker, 2) ? pick(maker, 256) : 0);
    choose_stack(maker, &event);
    choose_time(maker, thread, &event.wire);
    event.time = event.wire.ticks * (NT_SECOND / out->stream.frequency);
    stream_add(&out->stream, event.wire);
    event.wire.payload.data = NULL;
    out->lost += event.wire.lost;
    CHECK(NT_ARRAY_PUSH(&out->events, event));
}

static void add_sequence_point(struct maker *maker) {
    stream *out = &maker->sample->stream;
    uint32_t flags = out->version == 6 ? (uint32_t)pick(maker, 4) : 0;
    uint32_t lost = (uint32_t)pick(maker, 3);

    stream_lose(out, thread_id(pick(maker, THREADS)), lost);
    maker->sample->lost += lost;
    stream_sequence_point(out, maker->newest, flags);
    memset(maker->defined, 0, sizeof(maker->defined));
    for (size_t i = 0; i < THREADS; i++)
        maker->thread_ticks[i] = maker->newest;
    if (flags & NT_SEQUENCE_POINT_FLUSH_METADATA)
        define_types(out);
}

void sample_make(sample *out, uint64_t seed, size_t count) {
    struct maker maker = {.sample = out, .seed = seed};

    *out = (sample){.stream = {.version = 4 + (unsigned)(seed % 3),
                               .plain = seed / 3 % 2,
                               .pointer_size = seed / 6 % 2 ? 4 : 8,
                               .frequency = pick(&maker, 2) ? NT_SECOND : 10000000,
                               .pid = 100 + seed}};
    stream_begin(&out->stream);
    define_types(&out->stream);
    while (out->events.count < count) {
        uint64_t choice = pick(&maker, 40);

        if (choice == 0)
            add_sequence_point(&maker);
        else if (choice == 1)
            stream_block(&out->stream, 9 + (unsigned)pick(&maker, 247), BYTES("future"));
        else if (choice < 7)
            stream_flush(&out->stream);
        else
            add_event(&maker);
    }
    stream_end(&out->stream);
}

void sample_deinit(sample *out) {
    stream_deinit(&out->stream);
    free(out->events.items);
}

static nt_span span_of(const void *data, size_t size) {
    return (nt_span){data, size};
}

void sample_check(const sample_event *expected, const heard_event *actual) {
    static const nt_event_labels none;
    const nt_event_labels *labels = actual->labels ? actual->labels : &none;
    const stream_event *wire = &expected->wire;

    CHECK_INT(actual->true_time, expected->time);
    CHECK_INT(actual->metadata->event_id, wire->metadata + 1);
    CHECK_INT(actual->processor, wire->processor);
    CHECK_BYTES(nt_buf_span(&actual->payload), span_of(expected->bytes, wire->payload.size));
    CHECK_BYTES(span_of(&labels->activity, NT_GUID_SIZE), span_of(&wire->activity, NT_GUID_SIZE));
    CHECK_BYTES(span_of(&labels->related_activity, NT_GUID_SIZE),
                span_of(&wire->related_activity, NT_GUID_SIZE));
    CHECK_INT(actual->stack ? actual->stack->count : 0, expected->frame_count);
    for (size_t i = 0; actual->stack && i < expected->frame_count; i++)
        CHECK_INT(actual->stack->frames[i], expected->frames[i]);
}
