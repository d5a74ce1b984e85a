#include "lib/analysis/profile.h"

#include "lib/base/text.h"

#define LABEL_SIZE_MAX 1024

struct key {
    uint64_t owner;
    uint64_t stack;
};

void nt_profile_deinit(nt_profile *profile) {
    nt_dict_deinit(&profile->entries);
    nt_buf_deinit(&profile->key);
    *profile = (nt_profile){0};
}

static uint64_t weight_of(const nt_derived *derived) {
    if (derived->kind == NT_ALLOCATION)
        return derived->allocation.bytes;
    if (derived->kind == NT_CPU_SAMPLE)
        return derived->cpu.time;
    return derived->kind == NT_EXCEPTION ? 1 : (uint64_t)derived->duration;
}

static bool is_managed(const nt_derived *derived) {
    if (derived->kind == NT_CPU_SAMPLE)
        return derived->cpu.part == NT_CPU_APPLICATION;
    return derived->kind == NT_SAMPLE && derived->sample.managed;
}

static nt_span label_of(const nt_derived *derived) {
    if (derived->kind == NT_ALLOCATION)
        return derived->allocation.type;
    return derived->kind == NT_EXCEPTION ? derived->exception.type : (nt_span){0};
}

static nt_profile_entry *entry_of(nt_profile *profile, uint64_t owner, const nt_named_stack *stack,
                                  nt_span label, bool add) {
    if (!stack)
        return NULL;
    nt_buf_clear(&profile->key);
    nt_buf_put(&profile->key, &(struct key){owner, stack->id}, sizeof(struct key));
    if (label.size)
        nt_buf_put_span(&profile->key, nt_text_prefix(label, LABEL_SIZE_MAX));
    if (profile->key.failed)
        return NULL;
    if (!add)
        return nt_dict_find(&profile->entries, nt_buf_span(&profile->key));

    nt_profile_entry *entry =
        nt_dict_insert(&profile->entries, nt_buf_span(&profile->key), sizeof(*entry));
    if (entry && !entry->stack)
        *entry = (nt_profile_entry){
            .owner = owner,
            .stack = stack,
            .label = (const char *)nt_dict_key(entry).data + sizeof(struct key),
            .first = INT64_MAX,
            .last = INT64_MIN,
        };
    return entry;
}

static nt_profile_entry *choose_entry(nt_profile *profile, nt_stacks *stacks, uint64_t owner,
                                      const nt_named_stack *stack, nt_span label) {
    nt_profile_entry **recent = &profile->recent[(stack->id + owner) % NT_PROFILE_RECENT];
    nt_profile_entry *entry = *recent;
    bool has_room = profile->entries.bytes < NT_PROFILE_MEMORY_MAX;

    if (entry && entry->stack == stack && entry->owner == owner && nt_span_is(label, entry->label))
        return entry;
    entry = *recent = entry_of(profile, owner, stack, label, has_room);
    if (entry || has_room)
        return entry;
    return entry_of(profile, owner, nt_stacks_empty(stacks), (nt_span){0}, true);
}

static void add_to(nt_profile *profile, nt_profile_entry *entry, const nt_profile_entry *more) {
    if (more->largest > entry->largest || !entry->count) {
        entry->largest = more->largest;
        entry->largest_at = more->largest_at;
    }
    entry->count += more->count;
    entry->weight += more->weight;
    entry->managed += more->managed;
    entry->first = NT_MIN(entry->first, more->first);
    entry->last = NT_MAX(entry->last, more->last);
    profile->count += more->count;
    profile->weight += more->weight;
}

int nt_profile_add(nt_profile *profile, nt_stacks *stacks, uint64_t owner,
                   const nt_derived *derived) {
    const nt_named_stack *stack = nt_stacks_name(stacks, derived->thread->process, derived->stack);
    nt_profile_entry *entry =
        stack ? choose_entry(profile, stacks, owner, stack, label_of(derived)) : NULL;

    if (!entry)
        return -ENOMEM;

    uint64_t weight = weight_of(derived);
    add_to(profile, entry,
           &(nt_profile_entry){
               .count = !derived->repeated,
               .weight = weight,
               .managed = is_managed(derived) ? weight : 0,
               .largest = weight,
               .largest_at = derived->start,
               .first = derived->start,
               .last = derived->start,
           });
    profile->latest = entry;
    profile->frames += stack->count;
    profile->unnamed_frames += stack->unnamed;
    return 0;
}

int nt_profile_by_site(nt_profile *sites, const nt_profile *profile) {
    for (const nt_profile_entry *each = NULL; (each = nt_profile_next(profile, each));) {
        nt_profile_entry *entry =
            entry_of(sites, each->owner, each->stack->site, nt_span_of(each->label), true);

        if (!entry)
            return -ENOMEM;
        add_to(sites, entry, each);
    }
    return 0;
}

void nt_frame_weights_deinit(nt_frame_weights *weights) {
    free(weights->by_id);
    *weights = (nt_frame_weights){0};
}

int nt_frame_weights_add(nt_frame_weights *weights, const nt_stacks *stacks,
                         const nt_profile_entry *entry) {
    if (!weights->by_id &&
        !(weights->by_id = calloc(stacks->frames.count + 1, sizeof(*weights->by_id))))
        return -ENOMEM;
    weights->added++;
    for (size_t depth = 0; depth < entry->stack->count; depth++) {
        nt_frame_weight *frame = &weights->by_id[entry->stack->frames[depth]];

        if (depth == 0) {
            frame->own += entry->weight;
            frame->managed += entry->managed;
        }
        if (frame->counted != weights->added)
            frame->total += entry->weight;
        frame->counted = weights->added;
    }
    return 0;
}
