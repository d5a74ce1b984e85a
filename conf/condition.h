/* What a [trigger] or a [forward] reacts to: the keys that both have. */
#pragma once

#include "conf/conf.h"
#include "conf/patterns.h"

typedef enum conf_occasion {
    CONF_ON_GC_PAUSE,
    CONF_ON_EXCEPTION,
    CONF_ON_STARVATION,
    CONF_ON_LOG, /* an ILogger message */
    CONF_ON_EVENT,
    CONF_ON_EXIT,
    CONF_ON_CPU,
    CONF_ON_MEMORY,
    CONF_ON_LOCK_WAIT,
    CONF_ON_SLOW_REQUEST,
} conf_occasion;

/* Each list holds shell patterns, for conf_list_passes(). */
typedef struct conf_condition {
    conf_occasion on;
    conf_list service;
    char *threshold;    /* as it was typed; its unit depends on `on` */
    int64_t lasting;    /* cpu: for how long it must be reached */
    conf_list type;     /* exception */
    conf_list route;    /* slow_request */
    conf_list provider; /* event */
    conf_list event;    /* event: names, or ids in decimal */

    /* Once loaded, one of these has the threshold. */
    int64_t duration; /* gc_pause, lock_wait, slow_request */
    uint64_t share;   /* in millionths: of one core for cpu, and of its limit for memory */
    uint64_t size;    /* memory */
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
    {CONF_CONDITION_KEY(section_type, service, patterns, NULL)},                                   \
    {CONF_CONDITION_KEY(section_type, threshold, text, NULL)},                                     \
    {.name = "for", .type = &conf_type_duration, .offset = offsetof(section_type, when.lasting),   \
     .preset = "1s"},                                                                              \
    {CONF_CONDITION_KEY(section_type, type, patterns, NULL)},                                      \
    {CONF_CONDITION_KEY(section_type, route, patterns, NULL)},                                     \
    {CONF_CONDITION_KEY(section_type, provider, patterns, NULL)},                                  \
    {CONF_CONDITION_KEY(section_type, event, patterns, NULL)}
/* clang-format on */

/* For loading: reads the threshold. Refuses a missing `on`, and keys that do not go with it. */
int conf_condition_check(const conf *config, const conf_section *section, conf_condition *when,
                         nt_error *error);

/* For loading: refuses `key` if it is set and `on` is not `occasion`. */
int conf_condition_check_key(const conf_section *section, const conf_condition *when,
                             const char *key, conf_occasion occasion, nt_error *error);
