#include "conf/trigger.h"

#include "conf/profile.h"
#include "lib/base/clock.h"

static const conf_key keys[] = {
    CONF_CONDITION_KEYS(conf_trigger),
    {CONF_KEY(conf_trigger, rate, frequency, "1"), .min = 1},
    {CONF_KEY(conf_trigger, snapshot, bool, "yes")},
    {CONF_KEY(conf_trigger, before, duration, "1m")},
    {CONF_KEY(conf_trigger, after, duration, "10s"), .max = NT_HOUR},
    {CONF_KEY(conf_trigger, profile, list, NULL)},
    {CONF_KEY(conf_trigger, duration, duration, "10s"), .min = 100 * NT_MILLISECOND, .max = NT_DAY},
    {CONF_KEY(conf_trigger, cooldown, duration, "10m"), .min = NT_SECOND},
    {CONF_KEY(conf_trigger, heap_snapshot, bool, "no")},
    {CONF_KEY(conf_trigger, heap_cooldown, duration, "1h"), .min = NT_MINUTE},
};

static int finish(conf *config, conf_section *section, nt_error *error) {
    conf_trigger *trigger = (conf_trigger *)section;
    int r = conf_condition_check(config, section, &trigger->when, error);

    if (r >= 0)
        r = conf_condition_check_key(section, &trigger->when, "rate", CONF_ON_EXCEPTION, error);
    if (r < 0)
        return r;
    if (!trigger->snapshot && !trigger->heap_snapshot && trigger->profile.count == 0)
        return conf_section_fail(section, "snapshot", error,
                                 "[trigger %s] would do nothing; give it a snapshot or a profile",
                                 section->name);
    if (trigger->when.on == CONF_ON_EXIT && trigger->profile.count > 0)
        return conf_section_fail(section, "profile", error,
                                 "a process that has exited cannot be profiled; remove this line");
    if (trigger->when.on == CONF_ON_EXIT && trigger->heap_snapshot)
        return conf_section_fail(section, "heap_snapshot", error,
                                 "a process that has exited has no heap; remove this line");
    r = conf_profile_union(config, &trigger->profile, &trigger->providers, error);
    return r < 0 ? conf_error_at_key(section, "profile", r, error) : 0;
}

static void deinit(conf_section *section) {
    conf_providers_deinit(&((conf_trigger *)section)->providers);
}

const conf_kind conf_trigger_kind = {
    .name = "trigger",
    .size = sizeof(conf_trigger),
    .named = true,
    .keys = keys,
    .key_count = NT_COUNT(keys),
    .finish = finish,
    .deinit = deinit,
};
