/*
 * TraceEvent names a frame from a rundown "start" event only if that says the method was compiled
 * at run time, so the flag is forced there. Load events would work too, but count in its JIT
 * statistics. It gives a rundown "end" event the addresses seen so far that have no name yet, which
 * is what keeps two methods at one address apart.
 *
 * CPU samples touch so many methods that their "end" events would be a fifth of the file. Those are
 * left out when the file ends, unless the process has given some address to a second method.
 *
 * A torn file lacks its last "end" events. So where two dynamic methods had one address, TraceEvent
 * may there give the last one's frames the earlier name.
 *
 * TraceEvent looks for a native symbol's module among those mapped by then, so a mapping follows
 * its metadata and precedes its symbols. It gives a symbol to each process that has used its
 * mapping's id, so ids are unique within the file. The kernel's symbols name nothing on pid 0, so
 * each process has its own. Where a library takes the addresses of an unloaded one, TraceEvent
 * keeps the earlier names.
 *
 * The runtime has no event for source lines. Ours is under the rundown's provider, so that readers
 * pass over it as they do over names.
 */
#include "lib/compose/naming.h"

#include <xxhash.h>

#include "lib/runtime/universal.h"

/* A method event's header and fixed fields take at most this many bytes. */
#define METHOD_EVENT_OVERHEAD 72

/* A name that comes late is expected to add this much, with its two events and its module. */
#define EXPECTED_SIZE 1024

/* Further addresses without a name are not remembered, and so get none later. */
#define PENDING_MAX 65536

/* A method has this flag in `touched`, and nowhere else, while only CPU samples have touched it. */
#define ONLY_SAMPLED UINT32_C(0x400000)

static uint64_t event_size(const nt_method *method) {
    return METHOD_EVENT_OVERHEAD + 2 * nt_method_name_size(method->name);
}

static void write_method(nt_composition *file, nt_file_process *file_process, nt_role role,
                         nt_method method) {
    method.flags &= ~ONLY_SAMPLED;
    if (role == NT_ROLE_METHOD_START)
        method.flags |= NT_METHOD_JITTED;
    nt_method_event_write(&file->payload, &method);
    nt_composition_write_role(file, file_process->process, role, NT_METHOD_EVENT_VERSION);
}

static void close_method(nt_composition *file, nt_file_process *file_process,
                         const nt_method *touched, bool file_ends) {
    if (!nt_method_is_native(touched)) {
        file_process->may_reuse_addresses |= !file_ends;
        if (file_process->may_reuse_addresses || !(touched->flags & ONLY_SAMPLED))
            write_method(file, file_process, NT_ROLE_METHOD_END, *touched);
        file->closing_size -= event_size(touched);
    }
    nt_method_table_remove(&file_process->touched, touched);
}

/*
 * This follows the module's first method: TraceEvent makes its record of a module there. Another
 * build that has come under the same id is written too, or it would get the earlier one's lines.
 */
static void write_module(nt_composition *file, nt_file_process *file_process, uint64_t id) {
    const nt_module *module = nt_symbols_module(&file_process->process->symbols, id);

    if (!module)
        return;

    uint64_t build = XXH3_64bits(module->pdb, sizeof(module->pdb));
    nt_map_entry *written = nt_map_insert(&file_process->modules, id);
    if (!nt_composition_require(file, written) || !written || written->number == build)
        return;
    written->number = build;
    nt_buf_put(&file->payload, module->payload, module->size);
    nt_composition_write_role(file, file_process->process, NT_ROLE_MODULE_RUNDOWN, module->version);
}

static void write_location(nt_composition *file, nt_file_process *file_process,
                           const nt_method *method) {
    const nt_location *location = nt_symbols_locate(&file_process->process->symbols, method);

    if (!location)
        return;

    nt_span key = {(const uint8_t *)&location->key, sizeof(location->key)};
    if (nt_dict_find(&file_process->locations, key))
        return;
    nt_composition_require(file, nt_dict_insert(&file_process->locations, key, 0));
    nt_location_event_write(&file->payload, &location->key, location->line,
                            nt_span_of(location->file));
    nt_composition_write_role(file, file_process->process, NT_ROLE_METHOD_LOCATION, 0);
}

