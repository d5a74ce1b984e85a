#include "lib/analysis/stacks.h"

#define DISPATCH_TYPE "System.Runtime.EH" /* from .NET 9, exceptions are dispatched in C# */
#define POLL_TYPE "System.Threading.Thread"
#define POLL_METHOD "PollGC" /* also in the names of its helpers, such as <PollGC>g__Worker */

/* Where the count of methods goes in a stack's `named_at`, above any revision. */
#define METHOD_COUNT_SHIFT 40

void nt_stacks_deinit(nt_stacks *stacks) {
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&stacks->frames_by_name, entry));) {
        nt_method_name *name;

        memcpy(&name, &entry->key, sizeof(uintptr_t));
        nt_method_name_unref(name);
    }
    nt_map_deinit(&stacks->frames_by_name);
    nt_dict_deinit(&stacks->frames_by_text);
    nt_dict_deinit(&stacks->stacks_by_frames);
    free(stacks->frames.items);
    free(stacks->stacks.items);
    nt_buf_deinit(&stacks->text);
    nt_buf_deinit(&stacks->ids);
    *stacks = (nt_stacks){0};
}

static bool is_full(const nt_stacks *stacks) {
    return stacks->frames_by_text.bytes + stacks->stacks_by_frames.bytes > NT_STACKS_MEMORY_MAX;
}

/* `key` is the name, a zero byte and the module. */
static nt_frame *intern_frame(nt_stacks *stacks, nt_span key) {
    if (!NT_ARRAY_RESERVE(&stacks->frames, stacks->frames.count + 1))
        return NULL;

    nt_frame *frame = nt_dict_insert(&stacks->frames_by_text, key, sizeof(*frame));
    if (frame && !frame->name) {
        frame->name = (const char *)nt_dict_key(frame).data;
        frame->plain_size = strlen(frame->name);
        frame->module = frame->name + frame->plain_size + 1;
        frame->id = (uint32_t)stacks->frames.count;
        stacks->frames.items[stacks->frames.count++] = frame;
    }
    return frame;
}

static const nt_frame *special_frame(nt_stacks *stacks, const char *name) {
    return intern_frame(stacks, (nt_span){(const uint8_t *)name, strlen(name) + 1});
}

static const nt_frame *add_method(nt_stacks *stacks, const nt_symbols *symbols,
                                  const nt_method *method) {
    const nt_module *module = nt_symbols_module(symbols, nt_symbols_module_id(symbols, method));
    nt_method_parts parts = nt_method_name_parts(method->name);
    nt_buf *text = &stacks->text;

    nt_buf_clear(text);
    nt_method_name_format(text, method->name, false);

    size_t plain_size = text->size;
    text->size = 0;
    nt_method_name_format(text, method->name, true);
    nt_buf_put_u8(text, 0);
    nt_buf_put_text(text, module ? module->name : "");

    nt_frame *frame = text->failed ? NULL : intern_frame(stacks, nt_buf_span(text));
    nt_map_entry *entry =
        frame ? nt_map_insert(&stacks->frames_by_name, (uintptr_t)method->name) : NULL;
    if (!entry)
        return NULL;
    nt_method_name_ref(method->name);
    frame->plain_size = plain_size;
    frame->is_plumbing = strcmp(parts.type, DISPATCH_TYPE) == 0 ||
                         (strcmp(parts.type, POLL_TYPE) == 0 && strstr(parts.name, POLL_METHOD));
    return entry->pointer = frame;
}

static const nt_frame *frame_of(nt_stacks *stacks, const nt_symbols *symbols,
                                const nt_method *method) {
    if (!method)
        return special_frame(stacks, NT_FRAME_UNNAMED);

    const nt_frame *frame = nt_map_get(&stacks->frames_by_name, (uintptr_t)method->name);
    if (frame)
        return frame;
    return is_full(stacks) ? special_frame(stacks, NT_FRAME_OTHER)
                           : add_method(stacks, symbols, method);
}

/* Of the frames in stacks->ids. */
static const nt_named_stack *intern_stack(nt_stacks *stacks, uint32_t unnamed) {
    nt_span key = nt_buf_span(&stacks->ids);

    if (stacks->ids.failed || !NT_ARRAY_RESERVE(&stacks->stacks, stacks->stacks.count + 1))
        return NULL;

    nt_named_stack *stack = nt_dict_insert(&stacks->stacks_by_frames, key, sizeof(*stack));
    if (stack && !stack->frames) {
        *stack = (nt_named_stack){.id = (uint32_t)stacks->stacks.count,
                                  .count = (uint32_t)(key.size / sizeof(uint32_t)),
                                  .unnamed = unnamed,
                                  .frames = (const void *)nt_dict_key(stack).data};
        stacks->stacks.items[stacks->stacks.count++] = stack;
    }
    return stack;
}

const nt_named_stack *nt_stacks_empty(nt_stacks *stacks) {
    nt_buf_clear(&stacks->ids);
    return intern_stack(stacks, 0);
}

static const nt_named_stack *other_stack(nt_stacks *stacks) {
    const nt_frame *frame = special_frame(stacks, NT_FRAME_OTHER);

    if (!frame)
        return NULL;
    nt_buf_clear(&stacks->ids);
    nt_buf_put_u32(&stacks->ids, frame->id);
    return intern_stack(stacks, 0);
}

static const nt_named_stack *resolve(nt_stacks *stacks, const nt_symbols *symbols,
                                     const nt_stack *stack) {
    uint32_t unnamed = 0;

    nt_buf_clear(&stacks->ids);
    for (size_t i = 0; stack && i < stack->count; i++) {
        const nt_method *method = nt_symbols_find(symbols, stack->frames[i]);
        const nt_frame *frame = frame_of(stacks, symbols, method);

        if (!frame)
            return NULL;
        unnamed += !method;
        if (stacks->ids.size || !frame->is_plumbing || i + 1 == stack->count)
            nt_buf_put_u32(&stacks->ids, frame->id);
    }
    if (is_full(stacks) && !nt_dict_find(&stacks->stacks_by_frames, nt_buf_span(&stacks->ids)))
        return other_stack(stacks);
    return intern_stack(stacks, unnamed);
}

const nt_named_stack *nt_stacks_name(nt_stacks *stacks, const nt_process *process,
                                     nt_stack *stack) {
    /* The revision covers names that went, and the count those that came. */
    const nt_symbols *symbols = &process->symbols;
    uint64_t state = symbols->revision + ((uint64_t)symbols->methods.count << METHOD_COUNT_SHIFT);

    if (stack && stack->mark.epoch == (uintptr_t)stacks && stack->named_at == state)
        return stacks->stacks.items[stack->mark.id];

    const nt_named_stack *named = resolve(stacks, symbols, stack);
    if (stack && named) {
        stack->mark = (nt_mark){(uintptr_t)stacks, named->id};
        stack->named_at = state;
    }
    return named;
}
