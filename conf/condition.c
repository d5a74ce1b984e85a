#include "conf/condition.h"

const char *const conf_occasion_names[] = {
    "gc_pause", "exception", "starvation", "log", "event", "exit", NULL,
};

static const struct {
    const char *key;
    conf_occasion occasion;
} particular_keys[] = {
    {"threshold", CONF_ON_GC_PAUSE},
    {"type", CONF_ON_EXCEPTION},
    {"provider", CONF_ON_EVENT},
    {"event", CONF_ON_EVENT},
};

int conf_condition_check_key(const conf_section *section, const conf_condition *when,
                             const char *key, conf_occasion occasion, nt_error *error) {
    if (when->on == occasion || conf_section_layer(section, key) == CONF_LAYER_DEFAULT)
        return 0;
    return conf_section_fail(section, key, error, "%s goes with 'on = %s', not '%s'; remove it",
                             key, conf_occasion_names[occasion], conf_occasion_names[when->on]);
}

int conf_condition_check(const conf_section *section, const conf_condition *when, nt_error *error) {
    int r = 0;

    if (conf_section_layer(section, "on") == CONF_LAYER_DEFAULT)
        return conf_section_fail(section, NULL, error,
                                 "[%s %s] does not say when; add a line such as 'on = gc_pause'",
                                 section->kind->name, section->name);
    if (when->on == CONF_ON_EVENT && when->provider.count == 0 && when->event.count == 0)
        return conf_section_fail(section, "on", error, "'on = event' needs a provider or an event");
    for (size_t i = 0; i < NT_COUNT(particular_keys) && r >= 0; i++)
        r = conf_condition_check_key(section, when, particular_keys[i].key,
                                     particular_keys[i].occasion, error);
    return r;
}
