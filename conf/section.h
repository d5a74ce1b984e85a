/*
 * How sections and keys are declared. A kind of section is a struct that starts with a
 * conf_section, a table of keys, and a conf_kind that ties the two together. The reader does the
 * rest: defaults, parsing, bounds, overriding, messages and freeing.
 *
 * To add a key, add a field, a row, and its lines in conf/nettraced.conf, docs/configuration.md
 * and man/nettraced.conf.5. To add a kind, add a file like conf/forward.c and a row to conf_kinds
 * in conf/conf.c; its users walk its sections with conf_next().
 */
#pragma once

#include "conf/providers.h"
#include "conf/words.h"

/* One per cent, in the millionths that a share is kept in. */
#define CONF_PERCENT INT64_C(10000)

typedef struct conf conf;
typedef struct conf_key conf_key;
typedef struct conf_section conf_section;

/* A later layer overrides an earlier one. */
typedef enum conf_layer {
    CONF_LAYER_DEFAULT,
    CONF_LAYER_FILE,
    CONF_LAYER_FLAG,
} conf_layer;

typedef struct conf_place {
    conf_layer layer;
    const char *source; /* the file or the flag; the configuration owns it */
    unsigned line;
} conf_place;

/* A value on its way into a field. The parser may cut `text` up. */
typedef struct conf_value {
    const conf_key *key;
    char *text;
    bool quoted; /* whether quotes held the whole of it */
    conf_place place;
    conf_list *warnings; /* the configuration's; NULL for a default */
} conf_value;

typedef struct conf_type {
    int (*parse)(const conf_value *value, void *field, nt_error *error);
    void (*clear)(void *field); /* for fields that own memory; an empty value clears those */
    bool repeats;               /* whether naming the key again adds to it */
} conf_type;

extern const conf_type conf_type_bool;      /* bool */
extern const conf_type conf_type_choice;    /* an enum: the index into `choices` */
extern const conf_type conf_type_count;     /* uint64_t */
extern const conf_type conf_type_size;      /* uint64_t, bytes */
extern const conf_type conf_type_rate;      /* uint64_t, bytes a second; "/s" may follow */
extern const conf_type conf_type_frequency; /* uint64_t, a count a second; "/s" may follow */
extern const conf_type conf_type_duration;  /* int64_t, nanoseconds */
extern const conf_type conf_type_share;     /* uint64_t, millionths; written as a percentage */
extern const conf_type conf_type_text;      /* char *, NULL when empty */
extern const conf_type conf_type_path;      /* the same; a relative one starts at its file */
extern const conf_type conf_type_socket;    /* a path that fits a socket address */
extern const conf_type conf_type_list;      /* conf_list, from comma-separated items */
extern const conf_type conf_type_lines;     /* conf_list, one item each time the key is named */
extern const conf_type conf_type_paths;     /* the same, of paths */
extern const conf_type conf_type_providers; /* conf_providers */

struct conf_key {
    const char *name;
    const conf_type *type;
    size_t offset;
    const char *preset;         /* the default, as it would be typed; NULL leaves the field zero */
    int64_t min, max;           /* of a number; a max of 0 sets no bound */
    bool can_be_off;            /* whether "off" and 0 are allowed too; both read as 0 */
    bool refuses_zero;          /* 0 could be meant as the tightest limit, so only "off" is none */
    const char *const *choices; /* ends with NULL */
};

/* Starts a row for the key that is named like its field. Designated initializers may follow. */
#define CONF_KEY(section_type, field, value_type, default_text)                                    \
    .name = #field, .type = &conf_type_##value_type, .offset = offsetof(section_type, field),      \
    .preset = (default_text)

typedef struct conf_kind {
    const char *name;
    size_t size;
    bool named;    /* [kind NAME], any number of times; otherwise there is always just one */
    size_t offset; /* of the pointer to that one in struct conf */
    const conf_key *keys;
    size_t key_count;

    /* The rest is optional. `finish` runs once everything is read, to check keys together. */
    int (*finish)(conf *config, conf_section *section, nt_error *error);
    /* Takes the keys that the table lacks. */
    int (*set_other)(conf_section *section, const char *key, const conf_value *value,
                     nt_error *error);
    /* Frees what no key owns. */
    void (*deinit)(conf_section *section);
} conf_kind;

struct conf_section {
    const conf_kind *kind;
    char *name; /* NULL unless the kind is named */
    conf_place place;
    conf_place *key_places; /* one for each row of the kind's table */
    conf_section *next;
};

/* Every kind, in the order in which they are finished. Ends with NULL. */
extern const conf_kind *const conf_kinds[];

/* A section with its defaults. `name` may be NULL. */
int conf_section_new(conf_section **out, const conf_kind *kind, const char *name, nt_error *error);
void conf_section_free(conf_section *section);

/* NULL if the kind has no such key. */
const conf_key *conf_kind_key(const conf_kind *kind, const char *name);

/* `value` needs no key. The caller adds the place to an error. */
int conf_section_set(conf_section *section, const char *name, conf_value value, nt_error *error);

/* The layer that last set `key`, which must be in the table. */
conf_layer conf_section_layer(const conf_section *section, const char *key);

/* Puts the file and line, or the flag, ahead of the message. Returns `code`. */
int conf_error_at(conf_place place, int code, nt_error *error);

/* The same with the place of `key`, or the section's if `key` is NULL or was not set. */
int conf_error_at_key(const conf_section *section, const char *key, int code, nt_error *error);

/* Fails with -EINVAL, and a message that starts with that place. */
int conf_section_fail(const conf_section *section, const char *key, nt_error *error,
                      const char *format, ...) NT_PRINTF(4, 5);
