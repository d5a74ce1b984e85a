/*
 * The C# compiler calls what it generates <PARENT>K__DETAIL, where the letter K says what it is,
 * and PARENT may be such a name itself. The F# compiler calls it PARENT@LINE. Each function here
 * returns false for a shape that it does not know, and then what it appended is of no use.
 */
#include "lib/runtime/readable.h"

#include <inttypes.h>

#include "lib/base/text.h"

#define DEPTH_MAX 16     /* of type arguments, and of generated names, within each other */
#define SEGMENTS_MAX 16  /* a type and the types around it */
#define ARGUMENTS_MAX 32 /* of all those together */

/* Stands for any reference type in code that all of them share. */
#define SHARED_TYPE "System.__Canon"

/* F# puts a file's top-level code in <StartupCode$ASSEMBLY>.$MODULE. */
#define FSHARP_STARTUP "<StartupCode$"

static const struct {
    const char *type, *keyword;
} keywords[] = {
    {"System.Boolean", "bool"},  {"System.Byte", "byte"},     {"System.SByte", "sbyte"},
    {"System.Char", "char"},     {"System.Int16", "short"},   {"System.UInt16", "ushort"},
    {"System.Int32", "int"},     {"System.UInt32", "uint"},   {"System.Int64", "long"},
    {"System.UInt64", "ulong"},  {"System.IntPtr", "nint"},   {"System.UIntPtr", "nuint"},
    {"System.Single", "float"},  {"System.Double", "double"}, {"System.Decimal", "decimal"},
    {"System.String", "string"}, {"System.Object", "object"},
};

enum segment_kind {
    SEGMENT_DECLARED,
    SEGMENT_CLOSURE,       /* holds lambdas, and the variables that they capture */
    SEGMENT_STATE_MACHINE, /* its name is that of the async method or iterator */
    SEGMENT_FSHARP,        /* either of those two, as only its methods tell */
};

struct segment {
    enum segment_kind kind;
    nt_span name;
    size_t arity;
    uint64_t line; /* for SEGMENT_FSHARP */
};

/* Namespace.Outer`1+Inner`1[Argument,Argument][] */
struct type {
    nt_span path;  /* all before the arguments */
    nt_span space; /* the namespace and its dot */
    struct segment segments[SEGMENTS_MAX];
    size_t segment_count;
    nt_span arguments[ARGUMENTS_MAX];
    size_t argument_count;
    nt_span suffix; /* of an array or pointer */
};

static bool is_one_of(uint8_t byte, const char *set) {
    return byte && strchr(set, byte);
}

/* Takes the text before the first of `ends` that is neither escaped nor within square brackets. */
static nt_span take_until(nt_span *text, const char *ends) {
    size_t size = 0;

    for (size_t depth = 0; size < text->size; size++) {
        uint8_t byte = text->data[size];

        if (!depth && is_one_of(byte, ends))
            break;
        depth += byte == '[';
        depth -= byte == ']' && depth;
        size += byte == '\\' && size + 1 < text->size;
    }

    nt_span taken = {text->data, size};
    *text = nt_span_after(*text, size);
    return taken;
}

/* Takes "<PARENT>" from the start of a generated name. */
static bool take_parent(nt_span *name, nt_span *parent) {
    size_t depth = 0;

    for (size_t i = 0; i < name->size && name->data[0] == '<'; i++) {
        depth += name->data[i] == '<';
        if (name->data[i] == '>' && --depth == 0) {
            *parent = (nt_span){name->data + 1, i - 1};
            *name = nt_span_after(*name, i + 1);
            return true;
        }
    }
    return false;
}

static bool parse_segment(nt_span text, struct segment *segment) {
    nt_span name = take_until(&text, "`"), parent;
    uint64_t arity = 0;

    if (!name.size || (nt_span_skip(&text, "`") && !nt_text_to_number(text, &arity)) ||
        arity > ARGUMENTS_MAX)
        return false;
    *segment = (struct segment){.kind = SEGMENT_DECLARED, .name = name, .arity = arity};
    if (name.data[0] != '<') {
        parent = take_until(&name, "@");
        if (nt_span_skip(&name, "@") && nt_text_to_number(take_until(&name, "-"), &segment->line)) {
            segment->kind = SEGMENT_FSHARP;
            segment->name = parent;
        }
        return segment->name.size;
    }
    if (!take_parent(&name, &parent))
        return false;

    if (parent.size && (nt_span_is(name, "d") || nt_span_skip(&name, "d__"))) {
        segment->kind = SEGMENT_STATE_MACHINE;
        segment->name = parent;
    } else if (parent.size && nt_span_is(name, "$")) {
        segment->name = parent; /* C# 9 puts top-level statements in <Program>$. */
    } else if (parent.size && nt_span_skip(&name, "F")) {
        take_until(&name, "_"); /* A file-local type has the checksum of its file's path. */
        if (!nt_span_skip(&name, "__"))
            return false;
        segment->name = name;
    } else if (!parent.size && (nt_span_is(name, "c") || nt_span_skip(&name, "c__"))) {
        segment->kind = SEGMENT_CLOSURE;
    } else if (!parent.size && (nt_span_skip(&name, "f__") || nt_span_skip(&name, "z__"))) {
        segment->name = name; /* an anonymous type, or that of a collection expression */
    } else {
        return false;
    }
    return segment->name.size;
}

