#include "lib/export/ctf-schema.h"

#include <ctype.h>
#include <inttypes.h>

#include "lib/base/dict.h"
#include "lib/base/text.h"
#include "lib/decode/layout.h"
#include "lib/decode/render.h"
#include "lib/decode/scalar.h"
#include "lib/nettrace/format.h"

#define ENUMERATION_VALUES_MAX 32
#define INDENT 4

/* ctf.c writes what these declare, in this order. */
static const char preamble[] =
    "/* CTF 1.8 */\n\n"
    "typealias integer { size = 8; align = 8; signed = false; } := uint8_t;\n"
    "typealias integer { size = 16; align = 8; signed = false; } := uint16_t;\n"
    "typealias integer { size = 32; align = 8; signed = false; } := uint32_t;\n"
    "typealias integer { size = 64; align = 8; signed = false; } := uint64_t;\n"
    "typealias integer { size = 8; align = 8; signed = true; } := int8_t;\n"
    "typealias integer { size = 16; align = 8; signed = true; } := int16_t;\n"
    "typealias integer { size = 32; align = 8; signed = true; } := int32_t;\n"
    "typealias integer { size = 64; align = 8; signed = true; } := int64_t;\n"
    "typealias integer { size = 8; align = 8; signed = false; base = 16; } := hex8_t;\n"
    "typealias integer { size = 16; align = 8; signed = false; base = 16; } := hex16_t;\n"
    "typealias integer { size = 32; align = 8; signed = false; base = 16; } := hex32_t;\n"
    "typealias integer { size = 64; align = 8; signed = false; base = 16; } := hex64_t;\n"
    "typealias floating_point { exp_dig = 8; mant_dig = 24; align = 8; } := float32_t;\n"
    "typealias floating_point { exp_dig = 11; mant_dig = 53; align = 8; } := float64_t;\n"
    "typealias enum : uint8_t { \"false\" = 0, \"true\" = 1 } := bool_t;\n\n"
    "trace {\n"
    "    major = 1;\n"
    "    minor = 8;\n"
    "    byte_order = le;\n"
    "    packet.header := struct {\n"
    "        uint32_t magic;\n"
    "        uint32_t stream_id;\n"
    "        uint64_t stream_instance_id;\n"
    "    };\n"
    "};\n\n";

static const char stream_class[] =
    "typealias integer {\n"
    "    size = 64; align = 8; signed = false; map = clock.monotonic.value;\n"
    "} := timestamp_t;\n\n"
    "stream {\n"
    "    id = 0;\n"
    "    packet.context := struct {\n"
    "        timestamp_t timestamp_begin;\n"
    "        timestamp_t timestamp_end;\n"
    "        uint64_t content_size;\n"
    "        uint64_t packet_size;\n"
    "        uint64_t packet_seq_num;\n"
    "        uint64_t events_discarded;\n"
    "        string process;\n"
    "    };\n"
    "    event.header := struct {\n"
    "        uint32_t id;\n"
    "        timestamp_t timestamp;\n"
    "    };\n"
    "    event.context := struct {\n"
    "        uint64_t pid;\n"
    "        uint64_t tid;\n"
    "        string activity;\n"
    "        uint32_t stack_length;\n"
    "        string stack[stack_length];\n"
    "    };\n"
    "};\n";

/* babeltrace2 2.0.4 aborts on a trace without event classes, such as one that holds only loss. */
static const char unused_class[] = "\nevent { name = \"unused\"; id = 0; stream_id = 0; };\n";

