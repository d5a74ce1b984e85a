/*
 * A finished view as data: for each process, rows of typed cells. It is rendered as text, as JSON,
 * or into the page, so a view says nothing about layout beyond its forms.
 *
 * When memory runs out a result sets `failed`, which stays set: fill it, then check once.
 */
#pragma once

#include "lib/analysis/stack-snapshot.h"
#include "lib/base/strings.h"
#include "lib/report/coverage.h"

#define NT_FORMS_MAX 12
#define NT_COLUMNS_MAX 20

/* Each comment begins with the member of nt_cell that the type uses. */
typedef enum nt_cell_type {
    NT_CELL_COUNT,    /* number */
    NT_CELL_DURATION, /* number, in nanoseconds; JSON has milliseconds */
    NT_CELL_BYTES,    /* number */
    NT_CELL_SHARE,    /* real, where 1 is the whole */
    NT_CELL_REAL,     /* real */
    NT_CELL_TIME,     /* time, in UTC */
    NT_CELL_TEXT,     /* text */
    NT_CELL_TEXTS,    /* texts, up to a NULL; they are borrowed */
    NT_CELL_THREADS,  /* group; JSON has the ids, and the names in a further member */
    NT_CELL_FLAG,     /* number; JSON has true or false */
    NT_CELL_METHOD,   /* frame */
    NT_CELL_STACK,    /* stack */
    NT_CELL_PATH,     /* path, which is shown as a stack is; JSON has its steps as texts */
} nt_cell_type;

typedef struct nt_cell {
    union {
        uint64_t number;
        int64_t time;
        double real;
        const char *text;
        const char *const *texts;
        const nt_thread_group *group;
        const nt_frame *frame;
        const nt_named_stack *stack;
        const struct nt_heap_path *path;
    };
    bool absent;   /* null in JSON, and a dash in text */
    bool doubtful; /* zero, but perhaps only because it was not recorded: a question mark in text */
} nt_cell;

typedef struct nt_column {
    const char *key;   /* in JSON */
    const char *title; /* NULL to leave it out of text */
    nt_cell_type type;
    bool optional; /* Text leaves it out where every row has it absent or zero. */
} nt_column;

typedef enum nt_form_kind {
    NT_FORM_SUMMARY,   /* one row a process, whose cells are members of the process in JSON */
    NT_FORM_RANKED,    /* a table a process, sorted by its first column and cut to the limit */
    NT_FORM_LISTED,    /* a table a process, as it is */
    NT_FORM_CHRONICLE, /* in text, one table for all processes, sorted by its first column */
} nt_form_kind;

/* A form describes one table of a view: its keys in JSON, its titles in text, and its order. */
typedef struct nt_form {
    nt_form_kind kind;
    const char *key;
    const char *title;                     /* NULL to leave it out of text */
    nt_column columns[NT_COLUMNS_MAX + 1]; /* up to the first without a key */
} nt_form;

typedef struct nt_row {
    const struct nt_section *section;
    size_t order;
    nt_cell cells[];
} nt_row;

typedef NT_ARRAY(nt_row *) nt_rows_list;

/* A section is one process's part of a result. */
typedef struct nt_section {
    struct nt_result *result;
    uint64_t pid;
    const char *name;
    const char *place; /* It is NULL unless it tells this one from others of its name. */
    const nt_process_labels *labels;
    nt_interval span;
    nt_recorded recorded;
    int64_t recorded_time;
    uint64_t events, lost, truncated, frames, unnamed_frames;
    bool busy;        /* Something of the view's topic happened. */
    bool end_missing; /* The process died without sending its last events. */
    bool incomplete;  /* Events were lost, or may have been. */
    bool silent;      /* No provider that was chosen by name sent anything. */
    bool explained;   /* A remark says why the topic was not recorded. */
    bool asked;       /* The recorder was to record the topic, whether it did or not. */
    bool folded;      /* Text and the page leave it out, and a note sums it up. */
    nt_rows_list rows[NT_FORMS_MAX];
    size_t
        omitted[NT_FORMS_MAX]; /* A table lacks this many rows, since a view keeps only so many. */
    size_t over_limit[NT_FORMS_MAX]; /* The limit has cut this many more. */
} nt_section;

/* A note names at most this many processes. */
#define NT_NAMED_MAX 6

/* These are the processes of which the same thing is said. */
typedef struct nt_remark {
    const nt_section *sections[NT_NAMED_MAX];
    size_t count;
} nt_remark;

/* Borrows from the report that made it. */
typedef struct nt_result {
    const char *name;
    const nt_form *forms; /* a summary, then the others */
    size_t form_count;
    bool has_topic;  /* If this is false, its sections' `recorded` means nothing. */
    bool by_service; /* Its sections have no pid, and its owner says what span it covers. */
    const nt_stacks *stacks;
    nt_interval span;
    uint64_t lost, truncated, frames, unnamed_frames;
    nt_section host;
    nt_section *sections;
    size_t section_count;
    bool incomplete;
    nt_dict remarks;  /* Each sentence has an nt_remark. */
    nt_strings notes; /* whole sentences */
    size_t rows_made;
    bool failed;
} nt_result;

void nt_result_deinit(nt_result *result);

/* Takes a cell for each column of the form, and copies their texts. */
#define NT_ROW(section, form, ...)                                                                 \
    nt_section_add(section, form, (nt_cell[]){__VA_ARGS__},                                        \
                   sizeof((nt_cell[]){__VA_ARGS__}) / sizeof(nt_cell))
void nt_section_add(nt_section *section, size_t form, const nt_cell *cells, size_t count);

/* Says something about the process in a note, which begins with its name and a colon. */
void nt_section_remark(nt_section *section, const char *format, ...) NT_PRINTF(2, 3);

/* Sorts its tables, and cuts the ranked ones to `limit` rows. */
void nt_section_finish(nt_section *section, size_t limit);

/* Takes the text out of `sentence`. */
void nt_result_note(nt_result *result, nt_buf *sentence);

/*
 * Gathers the rows of a summary or a chronicle from the sections that are not folded. Returns false
 * when out of memory.
 */
bool nt_result_gather(const nt_result *result, size_t form, nt_rows_list *rows);

size_t nt_form_width(const nt_form *form);

static inline nt_cell nt_cell_number(uint64_t number) {
    return (nt_cell){.number = number};
}

static inline nt_cell nt_cell_duration(int64_t duration) {
    return (nt_cell){.number = (uint64_t)NT_MAX(duration, 0)};
}

static inline nt_cell nt_cell_time(int64_t utc) {
    return (nt_cell){.time = utc};
}

static inline nt_cell nt_cell_real(double real) {
    return (nt_cell){.real = real};
}

static inline nt_cell nt_cell_share(uint64_t part, uint64_t whole) {
    return (nt_cell){.real = whole ? (double)part / (double)whole : 0, .absent = !whole};
}

/* Absent for NULL. */
static inline nt_cell nt_cell_text(const char *text) {
    return (nt_cell){.text = text, .absent = !text};
}

static inline nt_cell nt_cell_stack(const nt_named_stack *stack) {
    return (nt_cell){.stack = stack};
}

static inline nt_cell nt_cell_if(bool present, nt_cell cell) {
    cell.absent |= !present;
    return cell;
}

/* Marks a figure that was not, or may not have been, recorded. */
static inline nt_cell nt_cell_as_recorded(nt_recorded recorded, nt_cell cell) {
    cell.absent |= recorded == NT_RECORDED_NO;
    cell.doubtful = recorded == NT_RECORDED_UNKNOWN;
    return cell;
}
