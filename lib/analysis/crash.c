#include "lib/analysis/crash.h"

#include <inttypes.h>

#include "lib/base/text.h"
#include "lib/runtime/readable.h"

#define MESSAGE_SHOWN_MAX 140
#define BEFORE_FILE ") in "
#define BEFORE_LINE ":line "

/* This reads the frames of a stack one by one. Its `frame` lasts until the next. */
struct walk {
    nt_cursor lines;
    nt_buf name, readable, file;
    nt_frame frame;
};

static void walk_deinit(struct walk *walk) {
    nt_buf_deinit(&walk->name);
    nt_buf_deinit(&walk->readable);
    nt_buf_deinit(&walk->file);
}

static bool walk_failed(const struct walk *walk) {
    return walk->name.failed || walk->readable.failed || walk->file.failed;
}

/*
 * Reads "Namespace.Type`1[[Argument]].<>c.<Method>b__0[T](Parameters)". An exception's stack has
 * dots before nested types, where nt_readable_method() expects the runtime's plus signs.
 */
static nt_fold_frame put_readable(nt_buf *out, const char *name) {
    NT_CLEANUP(nt_buf_deinit) nt_buf path = {0};
    size_t squares = 0, angles = 0, last_dot = 0;
    bool is_nested = false;

    for (const char *at = name; *at && (*at != '(' || squares || angles); at++) {
        squares += *at == '[';
        if (squares) {
            squares -= *at == ']';
            continue;
        }
        angles += *at == '<';
        angles -= *at == '>' && angles;
        is_nested |= *at == '`' || *at == '+' || at[1] == '<';

        bool separates = *at == '.' && !angles && at > name && at[-1] != '.';
        if (separates)
            last_dot = path.size;
        nt_buf_put_u8(&path, separates && is_nested ? '+' : (uint8_t)*at);
    }
    nt_buf_put_u8(&path, 0);
    out->failed |= path.failed;
    if (path.failed || !last_dot) {
        nt_buf_put_text(out, path.size > 1 && !path.failed ? (const char *)path.data : name);
        return (nt_fold_frame){0};
    }
    path.data[last_dot] = 0;

    nt_method_parts parts = {0, (const char *)path.data, (const char *)path.data + last_dot + 1,
                             ""};
    nt_readable_method(out, &parts);
    return nt_fold_frame_of(&parts, nt_buf_span(out));
}

static bool walk_next(struct walk *walk) {
    if (!nt_cursor_left(&walk->lines))
        return false;
    walk->name.size = walk->readable.size = walk->file.size = 0;
    nt_buf_put_span(&walk->name, nt_cursor_until(&walk->lines, '\n'));

    const char *name = nt_buf_text(&walk->name);
    const char *file = strstr(name, BEFORE_FILE);
    const char *line = file ? strrchr(file, ':') : NULL;
    uint64_t number;

    walk->frame = (nt_frame){.module = "", .build_id = "", .kind = NT_CODE_MANAGED};
    if (line && nt_span_starts_with(nt_span_of(line), BEFORE_LINE) &&
        nt_text_to_number(nt_span_of(line + strlen(BEFORE_LINE)), &number)) {
        const char *path = file + strlen(BEFORE_FILE);

        nt_buf_put(&walk->file, path, (size_t)(line - path));
        walk->name.size = (size_t)(file + 1 - name);
        walk->frame.file = nt_buf_text(&walk->file);
        walk->frame.line = (uint32_t)NT_MIN(number, UINT32_MAX);
    }
    walk->frame.name = nt_buf_text(&walk->name);
    if (*walk->frame.name == '[') {
        walk->frame.kind = NT_CODE_UNKNOWN;
        nt_buf_put_text(&walk->readable, walk->frame.name);
    } else {
        walk->frame.fold = put_readable(&walk->readable, walk->frame.name);
    }
    walk->frame.readable = nt_buf_text(&walk->readable);
    return true;
}

static struct walk walk_over(const char *stack) {
    return (struct walk){.lines = nt_cursor_over(stack, strlen(stack))};
}

static void put_frame(nt_buf *out, const nt_frame *frame) {
    nt_buf_put_text(out, frame->readable);
    if (frame->file)
        nt_buf_printf(out, " (%s:%" PRIu32 ")", frame->file, frame->line);
}

