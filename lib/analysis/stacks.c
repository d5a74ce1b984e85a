#include "lib/analysis/stacks.h"

#include "lib/runtime/readable.h"

/* Where the count of methods goes in the revision of a named stack, above that of any symbols. */
#define METHOD_COUNT_SHIFT 40

#define RECENT_FRAMES 4096

/* The address had this frame while the symbols were in this state. */
struct nt_recent_frame {
    uint64_t address, state;
    const nt_symbols *symbols;
    const nt_frame *frame;
};

void nt_stacks_deinit(nt_stacks *stacks) {
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&stacks->frames_by_name, entry));) {
        nt_method_name *name;

        memcpy(&name, &entry->key, sizeof(uintptr_t));
        nt_method_name_unref(name);
    }
    nt_map_deinit(&stacks->frames_by_name);
    nt_dict_deinit(&stacks->frames_by_text);
    nt_dict_deinit(&stacks->located_frames);
    nt_dict_deinit(&stacks->stacks_by_frames);
    nt_dict_deinit(&stacks->sites);
    nt_side_table_deinit(&stacks->named);
    free(stacks->recent);
    free(stacks->frames.items);
    free(stacks->stacks.items);
    free(stacks->ids.items);
    free(stacks->folding.items);
    nt_buf_deinit(&stacks->text);
    *stacks = (nt_stacks){0};
}

size_t nt_stacks_memory(const nt_stacks *stacks) {
    return stacks->frames_by_text.bytes + stacks->located_frames.bytes +
           stacks->stacks_by_frames.bytes + stacks->sites.bytes;
}

static bool is_full(const nt_stacks *stacks) {
    return nt_stacks_memory(stacks) > NT_STACKS_MEMORY_MAX;
}

bool nt_frame_is_framework(const nt_frame *frame) {
    /*
     * Stubs and compiled expressions are in dynamicClass, which a crash's text spells with a
     * capital. "[" begins a file's name.
     */
    static const char *const beginnings[] = {
        "System.",       "Microsoft.",    "Interop.",     "Interop+", "Internal.",
        "dynamicClass.", "DynamicClass.", "ILStubClass.", "[System.", "[Microsoft."};

    for (size_t i = 0; i < NT_COUNT(beginnings); i++)
        if (nt_span_starts_with(nt_span_of(frame->name), beginnings[i]))
            return true;
    return false;
}

nt_code_kind nt_code_kind_at(const nt_symbols *symbols, uint64_t address,
                             const nt_mapping **mapping) {
    const nt_method *method = nt_symbols_find(symbols, address);

    *mapping = NULL;
    if (method && !nt_method_is_native(method))
        return NT_CODE_MANAGED;
    *mapping = nt_mappings_find(&symbols->mappings, address);
    if (address >= NT_ADDRESS_KERNEL)
        return NT_CODE_KERNEL;
    if (method || !*mapping)
        return method ? NT_CODE_NATIVE : NT_CODE_UNKNOWN;

    /* The kernel has precompiled managed code mapped like any library. */
    return nt_span_ends_with(nt_span_of((*mapping)->path), ".dll") ? NT_CODE_MANAGED
                                                                   : NT_CODE_NATIVE;
}

/* Completes a frame's key, which so far has its two names, each with a zero byte after it. */
static void end_key(nt_buf *key, nt_code_kind kind, const char *module, const char *build_id) {
    nt_buf_put(key, module, strlen(module) + 1);
    nt_buf_put(key, build_id, strlen(build_id) + 1);
    nt_buf_put_u8(key, (uint8_t)kind);
}

/* The key is in stacks->text. */
static nt_frame *intern_frame(nt_stacks *stacks) {
    if (stacks->text.failed || !NT_ARRAY_RESERVE(&stacks->frames, stacks->frames.count + 1))
        return NULL;

    nt_frame *frame =
        nt_dict_insert(&stacks->frames_by_text, nt_buf_span(&stacks->text), sizeof(*frame));
    if (frame && !frame->name) {
        frame->name = (const char *)nt_dict_key(frame).data;
        frame->readable = frame->name + strlen(frame->name) + 1;
        frame->module = frame->readable + strlen(frame->readable) + 1;
        frame->build_id = frame->module + strlen(frame->module) + 1;
        frame->kind = stacks->text.data[stacks->text.size - 1];
        frame->id = (uint32_t)stacks->frames.count;
        stacks->frames.items[stacks->frames.count++] = frame;
    }
    return frame;
}

