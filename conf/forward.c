#include "conf/forward.h"

static const char *const priorities[] = {
    "emerg", "alert", "crit", "err", "warning", "notice", "info", "debug", NULL,
};

static const conf_key keys[] = {
    CONF_CONDITION_KEYS(conf_forward),
    {CONF_KEY(conf_forward, priority, choice, "info"), .choices = priorities},
    {CONF_KEY(conf_forward, stacks, bool, "yes")},
    {CONF_KEY(conf_forward, rate, frequency, "10"), .min = 1, .max = 100000},
    {CONF_KEY(conf_forward, burst, count, "100"), .min = 1, .max = 100000},
};

static int finish(conf *config, conf_section *section, nt_error *error) {
    return conf_condition_check(config, section, &((conf_forward *)section)->when, error);
}

const conf_kind conf_forward_kind = {
    .name = "forward",
    .size = sizeof(conf_forward),
    .named = true,
    .keys = keys,
    .key_count = NT_COUNT(keys),
    .finish = finish,
};
