#include "lib/runtime/symbols.h"

#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#include "lib/base/text.h"
#include "lib/decode/scalar.h"
#include "lib/runtime/command-line.h"
#include "lib/runtime/universal.h"

/* What a name takes in its pool besides its text. */
#define NAME_OVERHEAD 128

#define FILE_SIZE_MAX 4096
#define BUILD_ID_SIZE_MAX 64

static void revise(nt_symbols *symbols) {
    symbols->revision = ++symbols->pool->last_revision;
}

void nt_symbols_init(nt_symbols *symbols, nt_name_pool *pool) {
    *symbols = (nt_symbols){.pool = pool, .memory_limit = NT_SYMBOLS_MEMORY_MAX};
    revise(symbols);
}

static void release_location(nt_name_pool *pool, nt_location *location) {
    if (--location->refs == 0)
        nt_dict_remove(&pool->locations, location);
}

void nt_symbols_clear(nt_symbols *symbols) {
    size_t limit = symbols->memory_limit;

    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&symbols->modules, entry));)
        free(entry->pointer);
    symbols->pool->module_bytes -= symbols->module_bytes;
    nt_map_deinit(&symbols->modules);
    nt_mappings_deinit(&symbols->mappings);
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&symbols->locations, entry));)
        release_location(symbols->pool, entry->pointer);
    nt_map_deinit(&symbols->locations);
    nt_method_table_deinit(&symbols->methods);
    nt_buf_deinit(&symbols->runtime_info);
    nt_symbols_init(symbols, symbols->pool);
    symbols->memory_limit = limit;
}

void nt_symbols_forget(nt_symbols *symbols) {
    nt_buf runtime_info = symbols->runtime_info;

    symbols->runtime_info = (nt_buf){0};
    nt_symbols_clear(symbols);
    symbols->runtime_info = runtime_info;
}

size_t nt_symbols_memory(const nt_symbols *symbols) {
    return symbols->methods.count * (sizeof(nt_method) + NAME_OVERHEAD) +
           symbols->methods.name_bytes + symbols->module_bytes + symbols->location_bytes;
}

static bool has_room(nt_symbols *symbols) {
    const nt_name_pool *pool = symbols->pool;
    bool room =
        nt_symbols_memory(symbols) < symbols->memory_limit &&
        pool->names.bytes + pool->module_bytes + pool->locations.bytes < NT_SYMBOLS_POOL_MAX;

    symbols->full |= !room;
    return room;
}

void nt_symbols_remove(nt_symbols *symbols, const nt_method *method) {
    revise(symbols);
    nt_method_table_remove(&symbols->methods, method);
}

static bool contradicts(const nt_symbols *symbols, const nt_method *method) {
    for (const nt_method *known = nt_method_table_overlap(&symbols->methods, method);
         known && (known->start >= method->start || nt_method_covers(known, method->start));
         known = nt_method_table_floor(&symbols->methods, known->start - 1))
        if (!(known->flags & NT_METHOD_INFERRED))
            return true;
    return false;
}

/* An inferred name covers only as much as its file's stacks reached, so a longer one adds to it. */
static bool adds_nothing(const nt_method *known, const nt_method *method) {
    if (!(method->flags & NT_METHOD_INFERRED))
        return nt_method_same(known, method) && !(known->flags & NT_METHOD_INFERRED);
    return known->start == method->start && known->name == method->name &&
           known->size >= method->size;
}

static int add_method(nt_symbols *symbols, const nt_method *method, bool preview) {
    const nt_method *known = nt_method_table_overlap(&symbols->methods, method);

    if (known && adds_nothing(known, method))
        return 0;
    if (known && (method->flags & NT_METHOD_INFERRED) && contradicts(symbols, method))
        return 0;
    if (known && preview && contradicts(symbols, method))
        return 1;
    for (; known; known = nt_method_table_overlap(&symbols->methods, method))
        nt_symbols_remove(symbols, known);
    return has_room(symbols) ? nt_method_table_insert(&symbols->methods, method) : 0;
}

static int take_method(nt_symbols *symbols, nt_role role, nt_span payload, bool preview) {
    nt_method method;
    int r = nt_method_event_read(payload, symbols->pool, &method);

    if (r < 0)
        return r == -EBADMSG ? 0 : r;
    if (role == NT_ROLE_METHOD_UNLOAD && !preview) {
        const nt_method *known = nt_method_table_floor(&symbols->methods, method.start);

        if (known && known->start == method.start)
            nt_symbols_remove(symbols, known);
    } else {
        r = add_method(symbols, &method, preview);
    }
    nt_method_name_unref(method.name);
    return r;
}

static size_t module_memory(const nt_module *module) {
    return 2 * module->size + NAME_OVERHEAD;
}

