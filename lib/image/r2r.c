/*
 * An image has tables from methods to their code, and a name needs the reverse. So each function is
 * given one word, an `entry`, that says which method begins there. The rest is read on demand.
 */
#include "lib/image/r2r.h"

#include "lib/base/array.h"
#include "lib/image/functions.h"
#include "lib/image/instance.h"
#include "lib/image/r2r-tables.h"

#define HEADER_MAGIC 0x00525452
#define OLDEST_FORMAT 3
/* From 6.3 on, the manifest itself has a module index. */
#define MANIFEST_INDEX_MAJOR 6
#define MANIFEST_INDEX_MINOR 3

#define SECTION_FUNCTIONS 102
#define SECTION_METHODS 103
#define SECTION_INSTANCES 109
#define SECTION_MANIFEST 112
#define SECTION_COMPONENTS 115
#define SECTION_MVIDS 118
#define SECTION_HOT_COLD 120
#define SECTION_ROW_SIZE 12
#define COMPONENT_ROW_SIZE 16

/* An entry point is a function's index above this flag, and above one more if this is set. */
#define ENTRY_POINT_HAS_FIXUPS 1

#define MAX_SECTIONS 256
#define MAX_COMPONENTS 8192
#define MAX_FUNCTIONS (UINT32_C(1) << 22)
#define MAX_METHODS (UINT32_C(1) << 23)
#define MAX_FUNCLETS (UINT32_C(1) << 14)

/* An entry is a kind in its top two bits, and a value. */
#define VALUE_MASK UINT32_C(0x3fffffff)
#define ENTRY_NONE UINT32_C(0)              /* A funclet, or a method of an unknown kind. */
#define ENTRY_AMBIGUOUS UINT32_C(1)         /* Several methods claim it. */
#define ENTRY_METHOD UINT32_C(0x40000000)   /* A MethodDef, counted from 0 over all components. */
#define ENTRY_INSTANCE UINT32_C(0x80000000) /* The offset of a signature. */
#define ENTRY_COLD UINT32_C(0xc0000000)     /* The index of the function that is its hot part. */

struct nt_r2r {
    nt_pe pe;
    nt_functions functions;
    nt_image_assemblies assemblies;
    nt_span instances;
    bool has_cold_code;
    uint32_t method_count;
    NT_ARRAY(uint32_t) first_methods; /* Of each component, in the count of ENTRY_METHOD. */
    uint32_t *entries;
};

/* Reads the flags and the list of sections, which the image and each component have. */
static nt_cursor read_sections(nt_cursor header) {
    uint32_t count;

    nt_cursor_u32(&header);
    count = nt_cursor_u32(&header);
    if (count > MAX_SECTIONS)
        nt_cursor_fail(&header);
    return nt_cursor_child(&header, (size_t)count * SECTION_ROW_SIZE);
}

static nt_span find_section(const nt_pe *pe, nt_cursor sections, uint32_t type) {
    while (nt_cursor_left(&sections)) {
        nt_cursor row = nt_cursor_child(&sections, SECTION_ROW_SIZE);

        if (nt_cursor_u32(&row) == type)
            return nt_pe_read_range(pe, &row);
    }
    return (nt_span){0};
}

static int set_entry(nt_r2r *r2r, uint32_t function, uint32_t entry) {
    if (function >= r2r->functions.count)
        return -EBADMSG;
    r2r->entries[function] = r2r->entries[function] == ENTRY_NONE ? entry : ENTRY_AMBIGUOUS;
    return 0;
}

static int read_entry_point(nt_r2r *r2r, nt_cursor *cursor, uint32_t entry) {
    uint32_t number = nt_r2r_read_number(cursor);

    if (cursor->failed)
        return -EBADMSG;
    return set_entry(r2r, number >> (number & ENTRY_POINT_HAS_FIXUPS ? 2 : 1), entry);
}

/* Indexes the methods of one assembly that are not generic. */
static int index_methods(nt_r2r *r2r, nt_cursor sections) {
    uint32_t first = r2r->method_count;
    nt_r2r_array array;
    int r = nt_r2r_array_init(&array, find_section(&r2r->pe, sections, SECTION_METHODS));

    if (r < 0 || sections.failed)
        return -EBADMSG;
    if (array.count > MAX_METHODS - first)
        return -E2BIG;
    if (!NT_ARRAY_PUSH(&r2r->first_methods, first))
        return -ENOMEM;
    r2r->method_count += array.count;
    for (uint32_t i = 0; i < array.count && r >= 0; i++) {
        nt_cursor cursor;

        r = nt_r2r_array_get(&array, i, &cursor);
        if (r > 0)
            r = read_entry_point(r2r, &cursor, ENTRY_METHOD | (first + i));
    }
    return r;
}

