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

conf_target conf_target_defaults(const conf *config) {
    return (conf_target){
        .buffer_size = config->limits->buffer_size,
        .rate = config->limits->rate,
        .exception_rate = config->limits->exception_rate,
        .cpu_budget = config->limits->cpu_budget,
        .memory_budget = config->limits->memory_budget,
        .old_runtimes = config->discovery->old_runtimes,
        .rundown = config->discovery->rundown,
        .stack_snapshots = config->discovery->stack_snapshots,
        .allocation_bursts = config->discovery->allocation_bursts,
        .cpu_samples = config->cpu->samples,
        .requests = config->discovery->requests,
        .request_paths = config->output->request_paths,
        .statements = config->output->statements,
    };
}

#define INHERITED(key) #key, offsetof(conf_target, key), sizeof(((conf_target *)NULL)->key)

static void inherit(conf_target *target, const conf *config) {
    static const struct {
        const char *key;
        size_t offset, size;
    } rows[] = {
        {INHERITED(buffer_size)},       {INHERITED(rate)},
        {INHERITED(exception_rate)},    {INHERITED(cpu_budget)},
        {INHERITED(memory_budget)},     {INHERITED(old_runtimes)},
        {INHERITED(rundown)},           {INHERITED(stack_snapshots)},
        {INHERITED(allocation_bursts)}, {INHERITED(cpu_samples)},
        {INHERITED(requests)},          {INHERITED(request_paths)},
        {INHERITED(statements)},
    };
    const conf_target defaults = conf_target_defaults(config);

    for (size_t i = 0; i < NT_COUNT(rows); i++)
        if (conf_section_layer(&target->section, rows[i].key) == CONF_LAYER_DEFAULT)
            memcpy((char *)target + rows[i].offset, (const char *)&defaults + rows[i].offset,
                   rows[i].size);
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