/* No plumbing is folded away, since a note on repeats counts the frames above it. */
const nt_named_stack *nt_crash_name_stack(nt_stacks *stacks, const char *stack) {
    NT_CLEANUP(walk_deinit) struct walk walk = walk_over(stack);
    NT_CLEANUP(nt_buf_deinit) nt_buf ids = {0};

    while (walk_next(&walk)) {
        const nt_frame *frame = nt_stacks_add_frame(stacks, &walk.frame);

        if (!frame)
            return NULL;
        nt_buf_put_u32(&ids, frame->id);
    }
    if (ids.failed || walk_failed(&walk))
        return NULL;
    return nt_stacks_add(stacks, (const void *)ids.data, ids.size / sizeof(uint32_t));
}

void nt_crash_put_stack(nt_buf *out, const char *stack, const char *before, const char *word) {
    NT_CLEANUP(walk_deinit) struct walk walk = walk_over(stack);
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    while (walk_next(&walk)) {
        text.size = 0;
        put_frame(&text, &walk.frame);
        nt_buf_put_text(out, before);
        if (!nt_span_starts_with(nt_span_of(walk.frame.name), NT_CRASH_REPEATS))
            nt_buf_put_text(out, word);
        nt_text_printable(out, nt_buf_span(&text));
    }
    out->failed |= text.failed || walk_failed(&walk);
}

static bool put_first_frame(nt_buf *out, const char *stack, bool own) {
    NT_CLEANUP(walk_deinit) struct walk walk = walk_over(stack);
    bool found = false;

    while (!found && walk_next(&walk))
        found = walk.frame.kind == NT_CODE_MANAGED && !(own && nt_frame_is_framework(&walk.frame));
    if (found)
        put_frame(out, &walk.frame);
    out->failed |= walk_failed(&walk);
    return found;
}

/* Returns the rest of a stack from its first frame that repeats, or all of it if none does. */
static const char *from_recursion(const char *stack) {
    const char *at = strstr(stack, "\n" NT_CRASH_REPEATS);

    if (!at)
        return stack;

    /* The note has no number for a single frame. */
    unsigned long frames = strtoul(at + strlen("\n" NT_CRASH_REPEATS), NULL, 10) ?: 1;
    while (at > stack && (at[-1] != '\n' || --frames))
        at--;
    return at;
}

void nt_crash_put_site(nt_buf *out, const nt_crash *crash) {
    /* An overflow strikes in whatever the recursion happened to call last. */
    if (nt_crash_kind_of(crash) == NT_CRASH_STACK_OVERFLOW &&
        put_first_frame(out, from_recursion(crash->stack), true))
        return;

    /* A wrapper, such as a TargetInvocationException, may have none of the application's frames. */
    if (!put_first_frame(out, crash->stack, true) &&
        !put_first_frame(out, crash->cause_stack, true))
        put_first_frame(out, crash->stack, false);
}

static void put_message(nt_buf *out, const char *message) {
    nt_span shown = nt_text_prefix(nt_span_of(message), MESSAGE_SHOWN_MAX);

    if (!*message)
        return;
    nt_buf_put_text(out, ": ");
    for (size_t i = 0; i < shown.size; i++)
        nt_buf_put_u8(out, shown.data[i] == '\n' ? ' ' : shown.data[i]);
    nt_buf_put_text(out, message[shown.size] ? "..." : "");
}

void nt_crash_describe(nt_buf *out, const nt_crash *crash, bool with_messages) {
    static const struct {
        const char *alone, *before_type;
    } words[NT_CRASH_KINDS] = {
        [NT_CRASH_UNHANDLED_EXCEPTION] = {"unhandled exception", "unhandled"},
        [NT_CRASH_FAIL_FAST] = {"FailFast", "FailFast with"},
        [NT_CRASH_STACK_OVERFLOW] = {"stack overflow", "stack overflow with"},
        [NT_CRASH_OUT_OF_MEMORY] = {"out of memory", "unhandled"},
        [NT_CRASH_FATAL_ERROR] = {"fatal error", "fatal"},
    };
    NT_CLEANUP(nt_buf_deinit) nt_buf site = {0};
    nt_crash_kind kind = nt_crash_kind_of(crash);

    if (!nt_crash_has_text(kind)) {
        nt_buf_printf(out, "the cause is unknown, because %s.%s%s", crash->problem,
                      *crash->advice ? " " : "", crash->advice);
        return;
    }
    if (*crash->type)
        nt_buf_printf(out, "%s %s", words[kind].before_type, crash->type);
    else
        nt_buf_put_text(out, words[kind].alone);
    nt_crash_put_site(&site, crash);
    if (site.size)
        nt_buf_printf(out, " in %s", nt_buf_text(&site));
    out->failed |= site.failed;
    put_message(out, with_messages ? crash->message : "");
    if (*crash->cause_type) {
        nt_buf_printf(out, "; caused by %s", crash->cause_type);
        put_message(out, with_messages ? crash->cause_message : "");
    }
}