static int index_components(nt_r2r *r2r, nt_span section) {
    nt_cursor rows = nt_cursor_over(section.data, section.size);
    int r = section.size / COMPONENT_ROW_SIZE > MAX_COMPONENTS ? -E2BIG : 0;

    while (r == 0 && nt_cursor_left(&rows)) {
        nt_cursor row = nt_cursor_child(&rows, COMPONENT_ROW_SIZE);

        nt_cursor_u64(&row); /* Where its CLI header is. */
        r = index_methods(r2r, read_sections(nt_pe_at(&r2r->pe, nt_cursor_u32(&row))));
    }
    return r;
}

static int index_instances(nt_r2r *r2r) {
    size_t unread = r2r->instances.size;
    nt_r2r_table table;
    nt_cursor cursor;
    int r = unread > VALUE_MASK ? -E2BIG : nt_r2r_table_init(&table, r2r->instances);

    while (r == 0 && (r = nt_r2r_table_next(&table, &cursor)) > 0) {
        const uint8_t *signature = cursor.at;

        r = nt_instance_skip(&cursor);
        /* Real signatures do not overlap, and requiring that keeps the work linear. */
        if (r == -EBADMSG || (size_t)(cursor.at - signature) > unread)
            return -EBADMSG;
        unread -= (size_t)(cursor.at - signature);
        /* One that cannot be skipped hides its entry point, and so its code stays unnamed. */
        r = r < 0 ? 0
                  : read_entry_point(r2r, &cursor,
                                     ENTRY_INSTANCE | (uint32_t)(signature - r2r->instances.data));
    }
    return r;
}

static int index_cold_code(nt_r2r *r2r, nt_span section) {
    nt_cursor pairs = nt_cursor_over(section.data, section.size);
    int r = 0;

    r2r->has_cold_code = section.size > 0;
    while (r == 0 && nt_cursor_left(&pairs)) {
        uint32_t cold = nt_cursor_u32(&pairs), hot = nt_cursor_u32(&pairs);

        r = pairs.failed || hot >= cold ? -EBADMSG : set_entry(r2r, cold, ENTRY_COLD | hot);
    }
    return r;
}

static int index_image(nt_r2r *r2r, nt_cursor header) {
    const nt_pe *pe = &r2r->pe;
    nt_image_assemblies *assemblies = &r2r->assemblies;
    uint16_t major = nt_cursor_u16(&header), minor = nt_cursor_u16(&header);
    nt_cursor sections = read_sections(header);
    nt_span manifest = find_section(pe, sections, SECTION_MANIFEST);
    nt_span components = find_section(pe, sections, SECTION_COMPONENTS);
    nt_span functions = find_section(pe, sections, SECTION_FUNCTIONS);
    int r;

    if (sections.failed)
        return -EBADMSG;
    if (major < OLDEST_FORMAT || pe->machine == NT_PE_OTHER)
        return -ENOTSUP;
    r = nt_functions_init(&r2r->functions, pe, functions, major);
    if (r < 0)
        return r;
    if (r2r->functions.count == 0 || r2r->functions.count > MAX_FUNCTIONS)
        return r2r->functions.count ? -E2BIG : -ENOENT;

    assemblies->composite = components.size > 0;
    assemblies->mvids = find_section(pe, sections, SECTION_MVIDS);
    assemblies->manifest_has_index =
        major > MANIFEST_INDEX_MAJOR ||
        (major == MANIFEST_INDEX_MAJOR && minor >= MANIFEST_INDEX_MINOR);
    if ((manifest.size && nt_ecma_init(&assemblies->manifest, manifest) < 0) ||
        (!assemblies->composite && nt_ecma_init(&assemblies->own, nt_pe_metadata(pe)) < 0))
        return -EBADMSG;

    r2r->instances = find_section(pe, sections, SECTION_INSTANCES);
    r2r->entries = calloc(r2r->functions.count, sizeof(*r2r->entries));
    if (!r2r->entries)
        return -ENOMEM;
    r = assemblies->composite ? index_components(r2r, components) : index_methods(r2r, sections);
    if (r == 0)
        r = index_instances(r2r);
    return r < 0 ? r : index_cold_code(r2r, find_section(pe, sections, SECTION_HOT_COLD));
}

int nt_r2r_new(const nt_pe *pe, nt_r2r **out) {
    nt_cursor header = nt_pe_at(pe, nt_pe_native_header(pe));
    nt_r2r *r2r;
    int r;

    *out = NULL;
    if (nt_cursor_u32(&header) != HEADER_MAGIC)
        return -ENOENT;
    r2r = calloc(1, sizeof(*r2r));
    if (!r2r)
        return -ENOMEM;
    r2r->pe = *pe;
    r = index_image(r2r, header);
    if (r < 0)
        nt_r2r_free(r2r);
    else
        *out = r2r;
    return r;
}

