#include "lib/runtime/symbols.h"

#include <stdlib.h>

#include "lib/base/text.h"
#include "lib/decode/scalar.h"
#include "lib/runtime/command-line.h"

/* No address this far above an entry point is taken to be in its method. */
#define INFERRED_SIZE_MAX (64 * NT_KIB)

/* How many entry points to look past, on each side, for a method whose module is known. */
#define NEIGHBOURS_MAX 512

/* What a name takes in its pool besides its text. */
#define NAME_OVERHEAD 128

enum unknown_state {
    UNKNOWN_WANTED = 1,
    UNKNOWN_ASKED,
    UNKNOWN_HOPELESS,
};

static void revise(nt_symbols *symbols) {
    symbols->revision = ++symbols->pool->last_revision;
}

void nt_symbols_init(nt_symbols *symbols, nt_name_pool *pool) {
    *symbols = (nt_symbols){.pool = pool, .memory_limit = NT_SYMBOLS_MEMORY_MAX};
    revise(symbols);
}

void nt_symbols_clear(nt_symbols *symbols) {
    size_t limit = symbols->memory_limit;

    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&symbols->modules, entry));)
        free(entry->pointer);
    symbols->pool->module_bytes -= symbols->module_bytes;
    nt_map_deinit(&symbols->modules);
    nt_map_deinit(&symbols->unknown);
    nt_method_table_deinit(&symbols->methods);
    nt_buf_deinit(&symbols->runtime_info);
    nt_buf_deinit(&symbols->images);
    nt_symbols_init(symbols, symbols->pool);
    symbols->memory_limit = limit;
}

void nt_symbols_forget(nt_symbols *symbols) {
    nt_buf runtime_info = symbols->runtime_info;
    size_t largest_module = symbols->largest_module;

    symbols->runtime_info = (nt_buf){0};
    nt_symbols_clear(symbols);
    symbols->runtime_info = runtime_info;
    symbols->largest_module = largest_module;
}

size_t nt_symbols_memory(const nt_symbols *symbols) {
    return symbols->methods.count * (sizeof(nt_method) + NAME_OVERHEAD) +
           symbols->methods.name_bytes + symbols->module_bytes;
}

static bool has_room(nt_symbols *symbols) {
    bool room = nt_symbols_memory(symbols) < symbols->memory_limit &&
                symbols->pool->names.bytes + symbols->pool->module_bytes < NT_SYMBOLS_POOL_MAX;

    symbols->full |= !room;
    return room;
}

static void remove_method(nt_symbols *symbols, const nt_method *method) {
    if (method->size)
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

/* Each of our files infers a method only as far as its own stacks reach. */
static bool adds_nothing(const nt_method *known, const nt_method *method) {
    if (!(method->flags & NT_METHOD_INFERRED))
        return nt_method_same(known, method) && !(known->flags & NT_METHOD_INFERRED);
    if (known->start == method->start && known->name == method->name)
        return known->size >= method->size;
    return known->size && !method->size;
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
        remove_method(symbols, known);
    return has_room(symbols) ? nt_method_table_insert(&symbols->methods, method) : 0;
}

static int take_method(nt_symbols *symbols, nt_role role, nt_span payload, bool preview) {
    nt_method method;
    int r = nt_method_event_read(role, payload, symbols->pool, &method);

    if (r < 0)
        return r == -EBADMSG ? 0 : r;
    if (role == NT_ROLE_METHOD_UNLOAD && !preview) {
        const nt_method *known = nt_method_table_floor(&symbols->methods, method.start);

        if (known && known->start == method.start)
            remove_method(symbols, known);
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

static int take_module(nt_symbols *symbols, const nt_metadata *metadata, nt_span payload,
                       bool preview) {
    uint64_t id;
    nt_span path;

    if (!nt_module_event_read(payload, &id, &path) || (preview && nt_symbols_module(symbols, id)))
        return 0;
    drop_module(symbols, id);
    if ((!preview && nt_role_of(metadata) == NT_ROLE_MODULE_UNLOAD) || !has_room(symbols))
        return 0;

    nt_module *module = module_new(payload, path, metadata->version);
    nt_map_entry *entry = module ? nt_map_insert(&symbols->modules, id) : NULL;
    if (!entry) {
        free(module);
        return -ENOMEM;
    }
    entry->pointer = module;
    symbols->module_bytes += module_memory(module);
    symbols->pool->module_bytes += module_memory(module);
    symbols->largest_module = NT_MAX(symbols->largest_module, module->size);
    return 0;
}

static int take(nt_symbols *symbols, const nt_metadata *metadata, nt_span payload, bool preview) {
    nt_role role = nt_role_of(metadata);

    switch (role) {
    case NT_ROLE_METHOD_LOAD:
    case NT_ROLE_METHOD_UNLOAD:
    case NT_ROLE_METHOD_START:
    case NT_ROLE_METHOD_END:
    case NT_ROLE_ENTRY_POINT:
        return take_method(symbols, role, payload, preview);
    case NT_ROLE_MODULE_LOAD:
    case NT_ROLE_MODULE_UNLOAD:
    case NT_ROLE_MODULE_RUNDOWN:
        return take_module(symbols, metadata, payload, preview);
    case NT_ROLE_RUNTIME_INFO:
        nt_buf_clear(&symbols->runtime_info);
        nt_buf_put_span(&symbols->runtime_info, payload);
        return nt_buf_status(&symbols->runtime_info);
    default:
        return 0;
    }
}

int nt_symbols_apply(nt_symbols *symbols, const nt_metadata *metadata, nt_span payload) {
    return take(symbols, metadata, payload, false);
}

int nt_symbols_preview(nt_symbols *symbols, const nt_metadata *metadata, nt_span payload) {
    return take(symbols, metadata, payload, true);
}

const nt_method *nt_symbols_find(const nt_symbols *symbols, uint64_t address) {
    const nt_method *method = nt_method_table_floor(&symbols->methods, address);

    if (!method)
        return NULL;
    return address - method->start < (method->size ? method->size : INFERRED_SIZE_MAX) ? method
                                                                                       : NULL;
}

bool nt_symbols_put_frame(nt_buf *out, const nt_symbols *symbols, uint64_t address) {
    const nt_method *method = nt_symbols_find(symbols, address);

    if (method)
        nt_method_name_format(out, method->name, true);
    else
        nt_scalar_put_hex(out, address);
    return method && (method->flags & NT_METHOD_INFERRED);
}

void nt_image_write(nt_buf *out, uint64_t start, uint64_t end, nt_span name) {
    nt_buf_put_u64(out, start);
    nt_buf_put_u64(out, end);
    nt_buf_put_string(out, name);
}

int nt_symbols_set_images(nt_symbols *symbols, nt_span images) {
    nt_buf_deinit(&symbols->images);
    nt_buf_put_span(&symbols->images, images);
    return nt_buf_status(&symbols->images);
}

static uint64_t module_called(const nt_symbols *symbols, nt_span name) {
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&symbols->modules, entry));)
        if (nt_span_is(name, ((const nt_module *)entry->pointer)->name))
            return entry->key;
    return 0;
}

