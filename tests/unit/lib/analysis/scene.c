#include "tests/unit/lib/analysis/scene.h"

#include "lib/base/text.h"
#include "tests/unit/test.h"

#define GC_THREAD 99
#define METHOD_SIZE 16

void scene_init(scene *s, nt_consumer consumer) {
    *s = (scene){0};
    nt_merger_init(&s->merger, (nt_merger_options){.pointer_size = sizeof(uint64_t),
                                                   .memory_limit = NT_MIB,
                                                   .consumer = consumer});
    s->process = nt_merger_foreign_process(&s->merger, 0, SCENE_PID);
    CHECK(s->process);
    CHECK_INT(nt_process_set(&s->process->name, nt_span_of("Orders")), 0);
}

void scene_deinit(scene *s) {
    nt_buf_deinit(&s->payload);
    nt_process_unref(s->process);
    nt_merger_deinit(&s->merger);
}

static void release(scene *s) {
    int r = nt_merger_release(&s->merger, INT64_MAX, NULL);

    if (!s->status)
        s->status = r;
}

/* Takes over the record's references. */
static void submit(scene *s, int64_t ms, uint64_t tid, nt_record record) {
    record.time = ms * MS;
    record.thread = record.capture = nt_process_thread(s->process, tid);
    CHECK_INT(nt_queue_push(&s->merger.queue, &record), 0);
    nt_metadata_unref(record.metadata);
    nt_stack_unref(record.stack);
    nt_labels_unref(record.labels);
    nt_thread_unref(record.thread);
    release(s);
}

void scene_event(scene *s, int64_t ms, uint64_t tid, const char *provider, uint32_t id,
                 const char *name) {
    nt_record record = {
        .metadata = nt_metadata_new(provider, id, name, (nt_fields){0}),
        .stack = s->stack,
        .payload = s->payload.data,
        .size = (uint32_t)s->payload.size,
    };

    record.metadata->version = 1;
    if (s->activity) {
        record.labels = nt_labels_new();
        record.labels->activity.bytes[0] = s->activity;
    }
    submit(s, ms, tid, record);
    nt_buf_clear(&s->payload);
    s->stack = NULL;
    s->activity = 0;
}

void scene_loss(scene *s, int64_t ms, uint64_t tid, uint32_t count) {
    submit(s, ms, tid, (nt_record){.lost = count});
}

void scene_story(scene *s, int64_t ms, nt_story story) {
    CHECK_INT(nt_merger_tell(&s->merger, s->process, ms * MS, &story), 0);
    release(s);
}

static void runtime_event(scene *s, int64_t ms, uint64_t tid, uint32_t id) {
    nt_buf_put_u16(&s->payload, 0); /* ClrInstanceID */
    scene_event(s, ms, tid, NT_NAME_RUNTIME, id, "");
}

void scene_suspend(scene *s, int64_t ms, uint64_t tid, uint32_t reason) {
    nt_buf_put(&s->payload, (uint32_t[]){reason, 0}, 2 * sizeof(uint32_t));
    runtime_event(s, ms, tid, NT_CLR_GC_SUSPEND_START);
}

void scene_restart(scene *s, int64_t ms, uint64_t tid) {
    runtime_event(s, ms, tid, NT_CLR_GC_RESTART_STOP);
}

void scene_gc_start(scene *s, int64_t ms, uint32_t number, uint32_t generation, uint32_t type) {
    nt_buf_put(&s->payload, (uint32_t[]){number, generation, 1, type}, 4 * sizeof(uint32_t));
    runtime_event(s, ms, GC_THREAD, NT_CLR_GC_START);
}

void scene_gc_stop(scene *s, int64_t ms, uint32_t number) {
    nt_buf_put(&s->payload, (uint32_t[]){number, 0}, 2 * sizeof(uint32_t));
    runtime_event(s, ms, GC_THREAD, NT_CLR_GC_STOP);
}

void scene_lock(scene *s, int64_t ms, uint64_t tid, uint32_t id) {
    nt_buf_put_u8(&s->payload, 0);
    nt_buf_put_u16(&s->payload, 0);
    if (id == NT_CLR_CONTENTION_STOP)
        nt_buf_put_u64(&s->payload, 0); /* no duration is stated */
    scene_event(s, ms, tid, NT_NAME_RUNTIME, id, "");
}

void scene_throw(scene *s, int64_t ms, const char *type, const char *message) {
    nt_text_to_utf16(&s->payload, nt_span_of(type));
    nt_text_to_utf16(&s->payload, nt_span_of(message));
    nt_buf_put_u64(&s->payload, 0);
    nt_buf_put_u32(&s->payload, 0);
    nt_buf_put_u16(&s->payload, 0);
    runtime_event(s, ms, 1, NT_CLR_EXCEPTION_THROWN);
}

void scene_sample(scene *s, int64_t ms, uint64_t tid) {
    nt_buf_put_u32(&s->payload, NT_SAMPLE_MANAGED);
    scene_event(s, ms, tid, NT_NAME_SAMPLER, NT_SAMPLER_SAMPLE, "");
}

void scene_method(scene *s, uint64_t start, const char *type, const char *name) {
    nt_metadata *metadata = nt_role_metadata(NT_ROLE_METHOD_START, 1);
    NT_CLEANUP(nt_buf_deinit) nt_buf payload = {0};

    nt_buf_put(&payload, (uint64_t[]){start, 0, start}, 3 * sizeof(uint64_t));
    nt_buf_put(&payload, (uint32_t[]){METHOD_SIZE, 0, 0}, 3 * sizeof(uint32_t));
    nt_text_to_utf16(&payload, nt_span_of(type));
    nt_text_to_utf16(&payload, nt_span_of(name));
    nt_text_to_utf16(&payload, nt_span_of("void  ()"));
    CHECK_INT(nt_symbols_apply(&s->process->symbols, metadata, nt_buf_span(&payload)), 0);
    nt_metadata_unref(metadata);
}

nt_stack *scene_stack(uint64_t inner, uint64_t outer) {
    nt_stack *stack = nt_stack_new(2);

    CHECK(stack);
    stack->frames[0] = inner;
    stack->frames[1] = outer;
    return stack;
}