static void drop_module(nt_symbols *symbols, uint64_t id) {
    nt_module *module = nt_map_get(&symbols->modules, id);

    if (!module)
        return;
    symbols->module_bytes -= module_memory(module);
    symbols->pool->module_bytes -= module_memory(module);
    nt_map_remove(&symbols->modules, id);
    free(module);
}

/* A path may hold spaces, so it is quoted to read as one word. */
static nt_module *module_new(nt_span payload, nt_span path, uint8_t version) {
    NT_CLEANUP(nt_buf_deinit) nt_buf quoted = {0};

    nt_buf_put_u8(&quoted, '"');
    nt_text_from_utf16(&quoted, path);

    nt_span name = nt_command_line_application(nt_buf_text(&quoted));
    nt_module *module =
        quoted.failed ? NULL : calloc(1, sizeof(*module) + payload.size + name.size + 1);
    if (!module)
        return NULL;
    module->version = version;
    module->size = payload.size;
    memcpy(module->payload, payload.data, payload.size);
    module->name = memcpy(module->payload + payload.size, name.data, name.size);
    return module;
}

static int take_module(nt_symbols *symbols, nt_role role, uint8_t version, nt_span payload,
                       bool preview) {
    uint8_t pdb[NT_GUID_SIZE];
    uint64_t id;
    nt_span path;

    if (!nt_module_event_read(payload, &id, &path, pdb) ||
        (preview && nt_symbols_module(symbols, id)))
        return 0;
    drop_module(symbols, id);
    if ((!preview && role == NT_ROLE_MODULE_UNLOAD) || !has_room(symbols))
        return 0;

    nt_module *module = module_new(payload, path, version);
    nt_map_entry *entry = module ? nt_map_insert(&symbols->modules, id) : NULL;
    if (!entry) {
        free(module);
        return -ENOMEM;
    }
    memcpy(module->pdb, pdb, sizeof(pdb));
    entry->pointer = module;
    symbols->module_bytes += module_memory(module);
    symbols->pool->module_bytes += module_memory(module);
    return 0;
}

static uint64_t hash_of(const nt_location_key *key) {
    return XXH3_64bits(key, sizeof(*key));
}

/* A build's lines never change, so the first event for a key is kept, whatever its time. */
static int take_location(nt_symbols *symbols, nt_span payload) {
    nt_buf *text = &symbols->pool->scratch;
    nt_location_key key;
    uint32_t line;
    nt_span file;

    if (!nt_location_event_read(payload, &key, &line, &file) || file.size > FILE_SIZE_MAX ||
        nt_map_find(&symbols->locations, hash_of(&key)) || !has_room(symbols))
        return 0;
    nt_buf_clear(text);
    nt_buf_put(text, &key, sizeof(key));
    nt_buf_put_u32(text, line);
    nt_text_from_utf16(text, file);

    nt_location *location = text->failed ? NULL
                                         : nt_dict_insert(&symbols->pool->locations,
                                                          nt_buf_span(text), sizeof(*location));
    if (!location)
        return -ENOMEM;
    location->refs++;
    location->key = key;
    location->line = line;
    location->file = (const char *)nt_dict_key(location).data + sizeof(key) + sizeof(line);

    nt_map_entry *entry = nt_map_insert(&symbols->locations, hash_of(&key));
    if (!entry) {
        release_location(symbols->pool, location);
        return -ENOMEM;
    }
    entry->pointer = location;
    symbols->location_bytes += text->size + NAME_OVERHEAD;
    revise(symbols);
    return 0;
}

static int add_mapping(nt_symbols *symbols, const nt_mapping *mapping, bool preview) {
    nt_mappings *mappings = &symbols->mappings;
    nt_mapping *known = nt_mappings_find_same(mappings, mapping);

    if (known) {
        known->id = mapping->id;
        return 0;
    }

    bool replaces = nt_mappings_contradict(mappings, mapping);
    if (replaces && preview)
        return 1;

    /* Without room, it must still end the names of what was there before. */
    nt_mapping added = *mapping;
    if (!has_room(symbols))
        added.path = NT_MAPPING_ANONYMOUS;

    size_t before = mappings->bytes;
    int r = nt_mappings_add(mappings, &added, &symbols->methods);
    symbols->module_bytes += mappings->bytes - before;
    symbols->pool->module_bytes += mappings->bytes - before;
    if (replaces || mappings->bytes != before || nt_mappings_find_same(mappings, mapping))
        revise(symbols);
    return r;
}

static int take_mapping(nt_symbols *symbols, nt_span payload, bool preview) {
    nt_mapping mapping;
    int r = nt_mapping_event_read(payload, &symbols->pool->scratch, &mapping);

    if (r < 0)
        return r == -EBADMSG ? 0 : r;
    return add_mapping(symbols, &mapping, preview);
}

/*
 * Gives `method` the name and the module that the runtime's own events would. Its name is NULL when
 * out of memory.
 */
