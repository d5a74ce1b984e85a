#include "tests/unit/lib/merge/rig.h"

#include <stdio.h>

#include "lib/store/reader.h"
#include "tests/unit/lib/store/scratch.h"
#include "tests/unit/test.h"

static int compose(void *composer, const nt_record *record, nt_error *error) {
    return nt_composer_add(composer, record) < 0 ? nt_fail_memory(error) : 0;
}

static void begin_file(rig *it, int64_t time) {
    const nt_header header = {.pointer_size = 8, .clock = {time, STREAM_UTC + time}};

    CHECK_INT(nt_composer_begin(it->composer, &header), 0);
}

void rig_init(rig *it) {
    *it = (rig){.composer = nt_composer_new()};
    nt_merger_init(&it->merger, (nt_merger_options){8, 64 * NT_MIB, {compose, it->composer}});
    begin_file(it, 0);
}

void rig_deinit(rig *it) {
    for (size_t i = 0; i < it->sources.count; i++)
        nt_stream_source_free(it->sources.items[i]);
    for (size_t i = 0; i < it->processes.count; i++)
        nt_process_unref(it->processes.items[i]);
    for (size_t i = 0; i < it->files.count; i++)
        nt_buf_deinit(&it->files.items[i]);
    free(it->sources.items);
    free(it->processes.items);
    free(it->files.items);
    nt_buf_deinit(&it->open);
    heard_deinit(&it->last);
    nt_composer_free(it->composer);
    nt_merger_deinit(&it->merger);
}

nt_process *rig_process(rig *it, uint64_t pid, uint64_t start_time, const char *name) {
    nt_process *process =
        nt_merger_process(&it->merger, &(nt_identity){RIG_BOOT_ID, pid, start_time});

    CHECK(process && NT_ARRAY_PUSH(&it->processes, process));
    process->live = true;
    CHECK(nt_process_labels_set(&process->labels, NT_PROCESS_SERVICE, nt_span_of(name)) >= 0);
    return process;
}

nt_stream_source *rig_source(rig *it, nt_stream_source_options options) {
    nt_stream_source *source = nt_stream_source_new(&it->merger, &options);

    CHECK(source && NT_ARRAY_PUSH(&it->sources, source));
    return source;
}

void rig_stream_begin(stream *out) {
    static const stream_type types[] = {
        {.id = RIG_EVENT, .provider = RIG_APP, .event_id = 1, .name = "Tick"},
        {.id = RIG_LOAD, .provider = NT_NAME_RUNTIME, .event_id = 143},
        {.id = RIG_UNLOAD, .provider = NT_NAME_RUNTIME, .event_id = 144},
        {.id = RIG_EXCEPTION, .provider = NT_NAME_RUNTIME, .event_id = 80, .version = 1},
        {.id = RIG_RUNDOWN_METHOD, .provider = NT_NAME_RUNDOWN, .event_id = 144},
        {.id = RIG_RUNDOWN_MODULE, .provider = NT_NAME_RUNDOWN, .event_id = 154},
        {.id = RIG_PROCESS_INFO, .provider = NT_NAME_EVENTPIPE, .event_id = 1},
    };

    out->version = out->version ?: 4;
    stream_begin(out);
    for (size_t i = 0; i < NT_COUNT(types); i++)
        stream_define(out, types[i]);
}

void rig_add(stream *out, uint64_t thread, int64_t ticks) {
    stream_add(out, (stream_event){.metadata = RIG_EVENT, .thread = thread, .ticks = ticks});
}

int rig_send(rig *it, nt_stream_source *source, stream *from) {
    size_t sent = (size_t)nt_stream_source_base(source)->bytes;

    stream_flush(from);
    return nt_stream_source_feed(source, from->bytes.data + sent, from->bytes.size - sent,
                                 &it->error);
}

void rig_record(rig *it, nt_process *process, stream *from) {
    CHECK_INT(rig_send(it, rig_source(it, (nt_stream_source_options){.process = process}), from),
              0);
}

void rig_emit(rig *it, nt_process *process, int64_t time, nt_recorder_event event) {
    CHECK_INT(nt_merger_emit(&it->merger, process, time, &event), 0);
}

void rig_release(rig *it, int64_t until) {
    CHECK_INT(nt_merger_release(&it->merger, until, &it->error), 0);
}

static int flush(nt_composer *composer, nt_buf *file) {
    nt_buf *blocks = nt_composer_flush(composer);
    return blocks ? nt_buf_drain(blocks, nt_buf_sink(file)) : -ENOMEM;
}

void rig_flush(rig *it) {
    CHECK_INT(flush(it->composer, &it->open), 0);
}

static void keep_file(rig *it, nt_buf *file) {
    CHECK(NT_ARRAY_PUSH(&it->files, *file));
    heard_valid(&it->last, nt_buf_span(file));
    *file = (nt_buf){0};
}

void rig_rotate(rig *it, int64_t until) {
    rig_release(it, until);

    uint64_t estimate = nt_composer_size(it->composer);
    CHECK_INT(nt_composer_end(it->composer), 0);
    rig_flush(it);
    CHECK_INT(NT_MAX(it->open.size, estimate), estimate);
    keep_file(it, &it->open);
    begin_file(it, NT_MIN(until, NT_DAY));
}

static int merge_paths(const nt_paths *paths, nt_buf *merged) {
    nt_composer *composer = nt_composer_new();
    nt_reader *reader = NULL;
    nt_error error;
    int r = composer ? nt_reader_open(&reader, paths, &(nt_reader_options){0}, &error) : -ENOMEM;

    if (r == 0)
        r = nt_composer_begin(composer, nt_reader_header(reader));
    if (r == 0)
        r = nt_reader_run(reader, (nt_consumer){compose, composer}, &error);
    if (r == 0)
        r = nt_reader_damaged(reader) ? -EBADMSG : nt_composer_end(composer);
    if (r == 0)
        r = flush(composer, merged);
    nt_composer_free(composer);
    nt_reader_free(reader);
    return r;
}

int rig_try_merge(const nt_buf *files, size_t count, long allocations, nt_buf *merged) {
    NT_CLEANUP(scratch_remove) scratch folder = scratch_make();
    NT_CLEANUP(nt_strings_deinit) nt_paths paths = {0};
    char name[32];

    for (size_t i = 0; i < count; i++) {
        snprintf(name, sizeof(name), "%zu.nettrace", i);
        scratch_write(&folder, name, nt_buf_span(&files[i]));
    }
    CHECK_INT(nt_paths_add(&paths, folder.path, NULL), 0);
    test_fail_allocation_after(allocations);
    return merge_paths(&paths, merged);
}

void rig_merge(rig *it, const nt_buf *files, size_t count) {
    nt_buf merged = {0};

    CHECK_INT(rig_try_merge(files, count, -1, &merged), 0);
    keep_file(it, &merged);
}
