/*
 * A runtime's last words are an opening, and then one or both of two forms:
 *
 *     Unhandled exception. TYPE: MESSAGE              Stack overflow.
 *      ---> TYPE: MESSAGE                             Repeat 9 times:
 *        at FRAME in FILE:line 7                      --------------------------------
 *        --- End of inner exception stack trace ---      at FRAME
 *        at FRAME                                     --------------------------------
 *                                                        at FRAME
 *
 * The left is an exception's ToString(), which comes in one write. The right is the runtime's own
 * walk of the stack, which comes a line at a time, so other output can get in between.
 */
#include "lib/crash/last-words.h"

#include <ctype.h>
#include <inttypes.h>

#include "lib/base/text.h"

#define FRAME "   at "
#define INNER " ---> "
#define SIBLING "(Inner Exception #"
#define SIBLING_END "<---"
#define INNER_END "   --- End of inner exception stack trace ---"
#define RETHROW "--- End of stack trace from previous location"
#define REPEAT "Repeat"
#define RULE "--------------------------------"

/* Lines belong to a crash only if more of its structure follows within this many. */
#define REACH 200

/* A dump's writer, a shell or another thread may add this many lines to a runtime's last words. */
#define AFTERWORDS_MAX 20

#define TEXT_SIZE_MAX 1000
#define INNER_MESSAGE_MAX 300
#define FRAME_SIZE_MAX 600

/* A stack keeps this much room for a frame, a note that it repeats, and one that more follow. */
#define STACK_RESERVE (FRAME_SIZE_MAX + 160)

/* A run of up to PERIOD_MAX frames is folded if it comes at least REPEATS_MIN times in a row. */
#define PERIOD_MAX 32
#define REPEATS_MIN 4

static const struct opening {
    const char *text;
    nt_crash_kind kind;
    bool is_whole; /* Nothing follows it in its line. */
} openings[] = {
    {"Unhandled exception.", NT_CRASH_UNHANDLED_EXCEPTION, false},
    {"Unhandled Exception:", NT_CRASH_UNHANDLED_EXCEPTION, false}, /* NativeAOT, before .NET 9 */
    {"Process terminated.", NT_CRASH_FAIL_FAST, false},
    {"Fatal error.", NT_CRASH_FATAL_ERROR, false},
    {"Stack overflow.", NT_CRASH_STACK_OVERFLOW, true},
    {"Process is terminating due to StackOverflowException.", NT_CRASH_STACK_OVERFLOW, true},
    {"Out of memory.", NT_CRASH_OUT_OF_MEMORY, true},
};

struct heading {
    nt_span type, message;
};

struct frame {
    nt_span text;
    uint32_t period; /* The runtime has folded this many frames, which end with this one. */
    uint32_t repeats;
};

typedef NT_ARRAY(struct frame) frame_list;

struct parser {
    const nt_log *log;
    size_t next; /* This line is the first that has not been read. */
    bool keep_messages;
    nt_last_words *words;
    frame_list frames, cause_frames;
    bool failed;
};

void nt_last_words_deinit(nt_last_words *words) {
    nt_buf *texts[] = {&words->type,       &words->message,       &words->stack,      &words->inner,
                       &words->cause_type, &words->cause_message, &words->cause_stack};

    for (size_t i = 0; i < NT_COUNT(texts); i++)
        nt_buf_deinit(texts[i]);
    *words = (nt_last_words){0};
}

static bool is_frame(nt_span line) {
    return nt_span_starts_with(line, FRAME) && line.size > strlen(FRAME);
}

static bool is_of_exception(nt_span line) {
    return is_frame(line) || nt_span_starts_with(line, INNER) || nt_span_is(line, INNER_END);
}

