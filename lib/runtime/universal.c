#include "lib/runtime/universal.h"

#include <jansson.h>

#include "lib/base/text.h"
#include "lib/decode/layout.h"
#include "lib/nettrace/format.h"

/* Readers find the event by its name, so any id will do. */
#define CPU_SAMPLE_ID 1

/* A stream's ProcessMappingMetadata events are kept up to this size. Real ones have 100 bytes. */
#define DESCRIBED_MAX (16 * NT_MIB)

#define PAGE_MASK 0xfff

nt_metadata *nt_cpu_sample_metadata(void) {
    static const nt_field value = {.name = "Value", .type = NT_TYPE_VARUINT};
    nt_metadata *metadata = nt_metadata_new(NT_NAME_UNIVERSAL_EVENTS, CPU_SAMPLE_ID,
                                            NT_NAME_CPU_SAMPLE, (nt_fields){&value, 1});

    if (metadata) {
        metadata->level = NT_LEVEL_INFORMATIONAL;
        metadata->value_unit = NT_MILLISECOND;
    }
    return metadata;
}

void nt_cpu_sample_write(nt_buf *out, uint32_t milliseconds) {
    nt_buf_put_varuint(out, milliseconds);
}

int64_t nt_cpu_sample_time(const nt_metadata *metadata, nt_span payload) {
    nt_cursor cursor = nt_cursor_over(payload.data, payload.size);
    uint64_t value = nt_cursor_varuint(&cursor);
    int64_t unit = metadata->value_unit ? metadata->value_unit : NT_MILLISECOND;

    if (cursor.failed)
        return 0;
    return value > (uint64_t)(NT_MINUTE / unit) ? NT_MINUTE : (int64_t)value * unit;
}

nt_metadata *nt_universal_metadata(uint32_t event_id) {
    nt_layout layout = nt_layout_of(&(nt_metadata){
        .known_provider = NT_PROVIDER_UNIVERSAL_SYSTEM, .event_id = event_id, .name = ""});

    /* A file's mappings lack the two strings that nt_mapping_event_complete() adds. */
    if (event_id == NT_UNIVERSAL_MAPPING)
        layout.fields.count -= 2;
    return nt_metadata_new(NT_NAME_UNIVERSAL_SYSTEM, event_id, layout.name, layout.fields);
}

static nt_span read_text(nt_cursor *cursor) {
    return nt_cursor_take(cursor, nt_cursor_u16(cursor));
}

/* TraceEvent takes the length for a signed number. */
static void write_text(nt_buf *out, nt_span text) {
    text = nt_text_prefix(text, INT16_MAX);
    nt_buf_put_u16(out, (uint16_t)text.size);
    nt_buf_put_span(out, text);
}

void nt_mapping_put_elf_metadata(nt_buf *out, const char *build_id) {
    nt_buf_printf(out, "{\"type\":\"ELF\",\"build_id\":\"%s\"}", build_id);
}

/* An entry's value is a size_t with the size of the two strings, and then those. */
int nt_mapping_metadata_keep(nt_dict *described, nt_span payload) {
    nt_cursor cursor = nt_cursor_over(payload.data, payload.size);
    uint64_t id = nt_cursor_varuint(&cursor);
    const nt_span key = {(const uint8_t *)&id, sizeof(id)};
    const uint8_t *texts = cursor.at;

    read_text(&cursor);
    read_text(&cursor);

    size_t *kept = nt_dict_find(described, key);
    if (kept)
        nt_dict_remove(described, kept);
    if (cursor.failed || !id || described->bytes >= DESCRIBED_MAX)
        return 0;

    size_t size = (size_t)(cursor.at - texts);
    if (!(kept = nt_dict_insert(described, key, sizeof(*kept) + size)))
        return -ENOMEM;
    *kept = size;
    memcpy(kept + 1, texts, size);
    return 0;
}

/* Reads the fields that every ProcessMapping has, and returns its MetadataId. */
static uint64_t read_mapping(nt_cursor *cursor, nt_mapping *mapping, nt_span *path) {
    *mapping = (nt_mapping){.id = nt_cursor_varuint(cursor)};
    mapping->start = nt_cursor_varuint(cursor);
    mapping->end = nt_cursor_varuint(cursor);
    mapping->offset = nt_cursor_varuint(cursor);
    *path = read_text(cursor);
    return nt_cursor_varuint(cursor);
}

bool nt_mapping_event_complete(nt_buf *out, nt_span payload, const nt_dict *described) {
    nt_cursor cursor = nt_cursor_over(payload.data, payload.size);
    nt_mapping mapping;
    nt_span path;
    uint64_t id = read_mapping(&cursor, &mapping, &path);

    if (cursor.failed)
        return false;
    nt_buf_put(out, payload.data, payload.size - nt_cursor_left(&cursor));

    const size_t *kept = nt_dict_find(described, (nt_span){(const uint8_t *)&id, sizeof(id)});
    if (kept)
        nt_buf_put(out, kept + 1, *kept);
    else
        nt_buf_put_u32(out, 0); /* These are the lengths of two empty strings. */
    return true;
}

/* These are no file, or the one through which the runtime maps what it compiles. */
static bool is_anonymous(nt_span path) {
    return !path.size || nt_span_is(path, "//anon") ||
           nt_span_starts_with(path, "/memfd:doublemapper");
}

static void put_build_id(nt_buf *out, nt_span symbol_metadata) {
    json_t *root = symbol_metadata.size ? json_loadb((const char *)symbol_metadata.data,
                                                     symbol_metadata.size, 0, NULL)
                                        : NULL;
    const char *text = json_string_value(json_object_get(root, "build_id"));

    if (text && !text[strspn(text, "0123456789abcdefABCDEF")])
        nt_buf_put_text(out, text);
    json_decref(root);
}

