#include "tests/unit/lib/analysis/scene.h"

#include "lib/base/text.h"
#include "lib/runtime/universal.h"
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
    CHECK(nt_process_labels_set(&s->process->labels, NT_PROCESS_SERVICE, nt_span_of("Orders")) >=
          0);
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
    nt_event_labels_unref(record.labels);
    nt_thread_unref(record.thread);
    release(s);
}

/*
 * A number after "$" is one that did not fit its path. As some runtimes do, this leaves a spare
 * byte after a number from 256 to 4095 that begins in the first half of a byte.
 */
static nt_guid id_of(const char *path) {
    nt_guid id = {{0x10}};
    size_t at = 1;
    uint32_t words[4];

    if (!path)
        return (nt_guid){0};
    for (char *end; *path; path = end + (*end == '/')) {
        bool overflows = *path == '$';
        unsigned long number = strtoul(path + overflows, &end, 10);
        size_t size = 1U + (number > 0xff) + (number > 0xffff) + (number > 0xffffff);
        bool is_small = number <= 10 && !overflows;

        for (int i = !overflows; i < 2; i++, at++)
            id.bytes[at / 2] |= (uint8_t)((!i         ? 0xb
                                           : is_small ? number
                                                      : 0xb + size)
                                          << (at % 2 ? 0 : 4));
        if (is_small)
            continue;
        if (at % 2 && number < 4096) {
            id.bytes[at / 2] = (uint8_t)(0xc0 + (number >> 8));
            number &= 0xff;
        }
        for (at += at % 2; size--; at += 2, number >>= 8)
            id.bytes[at / 2] = (uint8_t)number;
    }
    memcpy(words, &id, sizeof(words));
    words[3] = (words[0] + words[1] + words[2] + 0x599D99AD) ^ SCENE_PID;
    memcpy(&id, words, sizeof(words));
    return id;
}

void scene_event(scene *s, int64_t ms, uint64_t tid, const char *provider, uint32_t id,
                 const char *name) {
    nt_record record = {
        .metadata = nt_metadata_new(provider, id, name, s->fields),
        .stack = s->stack,
        .payload = s->payload.data,
        .size = (uint32_t)s->payload.size,
    };

    record.metadata->version = s->version ?: 1;
    if (s->activity || s->path || s->late) {
        record.labels = nt_event_labels_new();
        record.labels->activity = id_of(s->path);
        record.labels->related_activity = id_of(s->related);
        record.labels->activity.bytes[0] |= s->activity;
        record.labels->late = s->late;
    }
    submit(s, ms, tid, record);
    nt_buf_clear(&s->payload);
    s->stack = NULL;
    s->activity = s->version = 0;
    s->late = false;
    s->path = s->related = NULL;
    s->fields = (nt_fields){0};
}

void scene_loss(scene *s, int64_t ms, uint64_t tid, uint32_t count) {
    submit(s, ms, tid, (nt_record){.lost = count});
}