/* A type that is not here, and has no children, is written as a string. */
static const struct {
    const char *name;
    const char *hexadecimal;
} scalars[NT_TYPE_COUNTED_ARRAY + 1] = {
    [NT_TYPE_BOOL32] = {.name = "bool_t"},       [NT_TYPE_BOOL8] = {.name = "bool_t"},
    [NT_TYPE_I8] = {.name = "int8_t"},           [NT_TYPE_I16] = {.name = "int16_t"},
    [NT_TYPE_I32] = {.name = "int32_t"},         [NT_TYPE_I64] = {.name = "int64_t"},
    [NT_TYPE_VARINT] = {.name = "int64_t"},      [NT_TYPE_U8] = {"uint8_t", "hex8_t"},
    [NT_TYPE_U16] = {"uint16_t", "hex16_t"},     [NT_TYPE_U32] = {"uint32_t", "hex32_t"},
    [NT_TYPE_U64] = {"uint64_t", "hex64_t"},     [NT_TYPE_POINTER] = {"uint64_t", "hex64_t"},
    [NT_TYPE_VARUINT] = {"uint64_t", "hex64_t"}, [NT_TYPE_F32] = {.name = "float32_t"},
    [NT_TYPE_F64] = {.name = "float64_t"},
};

/* Readers print these strings as they are, so control characters stay escaped after parsing. */
static void put_literal(nt_buf *out, const char *text) {
    NT_CLEANUP(nt_buf_deinit) nt_buf printable = {0};

    nt_text_printable(&printable, nt_span_of(text));
    out->failed |= printable.failed;
    nt_buf_put_u8(out, '"');
    for (size_t i = 0; i < printable.size; i++) {
        if (printable.data[i] == '"' || printable.data[i] == '\\')
            nt_buf_put_u8(out, '\\');
        nt_buf_put_u8(out, printable.data[i]);
    }
    nt_buf_put_u8(out, '"');
}

static void put_setting(nt_buf *out, const char *key, const char *value) {
    if (!value)
        return;
    nt_buf_printf(out, "    %s = ", key);
    put_literal(out, value);
    nt_buf_put_text(out, ";\n");
}

static bool is_uuid(const char *text) {
    for (const char *pattern = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"; *pattern; pattern++, text++)
        if (*pattern == '-' ? *text != '-' : !isxdigit((unsigned char)*text))
            return false;
    return !*text;
}

/* LTTng's clock has this name, counts CLOCK_MONOTONIC too, and takes the boot id as its UUID. */
static void declare_clock(nt_buf *out, const char *boot_id, nt_clock clock) {
    int64_t offset = clock.utc - clock.time;
    int64_t seconds = offset / NT_SECOND - (offset % NT_SECOND < 0);

    nt_buf_put_text(out, "clock {\n");
    put_setting(out, "name", "monotonic");
    put_setting(out, "uuid", boot_id && is_uuid(boot_id) ? boot_id : NULL);
    nt_buf_printf(out,
                  "    freq = %" PRId64 ";\n"
                  "    offset_s = %" PRId64 ";\n"
                  "    offset = %" PRId64 ";\n"
                  "    absolute = true;\n"
                  "};\n\n",
                  NT_SECOND, seconds, nt_time_past(offset, NT_SECOND));
}

void nt_ctf_declare_trace(nt_buf *out, const nt_header *header, nt_clock clock) {
    nt_buf_put_text(out, preamble);
    nt_buf_put_text(out, "env {\n");
    put_setting(out, "hostname", nt_header_get(header, NT_KEY_HOST));
    put_setting(out, "tracer_name", "nettraced");
    nt_buf_put_text(out, "};\n\n");
    declare_clock(out, nt_header_get(header, NT_KEY_BOOT_ID), clock);
    nt_buf_put_text(out, stream_class);
    nt_buf_put_text(out, unused_class);
}

/* A struct that is being declared. */
struct scope {
    nt_buf *out;
    int depth;
    nt_dict names;
};

static void indent(const struct scope *scope) {
    nt_buf_printf(scope->out, "%*s", scope->depth * INDENT, "");
}

static bool is_keyword(const char *identifier) {
    return strcmp(identifier, "_Bool") == 0 || strcmp(identifier, "_Complex") == 0 ||
           strcmp(identifier, "_Imaginary") == 0;
}

/*
 * An identifier that is unique in the struct and lasts as long as the scope. Readers drop a leading
 * underscore, which keeps a name from being a keyword or a type, but makes three others keywords.
 */
static const char *identifier(struct scope *scope, const char *prefix, const char *name,
                              const char *suffix) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    nt_buf_printf(&text, "_%s%s%s", prefix, *name ? name : "value", suffix);
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] >= 0x80 || !isalnum(text.data[i]))
            text.data[i] = '_';
    if (is_keyword(nt_buf_text(&text)))
        nt_buf_put_u8(&text, '_');
    for (size_t *uses; !text.failed && (uses = nt_dict_find(&scope->names, nt_buf_span(&text)));)
        nt_buf_printf(&text, "_%zu", ++*uses + 1);

    size_t *entry =
        text.failed ? NULL : nt_dict_insert(&scope->names, nt_buf_span(&text), sizeof(*entry));
    scope->out->failed |= !entry;
    return entry ? (const char *)nt_dict_key(entry).data : "";
}