static bool parse_type(nt_span text, struct type *type) {
    if (nt_span_skip(&text, FSHARP_STARTUP)) {
        take_until(&text, ">");
        if (!nt_span_skip(&text, ">.$"))
            return false;
    }

    nt_span path = type->path = take_until(&text, "[]*&,");
    type->space = (nt_span){path.data, 0};
    for (size_t i = 0; i < path.size && !is_one_of(path.data[i], "<+"); i++)
        if (path.data[i] == '.')
            type->space.size = i + 1;
    path = nt_span_after(path, type->space.size);
    type->segment_count = type->argument_count = 0;
    do {
        if (type->segment_count == SEGMENTS_MAX ||
            !parse_segment(take_until(&path, "+"), &type->segments[type->segment_count++]))
            return false;
    } while (nt_span_skip(&path, "+"));

    if (text.size > 1 && !is_one_of(text.data[1], "],*") && nt_span_skip(&text, "[")) {
        do {
            if (type->argument_count == ARGUMENTS_MAX)
                return false;
            type->arguments[type->argument_count++] = take_until(&text, ",]");
        } while (nt_span_skip(&text, ","));
        if (!nt_span_skip(&text, "]"))
            return false;
    }

    type->suffix = text;
    for (size_t i = 0; i < text.size; i++)
        if (!is_one_of(text.data[i], "[,]*&"))
            return false;
    return true;
}

/*
 * Appends a method's name after those of the methods that it is written in. A name that is part of
 * a type's has dashes for its dots, and escapes.
 */
static bool put_member(nt_buf *out, nt_span name, bool in_type, size_t depth) {
    nt_span parent;
    uint64_t ordinal;

    if (!nt_span_starts_with(name, "<")) {
        for (size_t i = 0; i < name.size; i++)
            if (!in_type || name.data[i] != '\\')
                nt_buf_put_u8(out, in_type && name.data[i] == '-' ? '.' : name.data[i]);
        return name.size;
    }
    if (depth == DEPTH_MAX || !take_parent(&name, &parent) ||
        !put_member(out, parent, in_type, depth + 1))
        return false;

    /* <Main>$ holds the top-level statements, and <Main> waits for them if they are async. */
    if (nt_span_is(name, "$") || (!name.size && nt_span_is(parent, "Main")))
        return true;
    if (nt_span_skip(&name, "g__")) {
        nt_span local = take_until(&name, "|");

        nt_buf_put_u8(out, '.');
        nt_buf_put_span(out, local);
        return local.size && name.size;
    }
    if (!nt_span_skip(&name, "b__"))
        return false;

    /* The last number counts the parent's lambdas. One before it counts the type's members. */
    nt_span first = take_until(&name, "_");
    if (!nt_text_to_number(first, &ordinal) ||
        (nt_span_skip(&name, "_") && !nt_text_to_number(name, &ordinal)))
        return false;
    nt_buf_printf(out, ".lambda#%" PRIu64, ordinal + 1);
    return true;
}

static bool put_path(nt_buf *out, const struct type *type, size_t depth);

static const char *keyword_of(const struct type *type) {
    for (size_t i = 0; i < NT_COUNT(keywords); i++)
        if (nt_span_is(type->path, keywords[i].type))
            return keywords[i].keyword;
    return NULL;
}

/* In an array of arrays, the runtime puts the outermost one's brackets last, and C# first. */
static void put_suffix(nt_buf *out, nt_span suffix) {
    size_t inner = 0;

    while (inner < suffix.size && suffix.data[inner] != '[')
        inner++;
    if (!nt_span_ends_with(suffix, "]"))
        inner = suffix.size;
    nt_buf_put(out, suffix.data, inner);
    for (size_t end = suffix.size, start = end; start > inner;) {
        if (suffix.data[--start] == '[') {
            nt_buf_put(out, suffix.data + start, end - start);
            end = start;
        }
    }
}

