/* What a [trigger] or a [forward] reacts to: the keys that both have. */
#pragma once

#include "conf/conf.h"

typedef enum conf_occasion {
    CONF_ON_GC_PAUSE,
    CONF_ON_EXCEPTION,
    CONF_ON_STARVATION,
    CONF_ON_LOG, /* an ILogger message */
    CONF_ON_EVENT,
    CONF_ON_EXIT,
} conf_occasion;

/* Each list holds shell patterns, for conf_list_passes(). */
typedef struct conf_condition {
    conf_occasion on;
    conf_list service;
    int64_t threshold;  /* gc_pause: the shortest pause that counts */
    conf_list type;     /* exception */
    conf_list provider; /* event */
    conf_list event;    /* event: names, or ids in decimal */
} conf_condition;

/* The values of `on`, by conf_occasion. */
extern const char *const conf_occasion_names[];

#define CONF_CONDITION_KEY(section_type, field, value_type, default_text)                          \
    .name = #field, .type = &conf_type_##value_type, .offset = offsetof(section_type, when.field), \
    .preset = (default_text)

/* The rows for a section that has a conf_condition called `when`. */
/* clang-format off */
#define CONF_CONDITION_KEYS(section_type)                                                          \
    {CONF_CONDITION_KEY(section_type, on, choice, NULL), .choices = conf_occasion_names},          \
    {CONF_CONDITION_KEY(section_type, service, list, NULL)},                                       \
    {CONF_CONDITION_KEY(section_type, threshold, duration, "500ms")},                              \
    {CONF_CONDITION_KEY(section_type, type, list, NULL)},                                          \
    {CONF_CONDITION_KEY(section_type, provider, list, NULL)},                                      \
    {CONF_CONDITION_KEY(section_type, event, list, NULL)}
/* clang-format on */

/* For loading: refuses a missing `on`, and keys that do not go with it. */
int conf_condition_check(const conf_section *section, const conf_condition *when, nt_error *error);

/* For loading: refuses `key` if it is set and `on` is not `occasion`. */
int conf_condition_check_key(const conf_section *section, const conf_condition *when,
                             const char *key, conf_occasion occasion, nt_error *error);