/* Arrays of characters are strings. */
static bool is_sequence(const nt_field *field) {
    return nt_type_has_element(field->type) && field->children.items->type != NT_TYPE_CHAR8 &&
           field->children.items->type != NT_TYPE_CHAR16;
}

static void declare_scalar(nt_buf *out, const nt_field *field) {
    const char *name = scalars[field->type].name ? scalars[field->type].name : "string";
    nt_style style = nt_field_style(field);
    size_t labels = 0;

    for (uint64_t value = 0; value < ENUMERATION_VALUES_MAX; value++) {
        if (!nt_style_name(style, value))
            continue;
        if (labels++ == 0)
            nt_buf_printf(out, "enum : %s {", name);
        nt_buf_printf(out, " \"%s\" = %" PRIu64 ",", nt_style_name(style, value), value);
    }
    if (labels)
        nt_buf_put_text(out, " }");
    else
        nt_buf_put_text(out, style == NT_STYLE_HEX ? scalars[field->type].hexadecimal : name);
}

static void declare_struct(nt_buf *out, int depth, nt_fields fields, const char *bytes);

static void declare_member(struct scope *scope, const nt_field *field) {
    const nt_field *type = is_sequence(field) ? field->children.items : field;
    const char *name = identifier(scope, "", field->name, "");
    const char *length = type != field ? identifier(scope, "_", field->name, "_length") : NULL;

    indent(scope);
    if (length) {
        nt_buf_printf(scope->out, "uint32_t %s;\n", length);
        indent(scope);
    }
    if (type->type == NT_TYPE_OBJECT)
        declare_struct(scope->out, scope->depth, type->children, NULL);
    else if (is_sequence(type)) /* each inner array needs a length of its own */
        declare_struct(scope->out, scope->depth, field->children, NULL);
    else
        declare_scalar(scope->out, type);
    if (length)
        nt_buf_printf(scope->out, " %s[%s];\n", name, length);
    else
        nt_buf_printf(scope->out, " %s;\n", name);
}

/* `bytes` names an array of bytes that follows the fields, if there is one. */
static void declare_struct(nt_buf *out, int depth, nt_fields fields, const char *bytes) {
    static const nt_field byte = {.name = "", .type = NT_TYPE_U8, .length = NT_STYLE_HEX};
    struct scope scope = {.out = out, .depth = depth + 1};

    nt_buf_put_text(out, "struct {\n");
    for (size_t i = 0; i < fields.count; i++)
        declare_member(&scope, &fields.items[i]);
    if (bytes)
        declare_member(&scope,
                       &(nt_field){.name = bytes, .type = NT_TYPE_ARRAY, .children = {&byte, 1}});
    scope.depth--;
    indent(&scope);
    nt_buf_put_u8(out, '}');
    nt_dict_deinit(&scope.names);
}

