/*
 * TraceEvent names a frame from a rundown "start" event only if that says the method was compiled
 * at run time, so the flag is forced there. Load events would work too, but count in its JIT
 * statistics. It gives a rundown "end" event the addresses seen so far that have no name yet, which
 * is what keeps two methods at one address apart.
 */
#include "lib/compose/composer-private.h"

/* A method event's header and fixed fields, at most. */
#define METHOD_EVENT_OVERHEAD 72

/* A module event's header and metadata, at most. */
#define MODULE_EVENT_OVERHEAD 112

/* What a refresh is expected to add for an address that has no name at all. */
#define EXPECTED_SIZE 1024

static uint64_t event_size(const nt_method *method) {
    return METHOD_EVENT_OVERHEAD + 2 * nt_method_name_size(method->name);
}

static void write_method(nt_composer *composer, nt_member *member, nt_role role, nt_method method) {
    if (role == NT_ROLE_METHOD_START)
        method.flags |= NT_METHOD_JITTED;
    nt_method_event_write(&composer->payload, &method);
    nt_composer_write_role(composer, member, role, NT_METHOD_EVENT_VERSION);
}

static void close_method(nt_composer *composer, nt_member *member, const nt_method *touched) {
    write_method(composer, member, NT_ROLE_METHOD_END, *touched);
    composer->file.closing_size -= event_size(touched);
    nt_method_table_remove(&member->touched, touched);
}

/* This follows the module's first method: TraceEvent makes its record of a module there. */
static void write_module(nt_composer *composer, nt_member *member, uint64_t id) {
    const nt_module *module = nt_symbols_module(&member->process->symbols, id);

    if (!module || nt_map_find(&member->modules, id))
        return;
    nt_composer_require(composer, nt_map_insert(&member->modules, id));
    nt_buf_put(&composer->payload, module->payload, module->size);
    nt_composer_write_role(composer, member, NT_ROLE_MODULE_RUNDOWN, module->version);
}

static void touch(nt_composer *composer, nt_member *member, const nt_method *method) {
    const nt_method *earlier = nt_method_table_overlap(&member->touched, method);

    if (earlier && nt_method_same(earlier, method))
        return;
    for (; earlier; earlier = nt_method_table_overlap(&member->touched, method))
        close_method(composer, member, earlier);
    if (!nt_composer_require(composer, nt_method_table_insert(&member->touched, method) == 0))
        return;
    nt_cast_reserve_closing(composer, member);
    composer->file.closing_size += event_size(method);
    write_method(composer, member, NT_ROLE_METHOD_START, *method);
    write_module(composer, member, method->module_id);
}

/* Naming a pending address takes a method's two events and its module. `guess` may be NULL. */
static void reserve(nt_composer *composer, nt_member *member, nt_map_entry *pending,
                    const nt_method *guess) {
    const nt_process *process = member->process;

    nt_cast_reserve_closing(composer, member);
    composer->file.closing_size -= pending->number;
    if (guess)
        pending->number =
            2 * event_size(guess) + MODULE_EVENT_OVERHEAD + process->symbols.largest_module;
    else
        pending->number = process->live ? EXPECTED_SIZE : 0;
    composer->file.closing_size += pending->number;
}

static void defer(nt_composer *composer, nt_member *member, uint64_t address,
                  const nt_method *guess) {
    const nt_method *unloaded = nt_method_table_floor(&member->touched, address);

    if (unloaded && nt_method_covers(unloaded, address))
        close_method(composer, member, unloaded);
    if (member->process->live)
        nt_symbols_note_unknown(&member->process->symbols, address);
    if (member->pending.count >= NT_SYMBOLS_UNKNOWN_MAX || nt_map_find(&member->pending, address))
        return;

    nt_map_entry *entry = nt_map_insert(&member->pending, address);
    if (nt_composer_require(composer, entry) && entry)
        reserve(composer, member, entry, guess);
}

void nt_naming_stack(nt_composer *composer, nt_member *member, const nt_stack *stack) {
    for (size_t i = 0; i < stack->count; i++) {
        const nt_method *method = nt_symbols_find(&member->process->symbols, stack->frames[i]);

        if (method && method->size)
            touch(composer, member, method);
        else
            defer(composer, member, stack->frames[i], method);
    }
}

/* Returns whether the address now has a name in the file. */
static bool name_pending(nt_composer *composer, nt_member *member, uint64_t address, bool infer) {
    const nt_symbols *symbols = &member->process->symbols;
    const nt_method *touched = nt_method_table_floor(&member->touched, address);
    const nt_method *method = nt_symbols_find(symbols, address);

    if (touched && nt_method_covers(touched, address))
        return true;
    if (!method || (!method->size && !infer))
        return false;

    nt_method named = *method;
    if (!named.size) {
        named.size = (uint32_t)(address - named.start + 1);
        named.module_id = nt_symbols_module_id(symbols, method);
    }
    touch(composer, member, &named);
    return true;
}

static int compare_descending(const void *a, const void *b) {
    uint64_t first = ((const nt_map_entry *)a)->key;
    uint64_t second = ((const nt_map_entry *)b)->key;
    return (first < second) - (first > second);
}

/* From the top down, so that an inferred method's first address gives it its whole extent. */
void nt_naming_catch_up(nt_composer *composer, nt_member *member, bool infer) {
    NT_ARRAY(nt_map_entry) pending = {0};

    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&member->pending, entry));)
        nt_composer_require(composer, NT_ARRAY_PUSH(&pending, *entry));
    if (pending.count)
        qsort(pending.items, pending.count, sizeof(*pending.items), compare_descending);
    for (size_t i = 0; i < pending.count; i++) {
        uint64_t address = pending.items[i].key;

        if (name_pending(composer, member, address, infer) || infer) {
            composer->file.closing_size -= pending.items[i].number;
            nt_map_remove(&member->pending, address);
        } else {
            reserve(composer, member, nt_map_find(&member->pending, address),
                    nt_symbols_find(&member->process->symbols, address));
        }
    }
    free(pending.items);
}

void nt_naming_finish(nt_composer *composer, nt_member *member) {
    nt_naming_catch_up(composer, member, true);
    for (const nt_method *method; (method = nt_method_table_next(&member->touched, NULL));)
        close_method(composer, member, method);
    nt_method_table_deinit(&member->touched);
    nt_map_deinit(&member->pending);
    nt_map_deinit(&member->modules);
}