/* Reads "Repeat 9 times:", which is "Repeated" from .NET 9 on. Returns zero for any other line. */
static uint32_t repeats_in(nt_span line) {
    uint64_t count;

    if (!nt_span_skip(&line, REPEAT " ") && !nt_span_skip(&line, REPEAT "ed "))
        return 0;

    nt_cursor cursor = nt_cursor_over(line.data, line.size);
    if (!nt_text_to_number(nt_cursor_until(&cursor, ' '), &count) ||
        !nt_span_ends_with(line, " times:"))
        return 0;
    return (uint32_t)NT_MIN(count, UINT32_MAX);
}

static bool is_of_walk(nt_span line) {
    return is_frame(line) || nt_span_is(line, RULE) || repeats_in(line);
}

/* Reads "TYPE", "TYPE: MESSAGE" or, as a Win32Exception has it, "TYPE (CODE): MESSAGE". */
static bool parse_heading(nt_span text, struct heading *heading) {
    size_t size = 0;

    while (size < text.size && (isalnum(text.data[size]) || text.data[size] >= 0x80 ||
                                strchr("_.+`[],<>", text.data[size])))
        size++;

    nt_span type = {text.data, size}, rest = nt_span_after(text, size);
    if (!size || isdigit(type.data[0]) || type.data[0] == '[' || type.data[size - 1] == '.' ||
        (!memchr(type.data, '.', size) && !memmem(type.data, size, "Exception", 9)))
        return false;

    const uint8_t *code_end = nt_span_skip(&rest, " (") ? memchr(rest.data, ')', rest.size) : NULL;
    if (code_end)
        rest = nt_span_after(rest, (size_t)(code_end + 1 - rest.data));
    if (rest.size && !nt_span_skip(&rest, ": ") && !nt_span_is(rest, ":"))
        return false;
    *heading = (struct heading){type, nt_span_is(rest, ":") ? nt_span_after(rest, 1) : rest};
    return true;
}

/* An opening that follows unfinished output in its line must be confirmed by what comes next. */
static bool is_confirmed(const nt_log *log, size_t index, nt_crash_kind kind, nt_span rest) {
    nt_span next = nt_log_line_at(log, index + 1);
    struct heading heading;

    if (kind == NT_CRASH_OUT_OF_MEMORY)
        return index + 1 == log->lines.count;
    if (kind == NT_CRASH_UNHANDLED_EXCEPTION)
        return parse_heading(rest, &heading) && is_of_exception(next);
    return is_of_walk(next) || (!rest.size && is_frame(nt_log_line_at(log, index + 2)));
}

/* Returns the opening in a line, or NULL, and what follows it there. */
static const struct opening *find_opening(const nt_log *log, size_t index, nt_span *rest) {
    nt_span line = nt_log_line_at(log, index);

    if (is_frame(line))
        return NULL;
    for (const struct opening *row = openings; row < openings + NT_COUNT(openings); row++) {
        const uint8_t *at = memmem(line.data, line.size, row->text, strlen(row->text));

        if (!at)
            continue;

        /* Threads that die together each write the opening before any writes more. */
        *rest = nt_span_after(line, (size_t)(at - line.data));
        while (nt_span_skip(rest, row->text))
            nt_span_skip(rest, " ");
        if ((!row->is_whole || !rest->size) &&
            (at == line.data || is_confirmed(log, index, row->kind, *rest)))
            return row;
    }
    return NULL;
}

bool nt_last_words_begin_at(const nt_log *log, size_t line) {
    nt_span rest;

    return find_opening(log, line, &rest);
}

bool nt_last_words_began_before(const nt_log *log) {
    size_t frames = 0;

    for (size_t i = 0; i < log->lines.count; i++)
        frames += is_frame(nt_log_line_at(log, i));
    return frames > log->lines.count / 2;
}

/* Returns the next line that `belongs`, or zero if none is within reach and before a new crash. */
static size_t seek(const struct parser *parser, bool (*belongs)(nt_span line)) {
    size_t end = NT_MIN(parser->next + REACH, parser->log->lines.count);

    for (size_t i = parser->next; i < end; i++) {
        if (belongs(nt_log_line_at(parser->log, i)))
            return i;
        if (nt_last_words_begin_at(parser->log, i))
            break;
    }
    return 0;
}

