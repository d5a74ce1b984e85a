#include "conf/condition.h"

#include <stdio.h>

#include "conf/target.h"

const char *const conf_occasion_names[] = {
    "gc_pause", "exception", "starvation", "log",          "event", "exit",
    "cpu",      "memory",    "lock_wait",  "slow_request", NULL,
};

static const struct {
    const char *key;
    conf_occasion occasion;
} particular_keys[] = {
    {"for", CONF_ON_CPU},        {"type", CONF_ON_EXCEPTION}, {"route", CONF_ON_SLOW_REQUEST},
    {"provider", CONF_ON_EVENT}, {"event", CONF_ON_EVENT},
};

int conf_condition_check_key(const conf_section *section, const conf_condition *when,
                             const char *key, conf_occasion occasion, nt_error *error) {
    if (when->on == occasion || conf_section_layer(section, key) == CONF_LAYER_DEFAULT)
        return 0;
    return conf_section_fail(section, key, error, "%s goes with 'on = %s', not '%s'; remove it",
                             key, conf_occasion_names[occasion], conf_occasion_names[when->on]);
}

static int read_threshold(const conf_section *section, conf_condition *when, nt_error *error) {
    bool is_time = when->on == CONF_ON_GC_PAUSE || when->on == CONF_ON_LOCK_WAIT ||
                   when->on == CONF_ON_SLOW_REQUEST;
    char preset[sizeof("500ms")];
    conf_key key = {.min = !is_time};
    conf_value value = {.key = &key, .text = when->threshold ?: preset};
    int r;

    if (!is_time && when->on != CONF_ON_CPU && when->on != CONF_ON_MEMORY) {
        if (!when->threshold)
            return 0;
        return conf_section_fail(section, "threshold", error,
                                 "threshold goes with 'on = gc_pause', 'lock_wait', "
                                 "'slow_request', 'cpu' or 'memory', not '%s'; remove it",
                                 conf_occasion_names[when->on]);
    }
    snprintf(preset, sizeof(preset), "%s", is_time ? "500ms" : "90%");
    if (is_time) {
        r = conf_type_duration.parse(&value, &when->duration, error);
    } else if (when->on == CONF_ON_CPU || strchr(value.text, '%')) {
        key.max = when->on == CONF_ON_CPU ? 0 : 100 * CONF_PERCENT;
        r = conf_type_share.parse(&value, &when->share, error);
    } else {
        /*
         * A bare "80" is surely meant as a percentage or as megabytes, so it is refused as too
         * little.
         */
        key.min = NT_MIB;
        r = conf_type_size.parse(&value, &when->size, error);
    }
    if (r >= 0)
        return 0;
    return conf_error_at_key(section, "threshold", nt_error_prefix(error, r, "threshold"), error);
}

static bool stores_any_path(const conf *config) {
    for (const conf_target *each = NULL; (each = conf_next(config, &conf_target_kind, each));)
        if (each->request_paths != NT_TEXT_DROP)
            return true;
    return config->output->request_paths != NT_TEXT_DROP;
}

int conf_condition_check(const conf *config, const conf_section *section, conf_condition *when,
                         nt_error *error) {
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
    if (r >= 0 && when->route.count > 0 && !stores_any_path(config))
        return conf_section_fail(section, "route", error,
                                 "no request has a route with 'request_paths = drop'; remove one");
    return r < 0 ? r : read_threshold(section, when, error);
}
