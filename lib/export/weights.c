#include "lib/export/weights.h"

static const struct {
    const char *name;
    nt_derived_kind kind;
    const char *unit;
    const char *missing;
} weights[NT_WEIGHTS] = {
    [NT_WEIGHT_DEFAULT] = {.missing =
                               "no thread sample, allocation, lock wait, exception or CPU sample"},
    [NT_WEIGHT_THREAD_TIME] = {"thread-time", NT_SAMPLE, "nanoseconds",
                               "no thread sample: those take the sampler"},
    [NT_WEIGHT_ALLOCATIONS] = {"allocations", NT_ALLOCATION, "bytes",
                               "no allocation sample: those take GC events at level 5"},
    [NT_WEIGHT_CONTENTION] = {"contention", NT_LOCK_WAIT, "nanoseconds", "no lock wait"},
    [NT_WEIGHT_EXCEPTIONS] = {"exceptions", NT_EXCEPTION, "count", "no exception"},
    [NT_WEIGHT_CPU] = {"cpu", NT_CPU_SAMPLE, "nanoseconds",
                       "no CPU sample: 'nettrace report cpu' says why"},
};

const char *nt_weight_name(nt_weight weight) {
    return weights[weight].name;
}

const char *nt_weight_unit(nt_weight weight) {
    return weights[weight].unit;
}

nt_derived_kind nt_weight_kind(nt_weight weight) {
    return weights[weight].kind;
}

int nt_weighing_choose_one(nt_export *export, const nt_record *first NT_UNUSED,
                           nt_error *error NT_UNUSED) {
    if (export->options.weight == NT_WEIGHT_DEFAULT) {
        export->options.weight = NT_WEIGHT_THREAD_TIME;
        ((nt_weighing *)export)->undecided = true;
    }
    return 0;
}

bool nt_weighing_decide(nt_weighing *weighing, const nt_derived *derived) {
    nt_export *export = &weighing->export;

    if (weighing->undecided && derived->kind == NT_CPU_SAMPLE)
        export->options.weight = NT_WEIGHT_CPU;
    if (!weighing->undecided || derived->kind != NT_SAMPLE)
        return false;
    weighing->undecided = false;
    export->options.weight = NT_WEIGHT_THREAD_TIME;
    nt_profile_deinit(&weighing->profiles[NT_WEIGHT_CPU]);
    nt_stacks_deinit(&export->stacks);
    return true;
}

int nt_weighing_add(nt_weighing *weighing, uint32_t owner, const nt_derived *derived) {
    nt_weight chosen = weighing->export.options.weight;
    nt_weight weight = NT_WEIGHT_THREAD_TIME;

    while (weights[weight].kind != derived->kind)
        weight++;
    weighing->seen[weight] = true;
    if (chosen != NT_WEIGHT_DEFAULT && chosen != weight)
        return 0;
    return nt_profile_add(&weighing->profiles[weight], &weighing->export.stacks, owner, derived);
}

int nt_weighing_notice(nt_export *export, nt_export_thread *thread, const nt_derived *derived) {
    nt_weighing_decide((nt_weighing *)export, derived);
    return nt_weighing_add((nt_weighing *)export, thread->process->first_thread, derived);
}

int nt_weighing_close(nt_weighing *weighing, nt_error *error) {
    NT_CLEANUP(nt_buf_deinit) nt_buf others = {0};
    nt_export *export = &weighing->export;
    uint64_t count = 0;

    for (nt_weight weight = NT_WEIGHT_THREAD_TIME; weight < NT_WEIGHTS; weight++) {
        count += weighing->profiles[weight].count;
        export->counts.frames += weighing->profiles[weight].frames;
        export->counts.unnamed_frames += weighing->profiles[weight].unnamed_frames;
        if (weighing->seen[weight])
            nt_buf_printf(&others, "%s%s",
                          others.size ? ", " : ". Weights that have data: ", weights[weight].name);
    }
    if (export->options.weight != NT_WEIGHT_CPU && export->options.weight != NT_WEIGHT_DEFAULT)
        export->counts.lost_samples = 0;
    if (count)
        return 0;
    return nt_fail(error, -ENODATA, "the traces hold %s%s", weights[export->options.weight].missing,
                   nt_buf_text(&others));
}

void nt_weighing_deinit(nt_export *export) {
    for (size_t i = 0; i < NT_WEIGHTS; i++)
        nt_profile_deinit(&((nt_weighing *)export)->profiles[i]);
}
