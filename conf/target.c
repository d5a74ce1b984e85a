#include "conf/target.h"

static const conf_key keys[] = {
    {CONF_KEY(conf_target, name, list, NULL)},
    {CONF_KEY(conf_target, unit, list, NULL)},
    {CONF_KEY(conf_target, user, list, NULL)},
    {CONF_KEY(conf_target, container, list, NULL)},
    {CONF_KEY(conf_target, command_line, lines, NULL)},
    {CONF_KEY(conf_target, record, bool, "yes")},
    {CONF_KEY(conf_target, service, text, NULL)},
    {CONF_KEY(conf_target, profile, list, NULL)},
    {CONF_KEY(conf_target, providers, providers, NULL)},
    {CONF_KEY(conf_target, force, bool, "no")},
    {CONF_KEY(conf_target, buffer_size, size, NULL), .min = CONF_BUFFER_SIZE_MIN,
     .max = CONF_BUFFER_SIZE_MAX},
    {CONF_KEY(conf_target, rate, rate, NULL), .min = CONF_RATE_MIN, .can_be_off = true},
    {CONF_KEY(conf_target, exception_rate, rate, NULL), .min = CONF_RATE_MIN, .can_be_off = true},
    {CONF_KEY(conf_target, old_runtimes, bool, NULL)},
};

static void inherit(conf_target *target, const conf *config) {
    const conf_section *section = &target->section;

    if (conf_section_layer(section, "buffer_size") == CONF_LAYER_DEFAULT)
        target->buffer_size = config->limits->buffer_size;
    if (conf_section_layer(section, "rate") == CONF_LAYER_DEFAULT)
        target->rate = config->limits->rate;
    if (conf_section_layer(section, "exception_rate") == CONF_LAYER_DEFAULT)
        target->exception_rate = config->limits->exception_rate;
    if (conf_section_layer(section, "old_runtimes") == CONF_LAYER_DEFAULT)
        target->old_runtimes = config->discovery->old_runtimes;
}

static int finish(conf *config, conf_section *section, nt_error *error) {
    conf_target *target = (conf_target *)section;
    size_t patterns = target->name.count + target->unit.count + target->user.count +
                      target->container.count + target->command_line.count;

    if (patterns == 0)
        return conf_section_fail(section, NULL, error,
                                 "[target %s] matches nothing; give it a name, unit, user, "
                                 "container or command_line (name = * matches all)",
                                 section->name);
    /* As in the environment variable. */
    if (target->profile.count == 1 && conf_same_word(target->profile.items[0], "off")) {
        nt_strings_deinit(&target->profile);
        target->record = false;
    }
    inherit(target, config);
    return conf_profile_check_choice(config, section, &target->profile, &target->providers,
                                     target->force, error);
}

const conf_kind conf_target_kind = {
    .name = "target",
    .size = sizeof(conf_target),
    .named = true,
    .keys = keys,
    .key_count = NT_COUNT(keys),
    .finish = finish,
};
