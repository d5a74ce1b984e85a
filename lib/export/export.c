#include "lib/export/export.h"

#include "lib/export/exporter.h"

#define WRITE_SIZE (64 * NT_KIB)

const nt_export_format nt_export_formats[] = {
    {"ctf", .folder = true, .binary = true, .exporter = &nt_exporter_ctf},
    {"heph", .binary = true, .exporter = &nt_exporter_heph},
    {"chromium", .with_story = true, .exporter = &nt_exporter_chromium},
    {"pprof", .binary = true, .profile = true, .exporter = &nt_exporter_pprof},
    {"folded", .profile = true, .exporter = &nt_exporter_folded},
    {"speedscope", .profile = true, .exporter = &nt_exporter_speedscope},
    {"nettrace-v5", .binary = true, .with_story = true, .exporter = &nt_exporter_v5},
    {0},
};

const nt_export_format *nt_export_format_find(const char *name) {
    for (const nt_export_format *format = nt_export_formats; format->name; format++)
        if (strcmp(format->name, name) == 0)
            return format;
    return NULL;
}

nt_export *nt_export_new(const nt_export_format *format, const nt_export_options *options) {
    const nt_exporter *exporter = format->exporter;
    nt_export *export = calloc(1, exporter->size);

    if (!export)
        return NULL;
    export->exporter = exporter;
    export->options = *options;
    nt_roster_init(&export->roster, exporter->process_size, exporter->thread_size);
    return export;
}

void nt_export_free(nt_export *export) {
    if (!export)
        return;
    if (export->exporter->deinit)
        export->exporter->deinit(export);
    nt_roster_deinit(&export->roster);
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

int nt_export_relieve(nt_export *export, nt_error *error) {
    if (export->out.size < WRITE_SIZE)
        return nt_buf_status(&export->out);
    return nt_export_write(export, NULL, &export->out, error);
}

static int explain(int r, nt_error *error) {
    return r == -ENOMEM ? nt_fail_memory(error) : r;
}

static int begin(nt_export *export, const nt_record *first, nt_error *error) {
    nt_clock clock = export->options.header->clock;
    int64_t time = NT_MAX(NT_MIN(clock.time, first->time), nt_clock_from_utc(clock, 0));

    export->begun = true;
    export->origin = (nt_clock){time, nt_clock_to_utc(clock, time)};
    export->end = time;
    return export->exporter->begin ? export->exporter->begin(export, first, error) : 0;
}

static int notice(void *context, const nt_happening *happening) {
    nt_export *export = context;
    nt_roster_thread *thread = nt_roster_find(&export->roster, happening->thread);

    return thread ? export->exporter->notice(export, thread, happening) : -ENOMEM;
}

static int track(nt_export *export, const nt_record *record) {
    nt_roster_thread *thread = nt_roster_find(&export->roster, record->thread);

    if (!thread)
        return -ENOMEM;

    nt_tracker *tracker = &thread->process->tracker;
    tracker->wanted = export->exporter->wanted;
    tracker->observer = (nt_observer){notice, export};
    export->record = record;
    if (record->metadata &&
        NT_UNLIKELY(record->metadata->known_provider == NT_PROVIDER_NETTRACED) &&
        record->metadata->event_id == NT_STORY_DETACH)
        nt_tracker_deinit(tracker);
    return nt_tracker_take(tracker, record);
}

static int take(void *context, const nt_record *record, nt_error *error) {
    nt_export *export = context;
    const nt_exporter *exporter = export->exporter;
    int r = NT_LIKELY(export->begun) ? 0 : begin(export, record, error);

    export->end = NT_MAX(export->end, record->time);
    if (!record->metadata)
        export->counts.lost += record->lost;
    if (r >= 0 && exporter->take)
        r = exporter->take(export, record, error);
    if (r >= 0 && exporter->wanted)
        r = track(export, record);
    return explain(r < 0 ? r : nt_export_relieve(export, error), error);
}

nt_consumer nt_export_consumer(nt_export *export) {
    return (nt_consumer){take, export};
}

int nt_export_finish(nt_export *export, nt_error *error) {
    if (!export->begun)
        return nt_fail(error, -ENODATA, "there is no event to write");

    int r = export->exporter->finish ? export->exporter->finish(export, error) : 0;
    return explain(r < 0 ? r : nt_export_write(export, NULL, &export->out, error), error);
}

const nt_export_counts *nt_export_count(const nt_export *export) {
    return &export->counts;
}