/* Appends `count` type arguments from `first` on, without their namespaces. */
static bool put_arguments(nt_buf *out, const struct type *generic, size_t first, size_t count,
                          size_t depth) {
    for (size_t i = 0; i < count; i++) {
        nt_span text =
            generic->argument_count ? generic->arguments[first + i] : nt_span_of(SHARED_TYPE);
        struct type type;

        if (depth == DEPTH_MAX || !parse_type(text, &type))
            return false;

        const char *keyword = keyword_of(&type);
        nt_buf_put_text(out, i ? ", " : "<");
        if (keyword)
            nt_buf_put_text(out, keyword);
        else if (nt_span_is(type.path, SHARED_TYPE) && count == 1)
            nt_buf_put_u8(out, 'T');
        else if (nt_span_is(type.path, SHARED_TYPE))
            nt_buf_printf(out, "T%zu", i + 1);
        else if (!put_path(out, &type, depth + 1))
            return false;
        put_suffix(out, type.suffix);
    }
    nt_buf_put_text(out, count ? ">" : "");
    return true;
}

/*
 * Appends the segments, each declared one with its share of the arguments. Those of a generated
 * one are its method's, which the runtime gives for no other method, so they are left out.
 */
static bool put_path(nt_buf *out, const struct type *type, size_t depth) {
    size_t start = out->size, used = 0;

    for (size_t i = 0; i < type->segment_count; i++) {
        const struct segment *segment = &type->segments[i];
        size_t count = segment->arity;

        if (type->argument_count && used + count > type->argument_count)
            return false;
        /* A nested type in F# has the arguments of the types around it, but no arity. */
        if (type->argument_count && i + 1 == type->segment_count)
            count = type->argument_count - used;

        if (segment->kind != SEGMENT_CLOSURE && out->size > start)
            nt_buf_put_u8(out, '.');
        if (segment->kind == SEGMENT_DECLARED || segment->kind == SEGMENT_FSHARP)
            nt_buf_put_span(out, segment->name);
        if (segment->kind == SEGMENT_DECLARED && !put_arguments(out, type, used, count, depth))
            return false;
        if (segment->kind == SEGMENT_STATE_MACHINE && !put_member(out, segment->name, true, 0))
            return false;
        used += count;
    }
    return out->size > start;
}

static bool is_of_state_machine(const struct segment *segment, nt_span method) {
    return segment->kind == SEGMENT_STATE_MACHINE ||
           (segment->kind == SEGMENT_FSHARP &&
            (nt_span_is(method, "MoveNext") || nt_span_is(method, "GenerateNext")));
}

static bool put_method(nt_buf *out, nt_span type_name, nt_span name) {
    struct type type;

    if (!parse_type(type_name, &type) || type.suffix.size)
        return false;
    nt_buf_put_span(out, type.space);
    if (!put_path(out, &type, 0))
        return false;

    /* In the source, all of a state machine is one method, with its finally blocks and Dispose. */
    const struct segment *last = &type.segments[type.segment_count - 1];
    if (is_of_state_machine(last, name))
        return true;
    if (last->kind == SEGMENT_FSHARP && nt_span_is(name, "Invoke")) {
        nt_buf_printf(out, ".lambda@%" PRIu64, last->line);
        return true;
    }
    /* A closure's constructor must not read as that of the type around it. */
    if (last->kind == SEGMENT_CLOSURE && !nt_span_starts_with(name, "<"))
        return false;
    nt_buf_put_u8(out, '.');
    return put_member(out, nt_span_is(name, "main@") ? nt_span_of("main") : name, false, 0);
}

void nt_readable_method(nt_buf *out, const nt_method_parts *method) {
    size_t start = out->size;

    if (put_method(out, nt_span_of(method->type), nt_span_of(method->name)))
        return;
    out->size = start;
    nt_buf_printf(out, "%s%s%s", method->type, *method->type ? "." : "", method->name);
}

static bool put_type(nt_buf *out, nt_span name) {
    struct type type;

    if (!parse_type(name, &type))
        return false;

    /* A heap dump leaves out the type around a nested one, so a closure has only its own name. */
    if (type.segment_count == 1 && type.segments[0].kind == SEGMENT_CLOSURE)
        type.segments[0].kind = SEGMENT_DECLARED;

    const char *keyword = keyword_of(&type);
    nt_buf_put_span(out, keyword ? nt_span_of(keyword) : type.space);
    if (!keyword && !put_path(out, &type, 0))
        return false;
    put_suffix(out, type.suffix);

    /* What a compiler made must not read as the method or the type that it was made for. */
    enum segment_kind kind = type.segments[type.segment_count - 1].kind;
    if (kind != SEGMENT_DECLARED)
        nt_buf_put_text(out, kind == SEGMENT_STATE_MACHINE ? " (state machine)" : " (closure)");
    return true;
}

void nt_readable_type(nt_buf *out, nt_span name) {
    size_t start = out->size;

    if (!name.size || put_type(out, name))
        return;
    out->size = start;
    nt_buf_put_span(out, name);
}

bool nt_readable_is_state_machine(const nt_method_parts *method) {
    struct type type;

    return parse_type(nt_span_of(method->type), &type) &&
           is_of_state_machine(&type.segments[type.segment_count - 1], nt_span_of(method->name));
}