static void name_as_managed(nt_symbols *symbols, const nt_perf_map_name *name, nt_method *method) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    method->id = method->start;
    method->module_id = XXH3_64bits(name->assembly.data, name->assembly.size);
    method->flags = NT_METHOD_JITTED;
    nt_module_event_write(&text, method->module_id, nt_text_prefix(name->assembly, FILE_SIZE_MAX));
    if (text.failed ||
        take_module(symbols, NT_ROLE_MODULE_RUNDOWN, 0, nt_buf_span(&text), true) < 0)
        return;

    nt_buf_clear(&text);
    nt_buf_put_span(&text, name->result);
    nt_buf_put_text(&text, "  ");
    nt_buf_put_span(&text, name->parameters);
    if (!text.failed)
        method->name = nt_method_name_intern_utf8(
            symbols->pool, (nt_span[]){name->type, name->method, nt_buf_span(&text)});
}

/*
 * A symbol's EndAddress is its last byte, but some writers give the byte after. So where two share
 * just one byte, it is the later one's.
 */
static void settle_ends(nt_symbols *symbols, nt_method *method) {
    uint64_t last = method->start + method->size - 1;
    const nt_method *next = nt_method_table_floor(&symbols->methods, last);
    nt_method *previous = (nt_method *)nt_method_table_floor(&symbols->methods, method->start - 1);

    if (next && next->start == last && method->size > 1)
        method->size--;
    if (previous && previous->start + previous->size - 1 == method->start) {
        previous->size--;
        revise(symbols);
    }
}

static int take_symbol(nt_symbols *symbols, nt_span payload, bool preview) {
    nt_symbol_event symbol;
    nt_perf_map_name managed;

    if (!nt_symbol_event_read(payload, &symbol))
        return 0;

    /* It may belong to a file that will only later take the place of the one that is there. */
    const nt_mapping *mapping = nt_mappings_find(&symbols->mappings, symbol.start);
    if (preview && mapping && mapping->id != symbol.mapping_id)
        return 1;

    nt_method method = {.start = symbol.start, .size = symbol.size, .flags = NT_METHOD_NATIVE};
    if (nt_perf_map_name_read(symbol.name, &managed))
        name_as_managed(symbols, &managed, &method);
    else
        method.name = nt_method_name_intern_utf8(symbols->pool, (nt_span[3]){[1] = symbol.name});
    if (!method.name)
        return -ENOMEM;
    settle_ends(symbols, &method);

    int r = add_method(symbols, &method, preview);
    nt_method_name_unref(method.name);
    return r;
}

static int take(nt_symbols *symbols, const nt_metadata *metadata, nt_span payload, bool preview) {
    nt_role role = nt_role_of(metadata);

    switch (role) {
    case NT_ROLE_METHOD_LOAD:
    case NT_ROLE_METHOD_UNLOAD:
    case NT_ROLE_METHOD_START:
    case NT_ROLE_METHOD_END:
        return take_method(symbols, role, payload, preview);
    case NT_ROLE_MODULE_LOAD:
    case NT_ROLE_MODULE_UNLOAD:
    case NT_ROLE_MODULE_RUNDOWN:
        return take_module(symbols, role, metadata->version, payload, preview);
    case NT_ROLE_METHOD_LOCATION:
        return take_location(symbols, payload);
    case NT_ROLE_MAPPING:
        return take_mapping(symbols, payload, preview);
    case NT_ROLE_SYMBOL:
        return take_symbol(symbols, payload, preview);
    case NT_ROLE_RUNTIME_INFO:
        nt_buf_clear(&symbols->runtime_info);
        nt_buf_put_span(&symbols->runtime_info, payload);
        return nt_buf_status(&symbols->runtime_info);
    default:
        return 0;
    }
}

int nt_symbols_add(nt_symbols *symbols, const nt_method *method) {
    return add_method(symbols, method, false);
}

int nt_symbols_add_mapping(nt_symbols *symbols, uint64_t start, uint64_t end, uint64_t file_offset,
                           nt_span path, nt_span build_id) {
    NT_CLEANUP(nt_buf_deinit) nt_buf metadata = {0};
    nt_buf *clean = &symbols->pool->scratch;
    char digits[2 * BUILD_ID_SIZE_MAX + 1] = "";

    if (start >= end)
        return 0;
    for (size_t i = 0; build_id.size <= BUILD_ID_SIZE_MAX && i < build_id.size; i++)
        snprintf(digits + 2 * i, sizeof("ff"), "%02x", build_id.data[i]);
    if (*digits)
        nt_mapping_put_elf_metadata(&metadata, digits);
    nt_buf_clear(clean);
    nt_text_clean(clean, nt_text_prefix(path, FILE_SIZE_MAX));

    const nt_mapping mapping = {
        .start = start,
        .end = end,
        .offset = file_offset,
        .path = path.size ? nt_buf_text(clean) : NT_MAPPING_ANONYMOUS,
        .build_id = digits,
        .symbol_metadata = nt_buf_text(&metadata),
        .version_metadata = "",
    };
    return clean->failed || metadata.failed ? -ENOMEM : add_mapping(symbols, &mapping, false);
}

