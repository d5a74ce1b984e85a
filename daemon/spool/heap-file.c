#include "daemon/spool/heap-file.h"

#include "daemon/base/host.h"

/* A runtime promises an order after every 10 MB. */
#define MERGE_MEMORY_MAX (64 * NT_MIB)

static void check(struct heap_file *file, int status) {
    if (status < 0)
        heap_sink_fail(file->sink, -ENOMEM, "the daemon is out of memory");
}

static void flush(struct heap_file *file) {
    nt_buf *blocks = nt_composer_flush(file->composer);

    if (blocks)
        heap_sink_write(file->sink, blocks);
    else
        check(file, -ENOMEM);
}

/* Before .NET 9 stacks cannot be turned off, and this file has no names for them. */
static int take(void *context, const nt_record *record, nt_error *error NT_UNUSED) {
    struct heap_file *file = context;
    nt_record bare = *record;

    if (!nt_heap_walk_take(&file->walk, record) || file->sink->status < 0)
        return 0;
    bare.stack = NULL;
    check(file, nt_composer_add(file->composer, &bare));
    if (nt_composer_buffered(file->composer) >= NT_COMPOSER_BLOCK_SIZE)
        flush(file);
    return 0;
}

static int copy_text(char **member, const char *text) {
    return text ? nt_process_set(member, nt_span_of(text)) : 0;
}

static int copy_process(nt_process *copy, const nt_process *process) {
    int r = copy_text(&copy->arguments, process->arguments);

    copy->live = true;
    copy->local_pid = process->local_pid;
    for (nt_process_label label = 0; r >= 0 && label < NT_PROCESS_LABELS; label++)
        r = nt_process_labels_set(&copy->labels, label,
                                  nt_span_of(nt_process_labels_get(&process->labels, label)));
    if (r >= 0)
        r = copy_text(&copy->os, process->os);
    if (r >= 0)
        r = copy_text(&copy->architecture, process->architecture);
    nt_buf_put_span(&copy->symbols.runtime_info, nt_buf_span(&process->symbols.runtime_info));
    return r < 0 ? r : nt_buf_status(&copy->symbols.runtime_info);
}

int heap_file_begin(struct heap_file *file, struct heap_sink *sink, const conf *config,
                    nt_clock clock, const nt_process *process, nt_recorder_event attach,
                    const nt_recorder_event *begun) {
    NT_CLEANUP(nt_header_deinit) nt_header header = {.clock = clock};

    *file = (struct heap_file){.sink = sink, .composer = nt_composer_new()};
    nt_merger_init(&file->merger, (nt_merger_options){.pointer_size = sizeof(uint64_t),
                                                      .memory_limit = MERGE_MEMORY_MAX,
                                                      .consumer = {take, file}});
    file->process = nt_merger_process(&file->merger, &process->identity);
    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++)
        attach.labels[label] = process->labels.values[label];
    if (!file->composer || !file->process || copy_process(file->process, process) < 0 ||
        host_describe(&header, config) < 0 || nt_composer_begin(file->composer, &header) < 0 ||
        nt_merger_emit(&file->merger, file->process, clock.time, &attach) < 0 ||
        nt_merger_emit(&file->merger, file->process, clock.time, begun) < 0)
        return -ENOMEM;
    return 0;
}

void heap_file_advance(struct heap_file *file, const nt_source *source) {
    file->received = source->bytes;
    check(file, nt_merger_release(&file->merger, source->watermark, NULL));
}

/* Threads' events come out of order, so a stream that is cut may lack some from before the end. */
bool heap_file_drain(struct heap_file *file) {
    check(file, nt_merger_release(&file->merger, INT64_MAX, NULL));
    return file->walk.ended && !file->walk.lost && file->has_end_mark;
}

void heap_file_end(struct heap_file *file, const nt_recorder_event *ended, int64_t time) {
    nt_composer_advance(file->composer, time);
    check(file, nt_composer_emit(file->composer, file->process, ended));
    check(file, nt_composer_end(file->composer));
    flush(file);
}

void heap_file_deinit(struct heap_file *file) {
    nt_composer_free(file->composer);
    nt_process_unref(file->process);
    nt_merger_deinit(&file->merger);
}
