/*
 * speedscope's JSON, as "sampled" profiles: one for each thread for thread time and CPU time, else
 * one for each process. A profile's samples must lie together, so all are held until the end: in
 * time order as runs of one stack while those fit, and in any case summed by stack.
 */
#include <inttypes.h>

#include "lib/base/json.h"
#include "lib/export/weights.h"

#define SCHEMA "https://www.speedscope.app/file-format-schema.json"

/* This many runs take 32 MiB in memory, and some hundreds of MiB as JSON. */
#define RUNS_MAX_DEFAULT (UINT32_C(1) << 22)

struct run {
    uint32_t stack;
    uint32_t weight;
};

struct owner {
    nt_export_thread thread;
    NT_ARRAY(struct run) runs;
    NT_ARRAY(const nt_profile_entry *) entries; /* These are set at the end, if it has no runs. */
};

/* A sample of the output comes from either a run or a profile's entry. */
struct sample {
    const nt_named_stack *stack;
    const char *label;
    uint64_t weight;
};

struct speedscope {
    nt_weighing weighing;
    nt_json json;
    size_t runs;
    nt_dict labels; /* Each label is a frame after those of the stacks. They count from 1. */
};

static struct owner *owner_at(const nt_export *export, size_t position) {
    return (struct owner *)export->ids.threads.items[position];
}

static bool is_by_thread(const nt_export *export) {
    return !export->options.merge_threads && (export->options.weight == NT_WEIGHT_THREAD_TIME ||
                                              export->options.weight == NT_WEIGHT_CPU);
}

static void drop_runs(nt_export *export) {
    for (size_t i = 0; i < export->ids.threads.count; i++) {
        free(owner_at(export, i)->runs.items);
        memset(&owner_at(export, i)->runs, 0, sizeof(owner_at(export, i)->runs));
    }
}

static bool extend_run(struct owner *owner, uint32_t stack, int64_t duration) {
    if (!owner->runs.count)
        return false;

    struct run *last = &owner->runs.items[owner->runs.count - 1];
    if (last->stack != stack || duration > UINT32_MAX - last->weight)
        return false;
    last->weight += (uint32_t)duration;
    return true;
}

static int add_run(struct speedscope *speedscope, struct owner *owner, const nt_derived *sample) {
    nt_export *export = &speedscope->weighing.export;
    size_t runs_max = export->options.runs_max ? export->options.runs_max : RUNS_MAX_DEFAULT;
    const nt_named_stack *stack =
        nt_stacks_name(&export->stacks, sample->thread->process, sample->stack);
    int64_t time = sample->kind == NT_CPU_SAMPLE ? (int64_t)sample->cpu.time : sample->duration;

    if (!stack)
        return -ENOMEM;
    if (extend_run(owner, stack->id, time))
        return 0;
    if (++speedscope->runs > runs_max || time > UINT32_MAX) {
        export->counts.unordered = true;
        drop_runs(export);
        return 0;
    }

    struct run run = {stack->id, (uint32_t)time};
    return NT_ARRAY_PUSH(&owner->runs, run) ? 0 : -ENOMEM;
}

/* Profiles are in the order of their threads' first events, so the main thread's tends to lead. */
static int take(nt_export *export, const nt_record *record, nt_error *error NT_UNUSED) {
    return nt_export_ids_find(&export->ids, record->thread) ? 0 : -ENOMEM;
}

static int notice(nt_export *export, nt_export_thread *thread, const nt_derived *derived) {
    struct speedscope *speedscope = (struct speedscope *)export;

    if (nt_weighing_decide(&speedscope->weighing, derived)) {
        drop_runs(export);
        speedscope->runs = 0;
        export->counts.unordered = false;
    }
    if (!is_by_thread(export) || derived->kind != nt_weight_kind(export->options.weight))
        return nt_weighing_notice(export, thread, derived);

    int r = nt_weighing_add(&speedscope->weighing, thread->position, derived);
    if (r < 0 || export->counts.unordered)
        return r;
    return add_run(speedscope, (struct owner *)thread, derived);
}

static int gather(nt_export *export) {
    const nt_profile *profile = &((nt_weighing *)export)->profiles[export->options.weight];

    for (const nt_profile_entry *entry = NULL; (entry = nt_profile_next(profile, entry));) {
        struct owner *owner = owner_at(export, entry->owner);

        if (!owner->runs.count && !NT_ARRAY_PUSH(&owner->entries, entry))
            return -ENOMEM;
    }
    return 0;
}

static size_t count_samples(const struct owner *owner) {
    return owner->runs.count + owner->entries.count;
}

static struct sample sample_at(const nt_export *export, const struct owner *owner, size_t index) {
    if (owner->runs.count)
        return (struct sample){export->stacks.stacks.items[owner->runs.items[index].stack], "",
                               owner->runs.items[index].weight};

    const nt_profile_entry *entry = owner->entries.items[index];
    return (struct sample){entry->stack, entry->label, entry->weight};
}

static void put_label(struct speedscope *speedscope, const char *label) {
    nt_export *export = &speedscope->weighing.export;
    size_t *position = nt_dict_insert(&speedscope->labels, nt_span_of(label), sizeof(*position));

    if (!position) {
        export->out.failed = true;
        return;
    }
    if (!*position)
        *position = speedscope->labels.count;
    nt_json_number(&speedscope->json, NULL, export->stacks.frames.count + *position - 1);
}