/* Appends as much of `text` as keeps `out` within `limit` bytes. */
static void put_within(nt_buf *out, nt_span text, size_t limit) {
    size_t before = out->size;

    if (before >= limit)
        return;
    nt_text_clean(out, nt_text_prefix(text, limit - before));
    out->size = NT_MAX(before, nt_text_prefix(nt_buf_span(out), limit).size);
}

static void add_frame(struct parser *parser, frame_list *list, nt_span line) {
    parser->words->frames++;
    if (list)
        parser->failed |=
            !NT_ARRAY_PUSH(list, (struct frame){.text = nt_span_after(line, strlen(FRAME))});
}

/* Takes an exception's heading, and the further lines of its message. */
static void read_heading(struct parser *parser, struct heading heading, nt_buf *type,
                         nt_buf *message) {
    size_t end = NT_MAX(seek(parser, is_of_exception), parser->next);

    type->size = message->size = 0;
    put_within(type, heading.type, TEXT_SIZE_MAX);
    if (parser->keep_messages)
        put_within(message, heading.message, TEXT_SIZE_MAX);
    for (; parser->next < end; parser->next++) {
        if (!parser->keep_messages)
            continue;
        put_within(message, nt_span_of("\n"), TEXT_SIZE_MAX);
        put_within(message, nt_log_line_at(parser->log, parser->next), TEXT_SIZE_MAX);
    }
}

/* Takes an inner exception's heading. The last one that `is_cause` is kept whole. */
static void read_inner(struct parser *parser, struct heading heading, bool is_cause) {
    NT_CLEANUP(nt_buf_deinit) nt_buf other_type = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf other_message = {0};
    nt_buf *type = is_cause ? &parser->words->cause_type : &other_type;
    nt_buf *message = is_cause ? &parser->words->cause_message : &other_message;
    nt_buf *list = &parser->words->inner;

    read_heading(parser, heading, type, message);
    parser->failed |= type->failed || message->failed;

    nt_span shown = nt_text_prefix(nt_buf_span(message), INNER_MESSAGE_MAX);
    if (!type->size || list->size + type->size + shown.size + strlen("\n: ") > NT_CRASH_INNER_MAX)
        return;
    nt_buf_put_text(list, list->size ? "\n" : "");
    nt_buf_put_span(list, nt_buf_span(type));
    nt_buf_put_text(list, shown.size ? ": " : "");
    for (size_t i = 0; i < shown.size; i++)
        nt_buf_put_u8(list, shown.data[i] == '\n' ? ' ' : shown.data[i]);
}

/*
 * Reads what follows an exception's heading: those of its inner exceptions, and then the frames of
 * each from the innermost out. An AggregateException adds its other exceptions after its frames.
 * `own` gets the outermost's frames, unless it is NULL.
 */
static void read_exception(struct parser *parser, frame_list *own) {
    size_t depth = 0;
    bool in_cause = true; /* No exception has ended yet, so the last to begin is the cause. */

    while (parser->next < parser->log->lines.count) {
        nt_span line = nt_log_line_at(parser->log, parser->next++);
        bool ends = nt_span_is(line, INNER_END) || nt_span_ends_with(line, SIBLING_END);
        struct heading heading = {nt_span_of(""), nt_span_of("")};

        if (nt_span_ends_with(line, SIBLING_END))
            line.size -= strlen(SIBLING_END);
        if (is_frame(line)) {
            add_frame(parser, !depth && own ? own : in_cause ? &parser->cause_frames : NULL, line);
        } else if (nt_span_skip(&line, INNER)) {
            const uint8_t *end =
                nt_span_skip(&line, SIBLING) ? memmem(line.data, line.size, ") ", 2) : NULL;

            in_cause &= !end;
            parse_heading(end ? nt_span_after(line, (size_t)(end + 2 - line.data)) : line,
                          &heading);
            read_inner(parser, heading, in_cause);
            depth++;
        } else if (!ends && !nt_span_starts_with(line, RETHROW)) {
            /* Some types add lines of their own, which may stand between two stacks. */
            size_t next = depth || !line.size ? seek(parser, is_of_exception) : 0;

            if (!next || (!depth && next != parser->next))
                return;
            parser->next = next;
        }
        if (ends && depth) {
            depth--;
            in_cause = false;
        }
    }
}

