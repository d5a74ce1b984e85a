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

static uint64_t weight_of(const nt_happening *happening) {
    if (happening->kind == NT_ALLOCATION)
        return happening->allocation.bytes;
    return happening->kind == NT_EXCEPTION ? 1 : (uint64_t)happening->duration;
}

static nt_span label_of(const nt_happening *happening) {
    if (happening->kind == NT_ALLOCATION)
        return happening->allocation.type;
    return happening->kind == NT_EXCEPTION ? happening->exception.type : (nt_span){0};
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

int nt_profile_add(nt_profile *profile, nt_stacks *stacks, uint64_t owner,
                   const nt_happening *happening) {
    const nt_named_stack *stack =
        nt_stacks_name(stacks, happening->thread->process, happening->stack);
    nt_profile_entry *entry =
        stack ? choose_entry(profile, stacks, owner, stack, label_of(happening)) : NULL;

    if (!entry)
        return -ENOMEM;

    uint64_t weight = weight_of(happening);
    entry->count++;
    entry->weight += weight;
    if (happening->kind == NT_SAMPLE && happening->sample.managed)
        entry->managed += weight;
    if (weight > entry->largest || entry->count == 1) {
        entry->largest = weight;
        entry->largest_at = happening->start;
    }
    entry->first = NT_MIN(entry->first, happening->start);
    entry->last = NT_MAX(entry->last, happening->start);
    profile->count++;
    profile->weight += weight;
    profile->frames += stack->count;
    profile->unnamed_frames += stack->unnamed;
    return 0;
}