/* Returns the id of the mapping's metadata, which all of the file's processes share, or 0. */
static uint64_t write_mapping_metadata(nt_composition *file, nt_process *process,
                                       const nt_mapping *mapping) {
    if (!*mapping->symbol_metadata && !*mapping->version_metadata)
        return 0;
    nt_mapping_metadata_write(&file->payload, 0, mapping->symbol_metadata,
                              mapping->version_metadata);

    uint64_t *id = file->payload.failed ? NULL
                                        : nt_dict_insert(&file->mapping_metadata,
                                                         nt_buf_span(&file->payload), sizeof(*id));
    nt_buf_clear(&file->payload);
    if (!nt_composition_require(file, id) || !id)
        return 0;
    if (!*id) {
        *id = ++file->universal_ids;
        nt_mapping_metadata_write(&file->payload, *id, mapping->symbol_metadata,
                                  mapping->version_metadata);
        nt_composition_write_role(file, process, NT_ROLE_MAPPING_METADATA, 0);
    }
    return *id;
}

/*
 * Returns the mapping's id in the file, and first writes it if need be. The file's tables change as
 * a reader's will, so the functions that a reader forgets then are named again.
 */
static uint64_t write_mapping(nt_composition *file, nt_file_process *file_process,
                              nt_mapping mapping) {
    const nt_mapping *written = nt_mappings_find_same(&file_process->mappings, &mapping);

    if (written)
        return written->id;

    uint64_t metadata_id = write_mapping_metadata(file, file_process->process, &mapping);
    mapping.id = ++file->universal_ids;
    nt_mapping_event_write(&file->payload, &mapping, metadata_id);
    nt_composition_write_role(file, file_process->process, NT_ROLE_MAPPING, 0);
    nt_composition_require(
        file, nt_mappings_add(&file_process->mappings, &mapping, &file_process->touched) == 0);
    return mapping.id;
}

/* Writes the mapping that holds `address`, and returns its id. It is 0 if there is none. */
static uint64_t touch_mapping(nt_composition *file, nt_file_process *file_process,
                              uint64_t address) {
    const nt_mapping *mapping = nt_mappings_find(&file_process->process->symbols.mappings, address);

    return mapping && !file->omits_cpu_samples ? write_mapping(file, file_process, *mapping) : 0;
}

/* TraceEvent passes over a symbol that has no mapping, so one is made up for code without a file.
 */
static void write_symbol(nt_composition *file, nt_file_process *file_process,
                         const nt_method *function, uint64_t mapping_id) {
    if (!mapping_id)
        mapping_id = write_mapping(file, file_process,
                                   (nt_mapping){.start = function->start,
                                                .end = function->start + function->size,
                                                .path = NT_MAPPING_ANONYMOUS,
                                                .build_id = "",
                                                .symbol_metadata = "",
                                                .version_metadata = ""});
    nt_symbol_event_write(
        &file->payload,
        &(nt_symbol_event){.id = ++file->universal_ids,
                           .mapping_id = mapping_id,
                           .start = function->start,
                           .size = function->size,
                           .name = nt_span_of(nt_method_name_parts(function->name).name)});
    nt_composition_write_role(file, file_process->process, NT_ROLE_SYMBOL, 0);
}

/* Names the method unless the file has, after closing any whose addresses it has taken over. */
static void touch(nt_composition *file, nt_file_process *file_process, const nt_method *method,
                  bool sampled) {
    bool native = nt_method_is_native(method);
    uint64_t mapping_id = native ? touch_mapping(file, file_process, method->start) : 0;
    const nt_method *earlier = nt_method_table_overlap(&file_process->touched, method);

    if (earlier && nt_method_same(earlier, method)) {
        if (!sampled)
            ((nt_method *)earlier)->flags &= ~ONLY_SAMPLED;
        return;
    }
    for (; earlier; earlier = nt_method_table_overlap(&file_process->touched, method))
        close_method(file, file_process, earlier, false);
    if (native && !file->omits_cpu_samples)
        write_symbol(file, file_process, method, mapping_id);

    nt_method kept = *method;
    kept.flags = sampled ? kept.flags | ONLY_SAMPLED : kept.flags & ~ONLY_SAMPLED;
    if (!nt_composition_require(file, nt_method_table_insert(&file_process->touched, &kept) == 0) ||
        native)
        return;
    nt_composition_reserve_closing(file, file_process);
    file->closing_size += event_size(method);
    write_method(file, file_process, NT_ROLE_METHOD_START, *method);
    write_module(file, file_process, method->module_id);
    write_location(file, file_process, method);
}