static int write_profile(struct speedscope *speedscope, const struct owner *owner,
                         nt_error *error) {
    nt_export *export = &speedscope->weighing.export;
    const nt_export_process *process = owner->thread.process;
    nt_weight weight = export->options.weight;
    nt_json *json = &speedscope->json;
    uint64_t total = 0;
    int r = 0;

    nt_export_ids_put_process(&export->text, process);
    nt_buf_printf(&export->text, " (%" PRIu64 ")", process->pid);
    if (is_by_thread(export)) {
        nt_buf_put_text(&export->text, ": ");
        nt_export_ids_put_thread(&export->text, &owner->thread);
    }
    nt_json_break(json);
    nt_json_open(json, NULL, '{');
    nt_json_text(json, "type", "sampled");
    nt_json_drain(json, "name", &export->text);
    nt_json_text(json, "unit", weight == NT_WEIGHT_EXCEPTIONS ? "none" : nt_weight_unit(weight));

    nt_json_break(json);
    nt_json_open(json, "samples", '[');
    for (size_t i = 0; r == 0 && i < count_samples(owner); i++) {
        struct sample sample = sample_at(export, owner, i);

        nt_json_open(json, NULL, '[');
        for (size_t depth = sample.stack->count; depth-- > 0;)
            nt_json_number(json, NULL, sample.stack->frames[depth]);
        if (*sample.label || !sample.stack->count)
            put_label(speedscope, *sample.label ? sample.label : NT_FRAME_NO_STACK);
        nt_json_close(json, ']');
        r = nt_export_write_if_large(export, error);
    }
    nt_json_close(json, ']');

    nt_json_break(json);
    nt_json_open(json, "weights", '[');
    for (size_t i = 0; r == 0 && i < count_samples(owner); i++) {
        struct sample sample = sample_at(export, owner, i);

        nt_json_number(json, NULL, sample.weight);
        total += sample.weight;
        r = nt_export_write_if_large(export, error);
    }
    nt_json_close(json, ']');

    nt_json_break(json);
    nt_json_number(json, "startValue", 0);
    nt_json_number(json, "endValue", total);
    nt_json_close(json, '}');
    return r;
}

static int write_frame(struct speedscope *speedscope, nt_span name, const char *module,
                       nt_error *error) {
    nt_json *json = &speedscope->json;

    nt_json_break(json);
    nt_json_open(json, NULL, '{');
    nt_json_span(json, "name", name);
    if (*module)
        nt_json_text(json, "file", module);
    nt_json_close(json, '}');
    return nt_export_write_if_large(&speedscope->weighing.export, error);
}

static int finish(nt_export *export, nt_error *error) {
    struct speedscope *speedscope = (struct speedscope *)export;
    nt_json *json = &speedscope->json;
    char start[NT_RFC3339_SIZE];
    int r = nt_weighing_close(&speedscope->weighing, error);

    if (r == 0)
        r = gather(export);
    json->out = &export->out;
    nt_json_open(json, NULL, '{');
    nt_json_text(json, "$schema", SCHEMA);
    nt_json_text(json, "exporter", "nettrace@" PACKAGE_VERSION);
    nt_json_break(json);
    nt_buf_printf(&export->text, "%s from %s", nt_weight_name(export->options.weight),
                  nt_time_rfc3339(export->origin.utc, start));
    nt_json_drain(json, "name", &export->text);

    nt_json_open(json, "profiles", '[');
    for (size_t i = 0; r == 0 && i < export->ids.threads.count; i++)
        if (count_samples(owner_at(export, i)))
            r = write_profile(speedscope, owner_at(export, i), error);
    nt_json_close(json, ']');

    nt_json_break(json);
    nt_json_open(json, "shared", '{');
    nt_json_open(json, "frames", '[');
    for (size_t i = 0; r == 0 && i < export->stacks.frames.count; i++) {
        const nt_frame *frame = export->stacks.frames.items[i];
        r = write_frame(speedscope, nt_span_of(frame->name), frame->module, error);
    }
    for (void *label = NULL; r == 0 && (label = nt_dict_next(&speedscope->labels, label));)
        r = write_frame(speedscope, nt_dict_key(label), "", error);
    nt_json_close(json, ']');
    nt_json_close(json, '}');
    nt_json_close(json, '}');
    nt_buf_put_u8(&export->out, '\n');
    return r;
}

static void deinit(nt_export *export) {
    struct speedscope *speedscope = (struct speedscope *)export;

    drop_runs(export);
    for (size_t i = 0; i < export->ids.threads.count; i++)
        free(owner_at(export, i)->entries.items);
    nt_dict_deinit(&speedscope->labels);
    nt_weighing_deinit(export);
}

const nt_exporter nt_exporter_speedscope = {
    .size = sizeof(struct speedscope),
    .thread_size = sizeof(struct owner),
    .begin = nt_weighing_choose_one,
    .take = take,
    .wanted = NT_WEIGHED_KINDS,
    .notice = notice,
    .finish = finish,
    .deinit = deinit,
};
