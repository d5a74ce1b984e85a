#include "lib/export/export.h"

#include "lib/export/exporter.h"

#define WRITE_SIZE (64 * NT_KIB)

void nt_export_free(nt_export *export) {
    if (!export)
        return;
    if (export->exporter->deinit)
        export->exporter->deinit(export);
    nt_analysis_deinit(&export->analysis);
    nt_export_ids_deinit(&export->ids);
    nt_stacks_deinit(&export->stacks);
    nt_buf_deinit(&export->out);
    nt_buf_deinit(&export->text);
    free(export);
}

int nt_export_write(nt_export *export, const char *file, nt_buf *bytes, nt_error *error) {
    int r = nt_buf_status(bytes);

    if (r == 0 && bytes->size)
        r = export->options.write(export->options.context, file, nt_buf_span(bytes), error);
    nt_buf_clear(bytes);
    return r;
}

int nt_export_write_if_large(nt_export *export, nt_error *error) {
    if (export->out.size < WRITE_SIZE)
        return nt_buf_status(&export->out);
    return nt_export_write(export, NULL, &export->out, error);
}

static int begin(nt_export *export, const nt_record *first, nt_error *error) {
    nt_clock clock = export->options.header->clock;
    int64_t time = NT_MAX(NT_MIN(clock.time, first->time), nt_clock_from_utc(clock, 0));

    export->begun = true;
    export->origin = (nt_clock){time, nt_clock_to_utc(clock, time)};
    export->end = time;
    return export->exporter->begin ? export->exporter->begin(export, first, error) : 0;
}

static int notice(void *context, void **state NT_UNUSED, const nt_derived *derived) {
    nt_export *export = context;

    if (derived->kind == NT_CPU_LOSS) {
        export->counts.lost_samples += derived->loss.count;
        return 0;
    }

    /* Something that was open all through the range may come with no record before it. */
    const nt_record first = {.time = derived->start, .thread = derived->thread};
    int r = NT_LIKELY(export->begun) ? 0 : begin(export, &first, NULL);
    if (r < 0 || (derived->ending == NT_END_LOST && !derived->duration))
        return r;

    nt_export_thread *thread = nt_export_ids_find(&export->ids, derived->thread);
    export->end = NT_MAX(export->end, nt_derived_end(derived));
    return thread ? export->exporter->notice(export, thread, derived) : -ENOMEM;
}

static int take(void *context, void **state NT_UNUSED, const nt_record *record, nt_error *error) {
    nt_export *export = context;
    int r = NT_LIKELY(export->begun) ? 0 : begin(export, record, error);

    export->end = NT_MAX(export->end, record->time);
    if (!record->metadata)
        export->counts.lost += record->lost;
    if (r >= 0 && export->exporter->take)
        r = export->exporter->take(export, record, error);
    return r < 0 ? r : nt_export_write_if_large(export, error);
}

nt_export *nt_export_new(const nt_export_format *format, const nt_export_options *options) {
    const nt_exporter *exporter = format->exporter;
    nt_export *export = calloc(1, exporter->size);

    if (!export)
        return NULL;
    export->exporter = exporter;
    export->options = *options;
    export->subscriber = (nt_subscriber){.wanted = exporter->wanted,
                                         .copies = true,
                                         .context = export,
                                         .take = take,
                                         .notice = notice};
    if (exporter->wanted & NT_WANT(NT_CPU_SAMPLE))
        export->subscriber.wanted |= NT_WANT(NT_CPU_LOSS);
    nt_export_ids_init(&export->ids, exporter->process_size, exporter->thread_size);
    nt_analysis_init(&export->analysis, options->header->clock);
    nt_analysis_subscribe(&export->analysis, &export->subscriber);
    return export;
}

nt_analysis *nt_export_analysis(nt_export *export) {
    return &export->analysis;
}

int nt_export_finish(nt_export *export, nt_error *error) {
    if (!export->begun)
        return nt_fail(error, -ENODATA, "there is no event to write");

    int r = nt_export_ids_tell_apart(&export->ids);
    if (r == 0 && export->exporter->finish)
        r = export->exporter->finish(export, error);
    if (r >= 0)
        r = nt_export_write(export, NULL, &export->out, error);
    return r == -ENOMEM ? nt_fail_memory(error) : r;
}

const nt_export_counts *nt_export_count(const nt_export *export) {
    return &export->counts;
}