int nt_symbols_add_native(nt_symbols *symbols, uint64_t start, uint64_t end, nt_span name) {
    if (!start || start >= end || !name.size)
        return 0;

    const nt_method method = {
        .start = start,
        .size = (uint32_t)NT_MIN(end - start, UINT32_MAX),
        .flags = NT_METHOD_NATIVE,
        .name = nt_method_name_intern_utf8(symbols->pool, (nt_span[3]){[1] = name}),
    };
    int r = method.name ? add_method(symbols, &method, false) : -ENOMEM;
    nt_method_name_unref(method.name);
    return r;
}

int nt_symbols_apply(nt_symbols *symbols, const nt_metadata *metadata, nt_span payload) {
    return take(symbols, metadata, payload, false);
}

int nt_symbols_preview(nt_symbols *symbols, const nt_metadata *metadata, nt_span payload) {
    return take(symbols, metadata, payload, true);
}

const nt_method *nt_symbols_find(const nt_symbols *symbols, uint64_t address) {
    const nt_method *method = nt_method_table_floor(&symbols->methods, address);

    return method && nt_method_covers(method, address) ? method : NULL;
}

bool nt_symbols_location_key(const nt_symbols *symbols, const nt_method *method,
                             nt_location_key *key) {
    static const uint8_t none[NT_GUID_SIZE];
    const nt_module *module = nt_symbols_module(symbols, method->module_id);

    if (!module || (method->flags & (NT_METHOD_DYNAMIC | NT_METHOD_NATIVE)) ||
        memcmp(module->pdb, none, sizeof(none)) == 0)
        return false;
    memcpy(key->pdb, module->pdb, sizeof(key->pdb));
    key->token = nt_method_name_token(method->name);
    return true;
}

const nt_location *nt_symbols_find_location(const nt_symbols *symbols, const nt_location_key *key) {
    const nt_location *location = nt_map_get(&symbols->locations, hash_of(key));

    return location && memcmp(&location->key, key, sizeof(*key)) == 0 ? location : NULL;
}

const nt_location *nt_symbols_locate(const nt_symbols *symbols, const nt_method *method) {
    nt_location_key key;
    const nt_location *location =
        symbols->locations.count && nt_symbols_location_key(symbols, method, &key)
            ? nt_symbols_find_location(symbols, &key)
            : NULL;

    return location && location->line ? location : NULL;
}

/* The runtime's stacks have only managed frames, so one with a native root is none of them. */
bool nt_stack_is_cut(const nt_symbols *symbols, const nt_stack *stack) {
    if (!stack || nt_stack_frames(stack) != stack->count)
        return stack;
    if (stack->count != NT_RUNTIME_FRAMES_MAX)
        return false;

    uint64_t root = stack->frames[stack->count - 1];
    const nt_method *method = nt_symbols_find(symbols, root);
    return method ? !nt_method_is_native(method) : !nt_mappings_find(&symbols->mappings, root);
}

bool nt_symbols_put_frame(nt_buf *out, const nt_symbols *symbols, const nt_stack *stack,
                          size_t depth) {
    if (depth == nt_stack_frames(stack)) {
        nt_buf_put_text(out, NT_FRAME_CUT);
        return false;
    }

    uint64_t address = stack->frames[depth];
    const nt_method *method = nt_symbols_find(symbols, address);
    if (method && !nt_method_is_native(method)) {
        nt_method_name_format(out, method->name);
        return method->flags & NT_METHOD_INFERRED;
    }

    const nt_mapping *mapping = nt_mappings_find(&symbols->mappings, address);
    if (method) {
        const char *name = nt_method_name_parts(method->name).name;

        if (mapping && !nt_mapping_is_in_name(mapping, name))
            nt_buf_printf(out, "%s!", nt_mapping_name(mapping));
        nt_buf_put_text(out, name);
    } else if (mapping) {
        nt_buf_printf(out, "%s+", nt_mapping_name(mapping));
        nt_scalar_put_hex(out, address - mapping->start + mapping->offset);
    } else {
        nt_scalar_put_hex(out, address);
    }
    return false;
}

bool nt_stack_has_type(const nt_symbols *symbols, const nt_stack *stack, const char *type) {
    for (size_t i = stack ? stack->count : 0; i--;) {
        const nt_method *method = nt_symbols_find(symbols, stack->frames[i]);

        if (method && strcmp(nt_method_name_parts(method->name).type, type) == 0)
            return true;
    }
    return false;
}