void nt_r2r_free(nt_r2r *r2r) {
    if (!r2r)
        return;
    free(r2r->first_methods.items);
    free(r2r->entries);
    free(r2r);
}

/*
 * Finds the size of the code that begins with function `first`. The functions after it that have
 * no entry should be its funclets. That is believed only as far as the method's GC info agrees,
 * which also shows that a format newer than this code still means what it did.
 */
static int measure(const nt_r2r *r2r, uint32_t first, nt_named_method *method) {
    const nt_functions *functions = &r2r->functions;
    nt_function function = nt_functions_get(functions, first);
    bool cold = (r2r->entries[first] & ~VALUE_MASK) == ENTRY_COLD;
    uint32_t size = cold ? UINT32_MAX : nt_functions_method_size(functions, function);
    uint32_t start = function.start, last = NT_MIN(functions->count - 1, first + MAX_FUNCLETS);

    for (uint32_t i = first; function.end - start < size; i++) {
        if (i == last || r2r->entries[i + 1] != ENTRY_NONE) {
            /* The rest of a split method is elsewhere. */
            if (r2r->has_cold_code && i != first + MAX_FUNCLETS)
                size = function.end - start;
            break;
        }
        function = nt_functions_get(functions, i + 1);
    }
    method->start = start;
    method->size = size;
    return function.end > start && function.end - start == size ? 0 : -EBADMSG;
}

static int name_method(const nt_r2r *r2r, uint32_t number, const nt_references *references,
                       nt_named_method *method, const nt_ecma **owner) {
    uint32_t component = (uint32_t)r2r->first_methods.count - 1, token;
    int r;

    while (r2r->first_methods.items[component] > number)
        component--;
    token = NT_TOKEN(NT_ECMA_METHOD_DEF, number - r2r->first_methods.items[component] + 1);
    r = r2r->assemblies.composite ? nt_references_manifest_row(references, component + 1, owner)
                                  : nt_references_module(references, 0, owner);
    if (r == 0)
        r = nt_spell_type(&method->type, *owner, nt_ecma_method_owner(*owner, token));
    return r < 0 ? r : nt_spell_method(method, *owner, token);
}

int nt_r2r_lookup(const nt_r2r *r2r, uint32_t rva, const nt_r2r_resolver *resolver,
                  nt_named_method *method, const nt_ecma **owner) {
    nt_references references = {&r2r->assemblies, resolver};
    nt_cursor instance = nt_cursor_over(r2r->instances.data, r2r->instances.size);
    uint32_t first, entry;
    const nt_ecma *unwanted;
    nt_ecma_method row = {0};
    bool cold;
    int r;

    nt_named_method_clear(method);
    owner = owner ? owner : &unwanted;
    if (!nt_functions_find(&r2r->functions, rva, &first))
        return -ENOENT;
    for (uint32_t i = 0; i < MAX_FUNCLETS && first > 0 && r2r->entries[first] == ENTRY_NONE; i++)
        first--;
    entry = r2r->entries[first];
    cold = (entry & ~VALUE_MASK) == ENTRY_COLD;
    if (cold)
        entry = r2r->entries[entry & VALUE_MASK];
    if ((entry & ~VALUE_MASK) != ENTRY_METHOD && (entry & ~VALUE_MASK) != ENTRY_INSTANCE)
        return -ENOENT;
    r = measure(r2r, first, method);
    if (r < 0)
        return r;
    if (rva - method->start >= method->size)
        return -ENOENT;

    if ((entry & ~VALUE_MASK) == ENTRY_METHOD) {
        r = name_method(r2r, entry & VALUE_MASK, &references, method, owner);
    } else {
        nt_cursor_take(&instance, entry & VALUE_MASK);
        r = nt_instance_name(instance, &references, method, owner);
    }
    if (r == 0)
        r = nt_ecma_get_method(*owner, method->token, &row);
    method->flags |= row.unoptimized ? NT_METHOD_UNOPTIMIZED : NT_METHOD_OPTIMIZED;
    method->flags |= cold ? NT_METHOD_COLD : 0;
    return r;
}

uint32_t nt_r2r_code_start(const nt_r2r *r2r, uint32_t rva) {
    uint32_t index;

    if (!nt_functions_find(&r2r->functions, rva, &index))
        return 0;

    nt_function function = nt_functions_get(&r2r->functions, index);
    return rva < function.end ? function.start : 0;
}