/* Reads the runtime's own walk. Only an overflow's is long enough to look past other output. */
static void read_walk(struct parser *parser, bool is_long) {
    frame_list *frames = &parser->frames;
    uint32_t repeats = 0;
    size_t first = 0;

    for (size_t index; (index = seek(parser, is_of_walk));) {
        nt_span line = nt_log_line_at(parser->log, index);

        if (index != parser->next && frames->count && !is_long)
            return;
        parser->next = index + 1;
        if (is_frame(line)) {
            add_frame(parser, frames, line);
        } else if (!nt_span_is(line, RULE)) {
            repeats = repeats_in(line);
            first = frames->count;
        } else if (repeats && frames->count > first) {
            frames->items[frames->count - 1].period = (uint32_t)(frames->count - first);
            frames->items[frames->count - 1].repeats = repeats;
            repeats = 0;
        }
    }
}

static bool is_heading(nt_span line) {
    struct heading heading;

    return parse_heading(line, &heading);
}

static void read_unhandled(struct parser *parser, nt_span rest) {
    nt_last_words *words = parser->words;
    struct heading heading = {nt_span_of(""), nt_span_of("")};

    /* The opening is a write of its own, so another thread's line may have come after it. */
    if (!parse_heading(rest, &heading)) {
        size_t structure = seek(parser, is_of_exception);
        size_t index = seek(parser, is_heading);

        if (!structure)
            return;
        parser->next = structure;
        if (index && index < structure &&
            parse_heading(nt_log_line_at(parser->log, index), &heading))
            parser->next = index + 1;
    }
    read_heading(parser, heading, &words->type, &words->message);
    read_exception(parser, &parser->frames);
    if (nt_span_is(heading.type, "System.OutOfMemoryException") ||
        nt_span_is(heading.type, "OutOfMemoryException"))
        words->kind = NT_CRASH_OUT_OF_MEMORY;
}

/* Further lines of such a message cannot be told from other output, so they are left out. */
static void read_termination(struct parser *parser, nt_span rest) {
    nt_last_words *words = parser->words;
    nt_span next = nt_log_line_at(parser->log, parser->next);
    bool has_next = next.size && !is_frame(next) && seek(parser, is_frame);
    struct heading heading;

    /* .NET 10 ends the line after the opening. */
    if (!rest.size && has_next) {
        rest = next;
        next = nt_log_line_at(parser->log, ++parser->next);
    }
    if (words->kind == NT_CRASH_FATAL_ERROR && parse_heading(rest, &heading)) {
        put_within(&words->type, heading.type, TEXT_SIZE_MAX);
        rest = heading.message;
    }
    if (parser->keep_messages)
        put_within(&words->message, rest, TEXT_SIZE_MAX);
    if (parser->keep_messages && has_next && next.size && !is_frame(next) &&
        (nt_text_is_caseless(rest, "Assertion Failed") || nt_span_is(rest, "Assertion failed."))) {
        put_within(&words->message, nt_span_of("\n"), TEXT_SIZE_MAX);
        put_within(&words->message, next, TEXT_SIZE_MAX);
    }
    read_walk(parser, false);

    /* The exception that was given to FailFast comes right after the walk. */
    if (words->kind != NT_CRASH_FAIL_FAST || !parser->frames.count ||
        !parse_heading(nt_log_line_at(parser->log, parser->next++), &heading) ||
        !seek(parser, is_of_exception))
        return;
    read_inner(parser, heading, true);
    read_exception(parser, NULL);
}

static bool is_same(const struct frame *a, const struct frame *b) {
    return !a->period && !b->period && nt_span_equal(a->text, b->text);
}