static const nt_frame *special_frame(nt_stacks *stacks, const char *name) {
    nt_buf_clear(&stacks->text);
    nt_buf_put(&stacks->text, name, strlen(name) + 1);
    nt_buf_put(&stacks->text, name, strlen(name) + 1);
    end_key(&stacks->text, NT_CODE_UNKNOWN, "", "");
    return intern_frame(stacks);
}

/* Names an address that no managed method has. `function` is the native one there, or NULL. */
static const nt_frame *native_frame(nt_stacks *stacks, const nt_symbols *symbols, uint64_t address,
                                    const nt_method *function) {
    const nt_mapping *mapping;
    nt_code_kind kind = nt_code_kind_at(symbols, address, &mapping);
    const char *module = mapping ? nt_mapping_name(mapping) : "";
    const char *build_id = "";
    nt_buf *text = &stacks->text;

    if (kind == NT_CODE_UNKNOWN)
        return special_frame(stacks, NT_FRAME_UNNAMED);
    nt_buf_clear(text);
    if (function) {
        const char *name = nt_method_name_parts(function->name).name;

        /* The same place in another build is another function. */
        if (mapping && nt_mapping_is_in_name(mapping, name))
            build_id = mapping->build_id;
        else if (mapping)
            nt_buf_printf(text, "%s!", module);
        nt_buf_printf(text, "%s%c%s%c", name, 0, name, 0);
    } else {
        const char *name = mapping ? module : "kernel";

        nt_buf_printf(text, *name == '[' ? "%s%c%s%c" : "[%s]%c[%s]%c", name, 0, name, 0);
    }
    end_key(text, kind, module, build_id);
    if (!is_full(stacks) || nt_dict_find(&stacks->frames_by_text, nt_buf_span(text)))
        return intern_frame(stacks);
    return special_frame(stacks, NT_FRAME_OTHER);
}

static const nt_frame *add_method(nt_stacks *stacks, const nt_symbols *symbols,
                                  const nt_method *method) {
    const nt_module *module = nt_symbols_module(symbols, method->module_id);
    nt_method_parts parts = nt_method_name_parts(method->name);
    nt_buf *text = &stacks->text;

    nt_buf_clear(text);
    nt_method_name_format(text, method->name);
    nt_buf_put_u8(text, 0);
    nt_readable_method(text, &parts);
    nt_buf_put_u8(text, 0);
    end_key(text, NT_CODE_MANAGED, module ? module->name : "", "");

    nt_frame *frame = intern_frame(stacks);
    nt_map_entry *entry =
        frame ? nt_map_insert(&stacks->frames_by_name, (uintptr_t)method->name) : NULL;
    if (!entry)
        return NULL;
    nt_method_name_ref(method->name);
    frame->fold = nt_fold_frame_of(&parts, nt_span_of(frame->readable));
    return entry->pointer = frame;
}

static const nt_frame *locate_frame(nt_stacks *stacks, const nt_frame *plain,
                                    const nt_location *location) {
    const uint32_t numbers[] = {plain->id, location->line};
    nt_buf *key = &stacks->text;

    nt_buf_clear(key);
    nt_buf_put(key, numbers, sizeof(numbers));
    nt_buf_put_text(key, location->file);
    if (key->failed || !NT_ARRAY_RESERVE(&stacks->frames, stacks->frames.count + 1))
        return NULL;
    if (is_full(stacks))
        return nt_dict_find(&stacks->located_frames, nt_buf_span(key)) ?: plain;

    nt_frame *frame = nt_dict_insert(&stacks->located_frames, nt_buf_span(key), sizeof(*frame));
    if (frame && !frame->name) {
        *frame = *plain;
        frame->file = (const char *)nt_dict_key(frame).data + sizeof(numbers);
        frame->line = location->line;
        frame->id = (uint32_t)stacks->frames.count;
        stacks->frames.items[stacks->frames.count++] = frame;
    }
    return frame;
}

static const nt_frame *frame_of(nt_stacks *stacks, const nt_symbols *symbols, uint64_t address) {
    const nt_method *method = nt_symbols_find(symbols, address);

    if (!method || nt_method_is_native(method))
        return native_frame(stacks, symbols, address, method);

    const nt_frame *frame = nt_map_get(&stacks->frames_by_name, (uintptr_t)method->name);
    if (!frame && is_full(stacks))
        return special_frame(stacks, NT_FRAME_OTHER);
    if (!frame && !(frame = add_method(stacks, symbols, method)))
        return NULL;

    const nt_location *location = stacks->locate ? nt_symbols_locate(symbols, method) : NULL;
    return location ? locate_frame(stacks, frame, location) : frame;
}