int nt_mapping_event_read(nt_span payload, nt_buf *texts, nt_mapping *mapping) {
    nt_cursor cursor = nt_cursor_over(payload.data, payload.size);
    nt_span given[3];

    read_mapping(&cursor, mapping, &given[0]);
    given[1] = read_text(&cursor);
    given[2] = read_text(&cursor);

    /*
     * TraceEvent takes EndAddress for the first address after it, and collect-linux for its last.
     */
    if ((mapping->end & PAGE_MASK) == PAGE_MASK && mapping->end < UINT64_MAX)
        mapping->end++;
    if (cursor.failed || mapping->start >= mapping->end)
        return -EBADMSG;
    if (is_anonymous(given[0]))
        given[0] = nt_span_of(NT_MAPPING_ANONYMOUS);

    nt_buf_clear(texts);
    for (size_t i = 0; i < NT_COUNT(given); i++) {
        nt_text_clean(texts, nt_text_prefix(given[i], NT_LIMIT_NAME));
        nt_buf_put_u8(texts, 0);
    }
    put_build_id(texts, nt_text_prefix(given[1], NT_LIMIT_NAME));
    nt_buf_put_u8(texts, 0);
    if (texts->failed)
        return -ENOMEM;
    mapping->path = (const char *)texts->data;
    mapping->symbol_metadata = mapping->path + strlen(mapping->path) + 1;
    mapping->version_metadata = mapping->symbol_metadata + strlen(mapping->symbol_metadata) + 1;
    mapping->build_id = mapping->version_metadata + strlen(mapping->version_metadata) + 1;
    return 0;
}

/* Microsoft's document lists a ProcessId too, but TraceEvent fails on a file that has it. */
void nt_mapping_event_write(nt_buf *out, const nt_mapping *mapping, uint64_t metadata_id) {
    nt_buf_put_varuint(out, mapping->id);
    nt_buf_put_varuint(out, mapping->start);
    nt_buf_put_varuint(out, mapping->end);
    nt_buf_put_varuint(out, mapping->offset);
    write_text(out, nt_span_of(mapping->path));
    nt_buf_put_varuint(out, metadata_id);
}

void nt_mapping_metadata_write(nt_buf *out, uint64_t id, const char *symbols, const char *version) {
    nt_buf_put_varuint(out, id);
    write_text(out, nt_span_of(symbols));
    write_text(out, nt_span_of(version));
}

bool nt_symbol_event_read(nt_span payload, nt_symbol_event *symbol) {
    nt_cursor cursor = nt_cursor_over(payload.data, payload.size);

    symbol->id = nt_cursor_varuint(&cursor);
    symbol->mapping_id = nt_cursor_varuint(&cursor);
    symbol->start = nt_cursor_varuint(&cursor);

    /* The kernel's highest symbol is said to reach the end of the address space. */
    uint64_t last = nt_cursor_varuint(&cursor);
    last = NT_MIN(last, UINT64_MAX - 1);
    symbol->size = (uint32_t)(last - symbol->start + 1);
    symbol->name = read_text(&cursor);
    return !cursor.failed && symbol->start && last >= symbol->start &&
           last - symbol->start < UINT32_MAX && symbol->name.size;
}

/*
 * EndAddress is the symbol's last byte. Were it the byte after, as TraceEvent 3.1.23 has it, later
 * versions would give this symbol the samples at the start of the next function.
 */
void nt_symbol_event_write(nt_buf *out, const nt_symbol_event *symbol) {
    nt_buf_put_varuint(out, symbol->id);
    nt_buf_put_varuint(out, symbol->mapping_id);
    nt_buf_put_varuint(out, symbol->start);
    nt_buf_put_varuint(out, symbol->start + symbol->size - 1);
    write_text(out, symbol->name);
}

/*
 * Takes the text up to the first `separator` from `rest`, and skips that. False if there is none.
 */
static bool split(nt_span *rest, const char *separator, nt_span *before) {
    size_t size = strlen(separator);
    const uint8_t *at = rest->size ? memmem(rest->data, rest->size, separator, size) : NULL;

    if (!at)
        return false;
    *before = (nt_span){rest->data, (size_t)(at - rest->data)};
    *rest = (nt_span){at + size, rest->size - before->size - size};
    return true;
}

bool nt_perf_map_name_read(nt_span name, nt_perf_map_name *parts) {
    nt_span rest = name, skipped;

    /* A type in the result may have an assembly in brackets too, but no space follows that one. */
    do {
        if (!split(&rest, " [", &skipped) || !split(&rest, "]", &parts->assembly))
            return false;
    } while (!nt_span_starts_with(rest, " "));
    parts->result = (nt_span){name.data, (size_t)(skipped.data + skipped.size - name.data)};
    if (!split(&rest, " ", &skipped) || !split(&rest, "::", &parts->type) ||
        !split(&rest, "(", &parts->method))
        return false;

    /* The tier that may follow the parameters is left out. */
    const uint8_t *close = rest.size ? memrchr(rest.data, ')', rest.size) : NULL;
    if (!close)
        return false;
    parts->parameters = (nt_span){rest.data - 1, (size_t)(close - rest.data) + 2};

    /* A C++ function may have brackets as well, as in "f() [clone .cold]" or "[abi:cxx11]". */
    return parts->assembly.size && parts->method.size &&
           !memchr(parts->assembly.data, ':', parts->assembly.size);
}

nt_span nt_process_event_name(nt_span payload) {
    nt_cursor cursor = nt_cursor_over(payload.data, payload.size);

    nt_cursor_varuint(&cursor); /* NamespaceId */

    nt_span name = read_text(&cursor);
    return cursor.failed || nt_span_is(name, "Unknown") ? (nt_span){0} : name;
}