void scene_recorder_event(scene *s, int64_t ms, nt_recorder_event event) {
    CHECK_INT(nt_merger_emit(&s->merger, s->process, ms * MS, &event), 0);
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

void scene_wait(scene *s, int64_t ms, uint64_t tid, uint64_t lock, uint64_t owner) {
    nt_buf_put_u8(&s->payload, 0);
    nt_buf_put_u16(&s->payload, 0);
    nt_buf_put(&s->payload, (uint64_t[]){lock, 0, owner}, 3 * sizeof(uint64_t));
    s->version = 2;
    scene_event(s, ms, tid, NT_NAME_RUNTIME, NT_CLR_CONTENTION_START, "");
}

void scene_acquire(scene *s, int64_t ms, uint64_t tid, int64_t waited_ms) {
    nt_buf_put_u8(&s->payload, 0);
    nt_buf_put_u16(&s->payload, 0);
    nt_buf_put(&s->payload, &(double){(double)(waited_ms * MS)}, sizeof(double));
    scene_event(s, ms, tid, NT_NAME_RUNTIME, NT_CLR_CONTENTION_STOP, "");
}

void scene_pool(scene *s, int64_t ms, uint32_t threads, uint32_t reason) {
    nt_buf_put_u64(&s->payload, 0); /* AverageThroughput */
    nt_buf_put(&s->payload, (uint32_t[]){threads, reason}, 2 * sizeof(uint32_t));
    nt_buf_put_u16(&s->payload, 0);
    scene_event(s, ms, GC_THREAD, NT_NAME_RUNTIME, NT_CLR_POOL_ADJUSTMENT, "");
}

void scene_heap(scene *s, int64_t ms, uint64_t bytes) {
    static const uint8_t other_fields[100];

    nt_buf_put_u64(&s->payload, bytes);
    nt_buf_put(&s->payload, other_fields, sizeof(other_fields));
    runtime_event(s, ms, GC_THREAD, NT_CLR_GC_HEAP_STATS);
}

void scene_attach(scene *s, int64_t ms, int64_t since) {
    nt_recorder_event event = {.kind = NT_RECORDER_ATTACH, .since = since * MS};

    event.labels[NT_PROCESS_SERVICE] = nt_process_name(s->process);
    scene_recorder_event(s, ms, event);
    event.kind = NT_RECORDER_SESSION_START;
    event.session = "baseline";
    event.providers = SCENE_BASELINE;
    scene_recorder_event(s, ms, event);
    event.session = "exceptions";
    event.providers = SCENE_EXCEPTIONS;
    scene_recorder_event(s, ms, event);
}

void scene_usage(scene *s, int64_t ms, int64_t cpu_ms) {
    scene_recorder_event(
        s, ms, (nt_recorder_event){.kind = NT_RECORDER_USAGE, .cpu = cpu_ms * MS, .rss = 4096});
}

void scene_still_waiting(scene *s, int64_t ms, uint64_t tid, int64_t since_ms) {
    nt_recorder_event_write(&s->payload, &(nt_recorder_event){.kind = NT_RECORDER_STILL_OPEN,
                                                              .what = "lock_wait",
                                                              .since = since_ms * MS,
                                                              .lock = 77,
                                                              .owner = 5});
    submit(s, ms, tid,
           (nt_record){.metadata = nt_recorder_event_metadata(NT_RECORDER_STILL_OPEN),
                       .payload = s->payload.data,
                       .size = (uint32_t)s->payload.size});
    nt_buf_clear(&s->payload);
}

void scene_throw(scene *s, int64_t ms, const char *type, const char *message) {
    nt_text_to_utf16(&s->payload, nt_span_of(type));
    nt_text_to_utf16(&s->payload, nt_span_of(message));
    nt_buf_put_u64(&s->payload, 0);
    nt_buf_put_u32(&s->payload, 0);
    nt_buf_put_u16(&s->payload, 0);
    runtime_event(s, ms, 1, NT_CLR_EXCEPTION_THROWN);
}

void scene_request(scene *s, int64_t ms, uint64_t tid, const char *path, const char *url) {
    static const nt_field fields[] = {{"method", .type = NT_TYPE_STRING16},
                                      {"path", .type = NT_TYPE_STRING16}};

    nt_text_to_utf16(&s->payload, nt_span_of("GET"));
    nt_text_to_utf16(&s->payload, nt_span_of(url));
    s->fields = (nt_fields){fields, NT_COUNT(fields)};
    s->path = path;
    scene_event(s, ms, tid, SCENE_HOSTING, 3, "RequestStart");
}

void scene_http(scene *s, int64_t ms, uint64_t tid, const char *path, const char *host) {
    static const nt_field fields[] = {{"host", .type = NT_TYPE_STRING16},
                                      {"port", .type = NT_TYPE_I32},
                                      {"pathAndQuery", .type = NT_TYPE_STRING16}};

    nt_text_to_utf16(&s->payload, nt_span_of(host));
    nt_buf_put_u32(&s->payload, 80);
    nt_text_to_utf16(&s->payload, nt_span_of("/7?key=secret"));
    s->fields = (nt_fields){fields, NT_COUNT(fields)};
    s->path = path;
    scene_event(s, ms, tid, SCENE_HTTP, 1, "RequestStart");
}

void scene_command(scene *s, int64_t ms, uint64_t tid, const char *path, const char *sql) {
    static const nt_field field = {"sql", .type = NT_TYPE_STRING16};

    nt_text_to_utf16(&s->payload, nt_span_of(sql));
    s->fields = (nt_fields){&field, 1};
    s->path = path;
    scene_event(s, ms, tid, SCENE_NPGSQL, 3, "CommandStart");
}

void scene_stop(scene *s, int64_t ms, uint64_t tid, const char *path, const char *provider) {
    s->path = path;
    scene_event(s, ms, tid, provider, 4,
                strcmp(provider, SCENE_NPGSQL) == 0 ? "CommandStop" : "RequestStop");
}

void scene_requests_session(scene *s, int64_t ms, nt_recorder_event_kind kind) {
    scene_recorder_event(
        s, ms,
        (nt_recorder_event){.kind = kind,
                            .session = "requests",
                            .providers = SCENE_HOSTING "," SCENE_HTTP "," SCENE_NPGSQL});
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

nt_stack *scene_stack_of(const uint64_t *frames) {
    uint32_t count = 0;

    while (frames[count])
        count++;

    nt_stack *stack = nt_stack_new(count);
    CHECK(stack);
    memcpy(stack->frames, frames, count * sizeof(*frames));
    return stack;
}

void scene_libraries(scene *s) {
    static const struct {
        uint64_t start;
        const char *path, *function;
    } libraries[] = {
        {SCENE_LIBC, "/lib/libc.so.6", "read"},
        {SCENE_CRYPTO, "/lib/libcrypto.so.3", "sha256"},
        {SCENE_RUNTIME, "/dotnet/libcoreclr.so", "libcoreclr.so+0x0"},
        {SCENE_JIT, "/dotnet/libclrjit.so", "libclrjit.so+0x0"},
        {SCENE_KERNEL, "vmlinux", "clear_page"},
    };

    for (size_t i = 0; i < NT_COUNT(libraries); i++) {
        uint64_t start = libraries[i].start;

        CHECK(nt_symbols_add_mapping(&s->process->symbols, start, start + 4 * NT_KIB, 0,
                                     nt_span_of(libraries[i].path), (nt_span){0}) >= 0);
        CHECK(nt_symbols_add_native(&s->process->symbols, start, start + METHOD_SIZE,
                                    nt_span_of(libraries[i].function)) >= 0);
    }
}

void scene_cpu_session(scene *s, int64_t ms, nt_recorder_event_kind kind) {
    scene_recorder_event(
        s, ms,
        (nt_recorder_event){.kind = kind, .session = "cpu", .providers = NT_NAME_UNIVERSAL_EVENTS});
}

void scene_cpu(scene *s, int64_t ms, uint64_t tid, uint32_t cpu_ms, const uint64_t *frames) {
    nt_cpu_sample_write(&s->payload, cpu_ms);
    submit(s, ms, tid,
           (nt_record){.metadata = nt_cpu_sample_metadata(),
                       .stack = scene_stack_of(frames),
                       .payload = s->payload.data,
                       .size = (uint32_t)s->payload.size});
    nt_buf_clear(&s->payload);
}