/* The revision covers names that went, and the count those that came. */
static uint64_t state_of(const nt_symbols *symbols) {
    return symbols->revision + ((uint64_t)symbols->methods.count << METHOD_COUNT_SHIFT);
}

/* CPU samples seldom repeat a whole stack, but nearly always its addresses. */
static const nt_frame *recent_frame_of(nt_stacks *stacks, const nt_symbols *symbols,
                                       uint64_t address) {
    if (!stacks->recent && !(stacks->recent = calloc(RECENT_FRAMES, sizeof(*stacks->recent))))
        return NULL;

    uint64_t state = state_of(symbols);
    uint64_t hash = (address + (uintptr_t)symbols) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    struct nt_recent_frame *recent = &stacks->recent[hash % RECENT_FRAMES];
    if (!recent->frame || recent->address != address || recent->symbols != symbols ||
        recent->state != state)
        *recent =
            (struct nt_recent_frame){address, state, symbols, frame_of(stacks, symbols, address)};
    return recent->frame;
}

static nt_span key_of(const uint32_t *ids, size_t count) {
    return (nt_span){(const uint8_t *)ids, count * sizeof(*ids)};
}

/* The caller has made room in stacks->stacks. */
static void number_stack(nt_stacks *stacks, nt_named_stack *stack) {
    stack->id = (uint32_t)stacks->stacks.count;
    stacks->stacks.items[stacks->stacks.count++] = stack;
}

/* Returns how many of its innermost frames make its site, or zero if it is a site of its own. */
static uint32_t site_depth(const nt_stacks *stacks, const nt_named_stack *stack) {
    uint32_t own = 0; /* These end with the outermost frame of the application so far. */

    for (uint32_t i = 0; i < stack->count; i++) {
        const nt_frame *frame = nt_stacks_frame(stacks, stack, i);

        if (!nt_frame_is_framework(frame))
            own = i + 1;
        if (frame->fold.kind == NT_FRAME_ASYNC)
            return own ?: i + 1;
    }
    return own < stack->count ? own : 0;
}

/* Returns the site of a new stack. NULL when out of memory. */
static const nt_named_stack *join_site(nt_stacks *stacks, const nt_named_stack *stack) {
    uint32_t depth = stacks->fold ? site_depth(stacks, stack) : 0;

    if (!depth)
        return stack;

    nt_named_stack *site =
        nt_dict_insert(&stacks->sites, key_of(stack->frames, depth), sizeof(*site));
    if (!site)
        return NULL;
    if (!site->site) {
        *site = (nt_named_stack){.count = stack->count, .frames = stack->frames, .site = site};
        number_stack(stacks, site);
    }
    while (depth < NT_MIN(site->count, stack->count) && site->frames[depth] == stack->frames[depth])
        depth++;
    site->count = depth;
    return site;
}

static bool is_native(const nt_frame *frame) {
    return frame->kind == NT_CODE_NATIVE || frame->kind == NT_CODE_KERNEL;
}

static bool is_mixed(const nt_stacks *stacks, const nt_named_stack *stack) {
    bool managed = false, native = false;

    for (size_t i = 0; i < stack->count; i++) {
        managed |= nt_stacks_frame(stacks, stack, i)->kind == NT_CODE_MANAGED;
        native |= is_native(nt_stacks_frame(stacks, stack, i));
    }
    return managed && native;
}

/* Returns the stack with these frames, which may still lack its site. NULL when out of memory. */
static nt_named_stack *insert_stack(nt_stacks *stacks, const uint32_t *ids, size_t count) {
    /* There may be a new site too. */
    if (!NT_ARRAY_RESERVE(&stacks->stacks, stacks->stacks.count + 2))
        return NULL;

    nt_named_stack *stack =
        nt_dict_insert(&stacks->stacks_by_frames, key_of(ids, count), sizeof(*stack));
    if (stack && !stack->frames) {
        stack->count = (uint32_t)count;
        stack->frames = (const void *)nt_dict_key(stack).data;
        for (size_t i = 0; i < count; i++)
            stack->unnamed += !strcmp(nt_stacks_frame(stacks, stack, i)->name, NT_FRAME_UNNAMED);
        number_stack(stacks, stack);
    }
    return stack;
}