/* LTTng's levels, by EventLevel: LogAlways, Critical, Error, Warning, Informational, Verbose. */
static unsigned log_level(uint8_t level) {
    static const uint8_t levels[] = {6, 2, 3, 4, 6, 14};
    return levels[NT_MIN(level, NT_COUNT(levels) - 1)];
}

void nt_ctf_declare_event(nt_buf *out, const nt_metadata *metadata, uint64_t shape, uint32_t id) {
    NT_CLEANUP(nt_buf_deinit) nt_buf name = {0};

    nt_buf_printf(&name, "%s:", metadata->provider);
    nt_layout_put_name(&name, metadata);
    nt_buf_put_text(out, "\nevent {\n");
    put_setting(out, "name", nt_buf_text(&name));
    out->failed |= name.failed;
    nt_buf_printf(out, "    id = %" PRIu32 ";\n    stream_id = 0;\n    loglevel = %u;\n", id,
                  log_level(metadata->level));
    if (shape & NT_CTF_LATE)
        nt_buf_put_text(out, "    context := struct { int64_t original_timestamp; };\n");
    nt_buf_put_text(out, "    fields := ");
    if (shape & NT_CTF_RAW)
        declare_struct(out, 1, (nt_fields){0}, NT_RENDER_PAYLOAD);
    else
        declare_struct(out, 1, nt_layout_of(metadata).fields,
                       shape & NT_CTF_REST ? NT_RENDER_REST : NULL);
    nt_buf_put_text(out, ";\n};\n");
}

void nt_ctf_end_string(nt_buf *out, size_t start) {
    if (out->size > start && memchr(out->data + start, 0, out->size - start)) {
        char *clean = nt_text_copy((nt_span){out->data + start, out->size - start});

        out->size = start;
        out->failed |= !clean;
        nt_buf_put_text(out, clean ? clean : "");
        free(clean);
    }
    nt_buf_put_u8(out, 0);
}

struct encoding {
    nt_buf *out;
    uint64_t shape;
    uint64_t string; /* the next one's bit in `shape` */
};

static int put_value(void *context, const nt_value *value) {
    struct encoding *encoding = context;
    nt_buf *out = encoding->out;
    nt_type type = value->field->type;
    size_t start = out->size;

    if (value->kind == NT_VALUE_BEGIN_ARRAY) {
        nt_buf_put_u32(out, (uint32_t)value->number);
    } else if (value->kind == NT_VALUE_BOOL) {
        nt_buf_put_u8(out, value->number != 0);
    } else if (type == NT_TYPE_VARINT || type == NT_TYPE_VARUINT) {
        nt_buf_put_u64(out, value->number);
    } else if (scalars[type].name) {
        nt_buf_put_span(out, value->bytes);
    } else if (type != NT_TYPE_OBJECT && value->kind != NT_VALUE_END_ARRAY) {
        nt_scalar_put(out, value);
        encoding->shape |= out->size == start ? encoding->string : 0;
        encoding->string <<= 1;
        nt_ctf_end_string(out, start);
    }
    return 0;
}

uint64_t nt_ctf_put_payload(nt_buf *out, const nt_metadata *metadata, nt_span payload) {
    nt_fields fields = nt_layout_of(metadata).fields;
    size_t start = out->size;
    struct encoding encoding = {.out = out, .string = NT_CTF_FIRST_STRING_EMPTY};
    int used = nt_payload_walk(fields, payload, NT_LAYOUT_POINTER_SIZE, put_value, &encoding);
    bool raw = used < 0 || !fields.count;

    if (used >= 0 && (size_t)used == payload.size)
        return encoding.shape;
    if (raw)
        out->size = start;
    else
        payload = (nt_span){payload.data + used, payload.size - (size_t)used};
    nt_buf_put_u32(out, (uint32_t)payload.size);
    nt_buf_put_span(out, payload);
    return raw ? NT_CTF_RAW : NT_CTF_REST | encoding.shape;
}
