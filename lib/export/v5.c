/*
 * NetTrace v5, which holds one process. The composer already knows what a file needs to stand alone
 * in Microsoft's readers, such as the names of its methods, so this has it write v6 and transcodes
 * that as it comes.
 *
 * What only v6 can say is left out: thread names, labels other than activity ids, and the layouts
 * of events that use v6's own types.
 */
#include <inttypes.h>

#include "lib/compose/composer.h"
#include "lib/export/exporter.h"
#include "lib/export/v5-writer.h"
#include "lib/nettrace/parser.h"

struct v5 {
    nt_export export;
    const nt_export_process *process; /* NULL until it has been met */
    nt_composer *composer;
    nt_parser *parser;
    nt_v5_writer writer;
};

static int on_header(void *context, const nt_header *header, nt_error *error NT_UNUSED) {
    struct v5 *v5 = context;

    nt_v5_writer_begin(&v5->writer, &v5->export.out, header, v5->process->pid);
    return 0;
}

static int on_event(void *context, const nt_event *event, nt_error *error NT_UNUSED) {
    nt_v5_writer_add(&((struct v5 *)context)->writer, event);
    return 0;
}

static int on_loss(void *context, const nt_thread_row *thread, int64_t time NT_UNUSED,
                   uint32_t count, nt_error *error NT_UNUSED) {
    nt_v5_writer_lose(&((struct v5 *)context)->writer, thread->tid, count);
    return 0;
}

static int on_sequence_point(void *context, int64_t time, nt_error *error NT_UNUSED) {
    nt_v5_writer_sequence_point(&((struct v5 *)context)->writer, time);
    return 0;
}

static const nt_parser_handler handler = {
    .header = on_header,
    .event = on_event,
    .loss = on_loss,
    .sequence_point = on_sequence_point,
};

static int transcode(struct v5 *v5, nt_error *error) {
    nt_buf *blocks = nt_composer_flush(v5->composer);

    if (!blocks)
        return -ENOMEM;

    int r = nt_parser_feed(v5->parser, blocks->data, blocks->size, error);
    nt_buf_clear(blocks);
    return r;
}

static int adopt(struct v5 *v5, const nt_export_process *process, int64_t time) {
    nt_header header = *v5->export.options.header;

    header.clock = (nt_clock){time, nt_clock_to_utc(header.clock, time)};
    v5->process = process;
    v5->composer = nt_composer_new();
    v5->parser = nt_parser_new(&handler, v5, (nt_parser_options){0});
    if (!v5->composer || !v5->parser)
        return -ENOMEM;

    /* No reader that needs v5 knows these events, and it would take each for a managed sample. */
    nt_composer_omit_cpu_samples(v5->composer);
    return nt_composer_begin(v5->composer, &header);
}

static int take(nt_export *export, const nt_record *record, nt_error *error) {
    struct v5 *v5 = (struct v5 *)export;
    const nt_identity *identity = &nt_record_process(record)->identity;

    if (!identity->pid && *identity->boot_id) /* the host */
        return 0;

    const nt_export_thread *thread = nt_export_ids_find(&export->ids, record->thread);
    const nt_export_process *process = thread ? thread->process : NULL;
    if (!process || (!v5->process && adopt(v5, process, record->time) < 0))
        return -ENOMEM;
    if (process != v5->process)
        return nt_fail(error, -EINVAL,
                       "nettrace-v5 holds one process, but there are %s (%" PRIu64
                       ") and %s (%" PRIu64 "): select one",
                       v5->process->name, v5->process->pid, process->name, process->pid);

    int r = nt_composer_add(v5->composer, record);
    if (r < 0 || nt_composer_buffered(v5->composer) < NT_COMPOSER_BLOCK_SIZE)
        return r;
    return transcode(v5, error);
}

static int finish(nt_export *export, nt_error *error) {
    struct v5 *v5 = (struct v5 *)export;

    if (!v5->process || nt_composer_empty(v5->composer))
        return nt_fail(error, -ENODATA, "there is no event to write%s",
                       v5->process && nt_composer_omitted(v5->composer)
                           ? " but CPU samples, which nettrace-v5 cannot hold"
                           : "");

    int r = nt_composer_end(v5->composer);
    if (r == 0)
        r = transcode(v5, error);
    if (r == 0)
        nt_v5_writer_end(&v5->writer);
    export->counts.moved = nt_composer_late(v5->composer);
    export->counts.omitted = nt_composer_omitted(v5->composer);
    return r;
}

static void deinit(nt_export *export) {
    struct v5 *v5 = (struct v5 *)export;

    nt_composer_free(v5->composer);
    nt_parser_free(v5->parser);
    nt_v5_writer_deinit(&v5->writer);
}

const nt_exporter nt_exporter_v5 = {
    .size = sizeof(struct v5),
    .take = take,
    .finish = finish,
    .deinit = deinit,
};