static const nt_named_stack *intern_stack(nt_stacks *stacks, const uint32_t *ids, size_t count) {
    nt_named_stack *stack = insert_stack(stacks, ids, count);
    nt_named_stack *managed = stack;

    if (!stack || stack->site)
        return stack;

    /* Where the kernel took the stack of an exception, it begins with the runtime's own functions.
     */
    if (stacks->fold && is_mixed(stacks, stack)) {
        size_t kept = 0;

        for (size_t i = 0; i < count; i++)
            if (!is_native(nt_stacks_frame(stacks, stack, i)))
                stacks->ids.items[kept++] = stack->frames[i];
        if (!(managed = insert_stack(stacks, stacks->ids.items, kept)))
            return NULL;
    }
    if (!managed->site)
        managed->site = join_site(stacks, managed);
    stack->site = managed->site;
    return stack->site ? stack : NULL;
}

const nt_frame *nt_stacks_add_frame(nt_stacks *stacks, const nt_frame *model) {
    nt_buf *key = &stacks->text;

    nt_buf_clear(key);
    nt_buf_printf(key, "%s%c%s%c", model->name, 0, model->readable, 0);
    end_key(key, model->kind, model->module, model->build_id);
    if (is_full(stacks) && !nt_dict_find(&stacks->frames_by_text, nt_buf_span(key)))
        return special_frame(stacks, NT_FRAME_OTHER);

    nt_frame *frame = intern_frame(stacks);
    if (frame && !frame->fold.name_hash)
        frame->fold = model->fold;
    if (!frame || !model->file)
        return frame;
    return locate_frame(stacks, frame, &(nt_location){.file = model->file, .line = model->line});
}

const nt_named_stack *nt_stacks_add(nt_stacks *stacks, const uint32_t *ids, size_t count) {
    return NT_ARRAY_RESERVE(&stacks->ids, count + 1) ? intern_stack(stacks, ids, count) : NULL;
}

const nt_named_stack *nt_stacks_empty(nt_stacks *stacks) {
    return intern_stack(stacks, NULL, 0);
}

/*
 * The native frames outside all managed ones only start the thread. Returns how many frames are
 * left without them. If they stayed, they would get the time of the plumbing that they call.
 */
static size_t without_thread_start(const nt_stacks *stacks, const uint32_t *ids, size_t count) {
    size_t left = count;

    while (left && stacks->frames.items[ids[left - 1]]->kind == NT_CODE_NATIVE)
        left--;
    return left && stacks->frames.items[ids[left - 1]]->kind == NT_CODE_MANAGED ? left : count;
}

static const nt_named_stack *resolve(nt_stacks *stacks, const nt_symbols *symbols,
                                     const nt_stack *stack) {
    size_t count = nt_stack_frames(stack), kept = 0;
    const nt_frame *frame;
    bool resumed = false;

    if (!NT_ARRAY_RESERVE(&stacks->ids, count + 1) || !NT_ARRAY_RESERVE(&stacks->folding, count))
        return NULL;

    uint32_t *ids = stacks->ids.items;
    nt_fold_frame *folding = stacks->folding.items;
    for (size_t i = 0; i < count; i++) {
        frame = recent_frame_of(stacks, symbols, stack->frames[i]);
        if (!frame)
            return NULL;
        ids[i] = frame->id;
        folding[i] = frame->fold;
    }

    if (stacks->fold) {
        count = without_thread_start(stacks, ids, count);
        resumed = nt_fold_stack(folding, count);
    } else {
        for (size_t i = 0; i + 1 < count && folding[i].kind == NT_FRAME_INTERRUPTING; i++)
            folding[i].folded = true;
    }
    for (size_t i = 0; i < count; i++)
        if (!folding[i].folded)
            ids[kept++] = ids[i];
    if (nt_stack_is_cut(symbols, stack) && !resumed) {
        if (!(frame = special_frame(stacks, NT_FRAME_CUT)))
            return NULL;
        ids[kept++] = frame->id;
    }

    if (!is_full(stacks) || nt_dict_find(&stacks->stacks_by_frames, key_of(ids, kept)))
        return intern_stack(stacks, ids, kept);
    frame = special_frame(stacks, NT_FRAME_OTHER);
    return frame ? intern_stack(stacks, &frame->id, 1) : NULL;
}

const nt_named_stack *nt_stacks_name(nt_stacks *stacks, const nt_process *process,
                                     nt_stack *stack) {
    const nt_symbols *symbols = &process->symbols;
    uint64_t state = state_of(symbols);

    if (!stack)
        return resolve(stacks, symbols, NULL);

    nt_side_entry *entry = nt_stack_entry(&stacks->named, stack);
    if (entry && (entry->revision != state || !entry->pointer)) {
        entry->pointer = (void *)resolve(stacks, symbols, stack);
        entry->revision = state;
    }
    return entry ? entry->pointer : NULL;
}
