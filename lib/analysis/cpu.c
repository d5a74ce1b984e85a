#include "lib/analysis/cpu.h"

#include "lib/runtime/universal.h"

#define PART(part) (1U << (part))

static const struct {
    const char *word;
    nt_frame frame; /* It stands for a thread that has no managed frame. */
} parts[NT_CPU_PARTS] = {
    [NT_CPU_APPLICATION] = {"application", {NT_FRAME_UNNAMED, NT_FRAME_UNNAMED, "", ""}},
    [NT_CPU_GC] = {"gc", {"[GC]", "[GC]", "", ""}},
    [NT_CPU_JIT] = {"jit", {"[JIT]", "[JIT]", "", ""}},
    [NT_CPU_RUNTIME] = {"runtime", {"[runtime]", "[runtime]", "", ""}},
    [NT_CPU_NATIVE] = {"native", {"[native]", "[native]", "", ""}},
    [NT_CPU_KERNEL] = {"kernel", {"[kernel]", "[kernel]", "", ""}},
    [NT_CPU_UNKNOWN] = {"unknown", {"[unknown]", "[unknown]", "", ""}},
};

/* These are the beginnings of the names of the runtime's libraries. */
static const struct {
    const char *name;
    nt_cpu_part part;
} libraries[] = {
    {"libcoreclr.so", NT_CPU_RUNTIME},
    {"libclrjit", NT_CPU_JIT},
    {"libclrgc", NT_CPU_GC},
};

/* The runtime gives these names to the threads that do nothing but collect. */
static const char *const collector_names[] = {".NET Server GC", ".NET BGC"};

static nt_cpu_part part_of_library(const nt_mapping *mapping, nt_cpu_part otherwise) {
    nt_span name = nt_span_of(nt_mapping_name(mapping));

    for (size_t i = 0; i < NT_COUNT(libraries); i++)
        if (nt_span_starts_with(name, libraries[i].name))
            return libraries[i].part;
    return otherwise;
}

/*
 * Returns the parts whose code is on the stack inside its innermost managed frame, and with them
 * NT_CPU_APPLICATION if there is such a frame. Code that no library holds is the JIT's work.
 */
static unsigned parts_on(const nt_symbols *symbols, const nt_stack *stack) {
    const nt_mapping *previous = NULL;
    unsigned found = 0;

    for (size_t i = 0; i < nt_stack_frames(stack); i++) {
        const nt_mapping *mapping;
        nt_code_kind kind = nt_code_kind_at(symbols, stack->frames[i], &mapping);
        nt_cpu_part part = kind == NT_CODE_KERNEL ? NT_CPU_KERNEL : NT_CPU_NATIVE;

        if (kind == NT_CODE_MANAGED || kind == NT_CODE_UNKNOWN)
            return found | PART(NT_CPU_APPLICATION);
        if (!mapping)
            found |= PART(part);
        else if (mapping != previous)
            found |= PART(part_of_library(mapping, part));
        previous = mapping;
    }
    return found;
}

static bool is_collecting(const nt_collections *collections, const nt_thread *thread,
                          unsigned found) {
    const nt_thread *pauser = nt_collections_pauser(collections);

    for (size_t i = 0; thread->name && i < NT_COUNT(collector_names); i++)
        if (strcmp(thread->name, collector_names[i]) == 0)
            return true;
    if (found & PART(NT_CPU_GC))
        return true;
    if (pauser && pauser->local_tid == thread->local_tid)
        return found != PART(NT_CPU_APPLICATION);

    /*
     * In a pause, other threads go on in native libraries and the JIT. Those in the runtime itself
     * are collecting, or spinning until that is done. Beside a background collection the
     * application runs too, so only threads that are not its own count.
     */
    if ((found & PART(NT_CPU_JIT)) || !(found & PART(NT_CPU_RUNTIME)))
        return false;
    return pauser || (collections->background.gc.known && !(found & PART(NT_CPU_APPLICATION)));
}

int nt_cpu_take(const nt_collections *collections, const nt_record *record, nt_observer observer) {
    /* What the GC and the JIT ask of the kernel is their own time. */
    static const nt_cpu_part precedence[] = {NT_CPU_JIT, NT_CPU_KERNEL, NT_CPU_RUNTIME,
                                             NT_CPU_NATIVE, NT_CPU_APPLICATION};
    nt_derived derived = nt_derived_until(NT_CPU_SAMPLE, record->time, record);
    unsigned found = parts_on(&nt_record_process(record)->symbols, record->stack);
    size_t first = 0;

    while (first < NT_COUNT(precedence) && !(found & PART(precedence[first])))
        first++;
    derived.stack = record->stack;
    derived.cpu.time = (uint64_t)nt_cpu_sample_time(record->metadata, nt_record_payload(record));
    if (is_collecting(collections, record->thread, found))
        derived.cpu.part = NT_CPU_GC;
    else
        derived.cpu.part = first < NT_COUNT(precedence) ? precedence[first] : NT_CPU_UNKNOWN;
    return derived.cpu.time ? nt_observer_notice(observer, &derived) : 0;
}

const nt_frame *nt_cpu_caller(const nt_stacks *stacks, const nt_named_stack *stack,
                              nt_cpu_part part) {
    const nt_frame *managed = NULL;

    for (size_t depth = 0; depth < stack->count; depth++) {
        const nt_frame *frame = nt_stacks_frame(stacks, stack, depth);

        if (frame->kind != NT_CODE_MANAGED)
            continue;
        if (!nt_frame_is_framework(frame))
            return frame;
        managed = managed ?: frame;
    }
    if (managed)
        return managed;
    return part == NT_CPU_NATIVE && stack->count ? nt_stacks_frame(stacks, stack, 0)
                                                 : &parts[part].frame;
}

const char *nt_cpu_part_name(nt_cpu_part part) {
    return parts[part].word;
}

nt_cpu_part nt_cpu_largest_part(const uint64_t times[NT_CPU_PARTS]) {
    nt_cpu_part largest = 0;

    for (nt_cpu_part part = 1; part < NT_CPU_PARTS; part++)
        if (times[part] > times[largest])
            largest = part;
    return largest;
}