/* Remembers an address that has no name yet, and closes the method that it used to belong to. */
static void defer(nt_composition *file, nt_file_process *file_process, uint64_t address) {
    touch_mapping(file, file_process, address);

    const nt_method *unloaded = nt_method_table_floor(&file_process->touched, address);
    if (unloaded && nt_method_covers(unloaded, address))
        close_method(file, file_process, unloaded, false);
    if (file_process->pending.count >= PENDING_MAX || nt_map_find(&file_process->pending, address))
        return;

    nt_map_entry *entry = nt_map_insert(&file_process->pending, address);
    if (!nt_composition_require(file, entry) || !entry)
        return;
    nt_composition_reserve_closing(file, file_process);
    entry->number = file_process->process->live ? EXPECTED_SIZE : 0;
    file->closing_size += entry->number;
}

void nt_naming_stack(nt_composition *file, nt_file_process *file_process, const nt_stack *stack,
                     bool sampled) {
    for (size_t i = 0; i < nt_stack_frames(stack); i++) {
        const nt_method *method =
            nt_symbols_find(&file_process->process->symbols, stack->frames[i]);

        if (method)
            touch(file, file_process, method, sampled);
        else
            defer(file, file_process, stack->frames[i]);
    }
}

void nt_naming_announce_samples(nt_composition *file, nt_process *process) {
    if (file->universal_ids)
        return;
    nt_mapping_metadata_write(&file->payload, ++file->universal_ids, "", "");
    nt_composition_write_role(file, process, NT_ROLE_MAPPING_METADATA, 0);
}

static int compare_descending(const void *a, const void *b) {
    uint64_t first = ((const nt_map_entry *)a)->key;
    uint64_t second = ((const nt_map_entry *)b)->key;
    return (first < second) - (first > second);
}

/* The addresses are sorted, since no output may depend on the order of a map. */
void nt_naming_catch_up(nt_composition *file, nt_file_process *file_process) {
    NT_ARRAY(nt_map_entry) pending = {0};

    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&file_process->pending, entry));)
        nt_composition_require(file, NT_ARRAY_PUSH(&pending, *entry));
    if (pending.count)
        qsort(pending.items, pending.count, sizeof(*pending.items), compare_descending);
    for (size_t i = 0; i < pending.count; i++) {
        uint64_t address = pending.items[i].key;
        const nt_method *touched = nt_method_table_floor(&file_process->touched, address);
        const nt_method *method = nt_symbols_find(&file_process->process->symbols, address);
        bool named = touched && nt_method_covers(touched, address);

        if (!named && method)
            touch(file, file_process, method, false);
        else if (!named)
            touch_mapping(file, file_process, address);
        if (named || method) {
            file->closing_size -= pending.items[i].number;
            nt_map_remove(&file_process->pending, address);
        }
    }
    free(pending.items);

    size_t known = file_process->process->symbols.locations.count;
    if (known == file_process->locations_known)
        return;
    file_process->locations_known = known;
    for (const nt_method *each = NULL;
         (each = nt_method_table_next(&file_process->touched, each));) {
        if (nt_method_is_native(each))
            continue;
        write_module(file, file_process, each->module_id);
        write_location(file, file_process, each);
    }
}

void nt_naming_finish(nt_composition *file, nt_file_process *file_process, bool file_ends) {
    nt_naming_catch_up(file, file_process);
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&file_process->pending, entry));)
        file->closing_size -= entry->number;
    for (const nt_method *method; (method = nt_method_table_next(&file_process->touched, NULL));)
        close_method(file, file_process, method, file_ends);
    nt_method_table_deinit(&file_process->touched);
    nt_map_deinit(&file_process->pending);
    nt_map_deinit(&file_process->modules);
    nt_mappings_deinit(&file_process->mappings);
    nt_dict_deinit(&file_process->locations);
}