static uint64_t module_of_image(const nt_symbols *symbols, uint64_t address) {
    nt_cursor cursor = nt_cursor_over(symbols->images.data, symbols->images.size);

    while (!cursor.failed && nt_cursor_left(&cursor)) {
        uint64_t start = nt_cursor_u64(&cursor);
        uint64_t end = nt_cursor_u64(&cursor);
        nt_span name = nt_cursor_string(&cursor);

        if (!cursor.failed && address >= start && address < end)
            return module_called(symbols, name);
    }
    return 0;
}

static uint64_t module_of_neighbours(const nt_symbols *symbols, const nt_method *method) {
    const nt_method *below = method;
    const nt_method *above = method;

    for (size_t i = 0; i < NEIGHBOURS_MAX && below && !below->module_id; i++)
        below = nt_method_table_floor(&symbols->methods, below->start - 1);
    for (size_t i = 0; i < NEIGHBOURS_MAX && above && !above->module_id; i++)
        above = nt_method_table_next(&symbols->methods, above);

    /* A precompiled image is one stretch of memory: it owns what lies between its methods. */
    return below && above && below->module_id == above->module_id ? below->module_id : 0;
}

uint64_t nt_symbols_module_id(const nt_symbols *symbols, const nt_method *method) {
    uint64_t id = method->module_id ? method->module_id : module_of_image(symbols, method->start);
    return id ? id : module_of_neighbours(symbols, method);
}

void nt_symbols_note_unknown(nt_symbols *symbols, uint64_t address) {
    nt_map_entry *entry = NULL;

    /* Forgetting an address costs only a name, so neither the limit nor memory is an error. */
    if (symbols->unknown.count < NT_SYMBOLS_UNKNOWN_MAX)
        entry = nt_map_insert(&symbols->unknown, address);
    if (entry && !entry->number) {
        entry->number = UNKNOWN_WANTED;
        symbols->wanted++;
    }
}

void nt_symbols_refresh_begin(nt_symbols *symbols) {
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&symbols->unknown, entry));)
        if (entry->number == UNKNOWN_WANTED)
            entry->number = UNKNOWN_ASKED;
    symbols->wanted = 0;
}

void nt_symbols_refresh_end(nt_symbols *symbols, bool complete) {
    nt_map noted = symbols->unknown;

    symbols->unknown = (nt_map){0};
    symbols->wanted = 0;
    for (nt_map_entry *entry = NULL; (entry = nt_map_next(&noted, entry));) {
        const nt_method *method = nt_symbols_find(symbols, entry->key);
        nt_map_entry *kept = NULL;

        if (!method || !method->size)
            kept = nt_map_insert(&symbols->unknown, entry->key);
        if (!kept)
            continue;
        kept->number = entry->number;
        if (kept->number == UNKNOWN_ASKED)
            kept->number = complete ? UNKNOWN_HOPELESS : UNKNOWN_WANTED;
        symbols->wanted += kept->number == UNKNOWN_WANTED;
    }
    nt_map_deinit(&noted);
}