/* Returns the period of the longest run of repeats from the first frame on, or zero for none. */
static size_t find_run(const struct frame *frames, size_t count, size_t *repeats) {
    size_t best = 0, covered = 0;

    for (size_t period = 1; period <= PERIOD_MAX && period * REPEATS_MIN <= count; period++) {
        size_t size = period;

        if (best && period % best == 0)
            continue;
        while (size < count && is_same(&frames[size], &frames[size - period]))
            size++;
        if (size / period >= REPEATS_MIN && size - size % period > covered) {
            best = period;
            covered = size - size % period;
        }
    }
    *repeats = best ? covered / best : 1;
    return best;
}

static void put_repeats(nt_buf *out, size_t period, size_t repeats) {
    if (period == 1)
        nt_buf_printf(out, "\n" NT_CRASH_REPEATS "frame above, %zu times]", repeats);
    else
        nt_buf_printf(out, "\n" NT_CRASH_REPEATS "%zu frames above, %zu times]", period, repeats);
}

/* Before .NET 9, the runtime folds only a run that begins with the innermost frame. */
static void put_stack(nt_buf *out, const frame_list *list) {
    size_t index = 0;

    while (index < list->count && out->size < NT_CRASH_STACK_MAX - STACK_RESERVE) {
        size_t repeats;
        size_t period = find_run(&list->items[index], list->count - index, &repeats);
        size_t end = index + NT_MAX(period, 1);

        for (; index < end && out->size < NT_CRASH_STACK_MAX - STACK_RESERVE; index++) {
            const struct frame *frame = &list->items[index];

            nt_buf_put_text(out, index ? "\n" : "");
            put_within(out, frame->text, out->size + FRAME_SIZE_MAX);
            if (frame->period)
                put_repeats(out, frame->period, frame->repeats);
        }
        if (period && index == end) {
            put_repeats(out, period, repeats);
            index += period * (repeats - 1);
        }
    }
    if (index < list->count)
        nt_buf_printf(out, "\n[%zu more]", list->count - index);
}

int nt_last_words_read(nt_last_words *words, const nt_log *log, size_t line, bool keep_messages) {
    struct parser parser = {log, line + 1, keep_messages, .words = words};
    nt_span rest;
    const struct opening *opening = find_opening(log, line, &rest);

    words->kind = opening ? opening->kind : NT_CRASH_UNKNOWN;
    if (words->kind == NT_CRASH_UNHANDLED_EXCEPTION)
        read_unhandled(&parser, rest);
    else if (words->kind == NT_CRASH_STACK_OVERFLOW)
        read_walk(&parser, true);
    else if (words->kind == NT_CRASH_FAIL_FAST || words->kind == NT_CRASH_FATAL_ERROR)
        read_termination(&parser, rest);

    /* An application can write "Fatal error." too, but without a stack, and it goes on. */
    if (opening && !opening->is_whole && !words->frames && log->lines.count - line > AFTERWORDS_MAX)
        nt_last_words_deinit(words);
    put_stack(&words->stack, &parser.frames);
    put_stack(&words->cause_stack, &parser.cause_frames);
    free(parser.frames.items);
    free(parser.cause_frames.items);
    return parser.failed || words->type.failed || words->message.failed || words->stack.failed ||
                   words->inner.failed || words->cause_stack.failed
               ? -ENOMEM
               : 0;
}

nt_crash nt_last_words_crash(nt_last_words *words) {
    return (nt_crash){
        .kind = nt_crash_kind_name(words->kind),
        .type = nt_buf_text(&words->type),
        .message = nt_buf_text(&words->message),
        .stack = nt_buf_text(&words->stack),
        .inner = nt_buf_text(&words->inner),
        .cause_type = nt_buf_text(&words->cause_type),
        .cause_message = nt_buf_text(&words->cause_message),
        .cause_stack = nt_buf_text(&words->cause_stack),
        .source = "",
        .problem = "",
        .advice = "",
    };
}
