/*
 * speedscope's JSON, as "sampled" profiles: one for each thread for thread time, else one for each
 * process. A profile's samples must lie together, so all are held until the end: in time order as
 * runs of one stack while those fit, and in any case summed by stack.
 */
#include <inttypes.h>

#include "lib/base/text.h"
#include "lib/decode/scalar.h"
#include "lib/export/weights.h"

#define SCHEMA "https://www.speedscope.app/file-format-schema.json"

/* 32 MiB of them, and some hundreds as JSON. */
#define RUNS_MAX_DEFAULT (UINT32_C(1) << 22)

struct run {
    uint32_t stack;
    uint32_t weight;
};

struct owner {
    nt_roster_thread thread;
    NT_ARRAY(struct run) runs;
    NT_ARRAY(const nt_profile_entry *) entries; /* gathered at the end, if there are no runs */
};

/* What either of the two gives. */
struct sample {
    const nt_named_stack *stack;
    const char *label;
    uint64_t weight;
};

struct speedscope {
    nt_weighing weighing;
    size_t runs;
    nt_dict labels; /* their frames' indexes plus one; they follow the stacks' frames */
};

static struct owner *owner_at(const nt_export *export, size_t position) {
    return (struct owner *)export->roster.threads.items[position];
}

static void drop_runs(nt_export *export) {
    for (size_t i = 0; i < export->roster.threads.count; i++) {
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

static int add_run(struct speedscope *speedscope, struct owner *owner, const nt_happening *sample) {
    nt_export *export = &speedscope->weighing.export;
    size_t runs_max = export->options.runs_max ? export->options.runs_max : RUNS_MAX_DEFAULT;
    const nt_named_stack *stack =
        nt_stacks_name(&export->stacks, sample->thread->process, sample->stack);

    if (!stack)
        return -ENOMEM;
    if (extend_run(owner, stack->id, sample->duration))
        return 0;
    if (++speedscope->runs > runs_max || sample->duration > UINT32_MAX) {
        export->counts.unordered = true;
        drop_runs(export);
        return 0;
    }

    struct run run = {stack->id, (uint32_t)sample->duration};
    return NT_ARRAY_PUSH(&owner->runs, run) ? 0 : -ENOMEM;
}

static int notice(nt_export *export, nt_roster_thread *thread, const nt_happening *happening) {
    struct speedscope *speedscope = (struct speedscope *)export;

    if (happening->kind != NT_SAMPLE || export->options.weight != NT_WEIGHT_THREAD_TIME)
        return nt_weighing_notice(export, thread, happening);

    int r = nt_weighing_add(&speedscope->weighing, thread->position, happening);
    if (r < 0 || export->counts.unordered)
        return r;
    return add_run(speedscope, (struct owner *)thread, happening);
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
    nt_scalar_put_unsigned(&export->out, export->stacks.frames.count + *position - 1);
}

static void put_stack(struct speedscope *speedscope, struct sample sample) {
    nt_buf *out = &speedscope->weighing.export.out;

    nt_buf_put_u8(out, '[');
    for (size_t depth = sample.stack->count; depth-- > 0;) {
        nt_scalar_put_unsigned(out, sample.stack->frames[depth]);
        if (depth || *sample.label)
            nt_buf_put_u8(out, ',');
    }
    if (*sample.label || !sample.stack->count)
        put_label(speedscope, *sample.label ? sample.label : NT_FRAME_NO_STACK);
    nt_buf_put_u8(out, ']');
}

static void put_heading(struct speedscope *speedscope, const nt_roster_thread *thread) {
    nt_export *export = &speedscope->weighing.export;
    nt_weight weight = export->options.weight;
    nt_buf *name = &export->text;

    nt_buf_printf(name, "%s (%" PRIu64 ")", thread->process->name, thread->process->pid);
    if (weight == NT_WEIGHT_THREAD_TIME) {
        nt_buf_put_text(name, ": ");
        nt_roster_put_thread(name, thread);
    }
    nt_buf_put_text(&export->out, "{\"type\":\"sampled\",\"name\":");
    nt_text_json(&export->out, nt_export_take_text(export));
    nt_buf_printf(&export->out, ",\"unit\":\"%s\",\n\"samples\":[",
                  weight == NT_WEIGHT_EXCEPTIONS ? "none" : nt_weight_unit(weight));
}

static int write_profile(struct speedscope *speedscope, const struct owner *owner,
                         nt_error *error) {
    nt_export *export = &speedscope->weighing.export;
    uint64_t total = 0;
    int r = 0;

    put_heading(speedscope, &owner->thread);
    for (size_t i = 0; r == 0 && i < count_samples(owner); i++) {
        nt_buf_put(&export->out, ",", i > 0);
        put_stack(speedscope, sample_at(export, owner, i));
        r = nt_export_relieve(export, error);
    }
    nt_buf_put_text(&export->out, "],\n\"weights\":[");
    for (size_t i = 0; r == 0 && i < count_samples(owner); i++) {
        uint64_t weight = sample_at(export, owner, i).weight;

        nt_buf_put(&export->out, ",", i > 0);
        nt_scalar_put_unsigned(&export->out, weight);
        total += weight;
        r = nt_export_relieve(export, error);
    }
    nt_buf_printf(&export->out, "],\n\"startValue\":0,\"endValue\":%" PRIu64 "}", total);
    return r;
}

static int write_frame(nt_export *export, bool first, nt_span name, const char *module,
                       nt_error *error) {
    nt_buf_put_text(&export->out, first ? "\n{\"name\":" : ",\n{\"name\":");
    nt_text_json(&export->out, name);
    if (*module) {
        nt_buf_put_text(&export->out, ",\"file\":");
        nt_text_json(&export->out, nt_span_of(module));
    }
    nt_buf_put_u8(&export->out, '}');
    return nt_export_relieve(export, error);
}

static int write_frames(struct speedscope *speedscope, nt_error *error) {
    nt_export *export = &speedscope->weighing.export;
    size_t count = 0;
    int r = 0;

    nt_buf_put_text(&export->out, "],\n\"shared\":{\"frames\":[");
    for (; r == 0 && count < export->stacks.frames.count; count++) {
        const nt_frame *frame = export->stacks.frames.items[count];
        r = write_frame(export, count == 0, nt_span_of(frame->name), frame->module, error);
    }
    for (void *label = NULL; r == 0 && (label = nt_dict_next(&speedscope->labels, label)); count++)
        r = write_frame(export, count == 0, nt_dict_key(label), "", error);
    nt_buf_put_text(&export->out, "]}}\n");
    return r;
}

static int finish(nt_export *export, nt_error *error) {
    struct speedscope *speedscope = (struct speedscope *)export;
    const char *separator = "\n";
    char start[NT_RFC3339_SIZE];
    int r = nt_weighing_close(&speedscope->weighing, error);

    if (r == 0)
        r = gather(export);
    nt_buf_printf(&export->out,
                  "{\"$schema\":\"" SCHEMA "\",\"exporter\":\"nettrace@" PACKAGE_VERSION
                  "\",\n\"name\":\"%s from %s\",\"profiles\":[",
                  nt_weight_name(export->options.weight),
                  nt_time_rfc3339(export->origin.utc, start));
    for (size_t i = 0; r == 0 && i < export->roster.threads.count; i++) {
        if (!count_samples(owner_at(export, i)))
            continue;
        nt_buf_put_text(&export->out, separator);
        separator = ",\n";
        r = write_profile(speedscope, owner_at(export, i), error);
    }
    return r < 0 ? r : write_frames(speedscope, error);
}

static void deinit(nt_export *export) {
    struct speedscope *speedscope = (struct speedscope *)export;

    drop_runs(export);
    for (size_t i = 0; i < export->roster.threads.count; i++)
        free(owner_at(export, i)->entries.items);
    nt_dict_deinit(&speedscope->labels);
    nt_weighing_deinit(export);
}

const nt_exporter nt_exporter_speedscope = {
    .size = sizeof(struct speedscope),
    .thread_size = sizeof(struct owner),
    .begin = nt_weighing_choose_one,
    .wanted = NT_WEIGHED_KINDS,
    .notice = notice,
    .finish = finish,
    .deinit = deinit,
};
