#include "conf/target.h"

#include "conf/patterns.h"

static const conf_key keys[] = {
    {CONF_KEY(conf_target, name, patterns, NULL)},
    {CONF_KEY(conf_target, unit, patterns, NULL)},
    {CONF_KEY(conf_target, user, patterns, NULL)},
    {CONF_KEY(conf_target, container, patterns, NULL)},
    {CONF_KEY(conf_target, container_name, patterns, NULL)},
    {CONF_KEY(conf_target, image, patterns, NULL)},
    {CONF_KEY(conf_target, pod, patterns, NULL)},
    {CONF_KEY(conf_target, namespace, patterns, NULL)},
    {CONF_KEY(conf_target, workload, patterns, NULL)},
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
    {CONF_KEY(conf_target, cpu_budget, share, NULL), .min = CONF_CPU_BUDGET_MIN,
     .max = CONF_CPU_BUDGET_MAX, .can_be_off = true, .refuses_zero = true},
    {CONF_KEY(conf_target, memory_budget, size, NULL), .min = CONF_MEMORY_BUDGET_MIN,
     .can_be_off = true, .refuses_zero = true},
    {CONF_KEY(conf_target, old_runtimes, bool, NULL)},
    {CONF_KEY(conf_target, rundown, choice, NULL), .choices = conf_rundown_names},
    {CONF_KEY(conf_target, stack_snapshots, bool, NULL)},
    {CONF_KEY(conf_target, allocation_bursts, bool, NULL)},
    {CONF_KEY(conf_target, cpu_samples, bool, NULL)},
    {CONF_KEY(conf_target, requests, bool, NULL)},
    {CONF_KEY(conf_target, request_paths, choice, NULL), .choices = conf_text_policy_names},
    {CONF_KEY(conf_target, statements, choice, NULL), .choices = conf_text_policy_names},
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
    if (conf_section_layer(section, "rundown") == CONF_LAYER_DEFAULT)
        target->rundown = config->discovery->rundown;
    if (conf_section_layer(section, "stack_snapshots") == CONF_LAYER_DEFAULT)
        target->stack_snapshots = config->discovery->stack_snapshots;
    if (conf_section_layer(section, "allocation_bursts") == CONF_LAYER_DEFAULT)
        target->allocation_bursts = config->discovery->allocation_bursts;
    if (conf_section_layer(section, "cpu_budget") == CONF_LAYER_DEFAULT)
        target->cpu_budget = config->limits->cpu_budget;
    if (conf_section_layer(section, "memory_budget") == CONF_LAYER_DEFAULT)
        target->memory_budget = config->limits->memory_budget;
    if (conf_section_layer(section, "cpu_samples") == CONF_LAYER_DEFAULT)
        target->cpu_samples = config->cpu->samples;
    if (conf_section_layer(section, "requests") == CONF_LAYER_DEFAULT)
        target->requests = config->discovery->requests;
    if (conf_section_layer(section, "request_paths") == CONF_LAYER_DEFAULT)
        target->request_paths = config->output->request_paths;
    if (conf_section_layer(section, "statements") == CONF_LAYER_DEFAULT)
        target->statements = config->output->statements;
}

static int finish(conf *config, conf_section *section, nt_error *error) {
    conf_target *target = (conf_target *)section;
    size_t patterns = target->name.count + target->unit.count + target->user.count +
                      target->container.count + target->container_name.count + target->image.count +
                      target->pod.count + target->namespace.count + target->workload.count +
                      target->command_line.count;

    if (patterns == 0)
        return conf_section_fail(section, NULL, error,
                                 "[target %s] matches nothing; give it a name, unit, user, "
                                 "container, container_name, image, pod, namespace, workload or "
                                 "command_line (name = * matches all)",
                                 section->name);
    /* "profile = off" opts out, as it does in the environment variable. */
    if (target->profile.count == 1 && conf_same_word(target->profile.items[0], "off")) {
        nt_strings_deinit(&target->profile);
        target->record = false;
    }
    if (conf_patterns_add_process_names(&target->name) < 0)
        return nt_fail_memory(error);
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
