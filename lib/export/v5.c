/*
 * NetTrace v5, which holds one process. The composer already knows what a file needs to stand alone
 * in Microsoft's readers, such as the names of its methods, so this has it write v6 and transcodes
 * that as it comes.
 */
#include <inttypes.h>

#include "lib/compose/composer.h"
#include "lib/export/exporter.h"
#include "lib/export/v5-writer.h"
#include "lib/nettrace/parser.h"

struct v5 {
    nt_export export;
    const nt_roster_process *process; /* NULL until it has been met */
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

static int on_loss(void *context, nt_thread_row *thread, int64_t time NT_UNUSED, uint32_t count,
                   nt_error *error NT_UNUSED) {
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

static int adopt(struct v5 *v5, const nt_roster_process *process, int64_t time) {
    nt_header header = *v5->export.options.header;

    header.clock = (nt_clock){time, nt_clock_to_utc(header.clock, time)};
    v5->process = process;
    v5->composer = nt_composer_new();
    v5->parser = nt_parser_new(&handler, v5, (nt_parser_options){0});
    return v5->composer && v5->parser ? nt_composer_begin(v5->composer, &header) : -ENOMEM;
}

/* The roster and the composer would both claim a thread's mark, so the roster gets a copy. */
static const nt_roster_process *process_of(struct v5 *v5, const nt_record *record) {
    nt_thread whole = {.process = nt_record_process(record)};

    if (NT_LIKELY(v5->process && nt_span_equal(nt_dict_key(v5->process),
                                               nt_dict_key(whole.process->registration))))
        return v5->process;

    const nt_roster_thread *thread = nt_roster_add(&v5->export.roster, &whole);
    return thread ? thread->process : NULL;
}

static int take(nt_export *export, const nt_record *record, nt_error *error) {
    struct v5 *v5 = (struct v5 *)export;
    const nt_identity *identity = &nt_record_process(record)->identity;

    if (!identity->pid && *identity->boot_id) /* the host */
        return 0;

    const nt_roster_process *process = process_of(v5, record);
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
        return nt_fail(error, -ENODATA, "there is no event to write");

    int r = nt_composer_end(v5->composer);
    if (r == 0)
        r = transcode(v5, error);
    if (r == 0)
        nt_v5_writer_end(&v5->writer);
    export->counts.moved = nt_composer_late(v5->composer);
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
