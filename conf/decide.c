/* How one process is recorded: its target, then its environment, then the defaults. */
#include "conf/target.h"

#include <strings.h>

#include "conf/trigger.h"
#include "lib/base/text.h"
#include "lib/nettrace/metadata.h"

#define VARIABLE_MAX_SIZE 1024
#define QUOTED_MAX_SIZE 60

static bool target_matches(const conf_target *target, const conf_process *process) {
    /* Every process has a name for "name = *" to match, even while we do not know it. */
    return conf_list_passes(&target->name, process->name ? process->name : "") &&
           conf_list_passes(&target->unit, process->unit) &&
           (conf_list_passes(&target->user, process->user) ||
            conf_list_passes(&target->user, process->uid)) &&
           conf_list_passes(&target->container, process->container) &&
           conf_list_passes(&target->container_name, process->container_name) &&
           conf_list_passes(&target->image, process->image) &&
           conf_list_passes(&target->pod, process->pod) &&
           conf_list_passes(&target->namespace, process->namespace) &&
           conf_list_passes(&target->workload, process->workload) &&
           conf_list_passes(&target->command_line, process->command_line);
}

static const conf_target *find_target(const conf *config, const conf_process *process) {
    const conf_target *target = NULL;

    do
        target = conf_next(config, &conf_target_kind, target);
    while (target && !target_matches(target, process));
    return target;
}

static bool contains(const conf_list *names, const char *name) {
    for (size_t i = 0; i < names->count; i++)
        if (strcasecmp(names->items[i], name) == 0)
            return true;
    return false;
}

static bool may_choose(const conf *config, const char *name) {
    const conf_profile *profile = conf_profile_find(config, name, NULL);

    return profile && (profile->section.place.layer != CONF_LAYER_DEFAULT ||
                       contains(&config->discovery->allow_profiles, name));
}

static int warn_ignored(conf_decision *out, const char *name) {
    nt_buf text = {0};

    nt_buf_put_text(&text, CONF_PROFILE_VARIABLE " is ignored: '");
    nt_text_printable(&text, nt_text_prefix(nt_span_of(name), QUOTED_MAX_SIZE));
    nt_buf_put_text(&text, "' is neither defined as a [profile] nor listed in allow_profiles");
    out->warning = nt_buf_steal_text(&text);
    return out->warning ? 0 : -ENOMEM;
}

/* Leaves in `requested` the profiles that the process asks for and may have. */
static int read_variable(const conf *config, const char *text, conf_list *requested,
                         conf_decision *out) {
    if (!text)
        return 0;
    if (strlen(text) > VARIABLE_MAX_SIZE)
        return warn_ignored(out, text);

    int r = conf_list_add_items(requested, text);
    if (r >= 0 && contains(requested, "off")) {
        out->verdict = CONF_SKIP_OPTED_OUT;
        nt_strings_deinit(requested);
    }
    for (size_t i = 0; r >= 0 && i < requested->count; i++) {
        if (!may_choose(config, requested->items[i])) {
            r = warn_ignored(out, requested->items[i]);
            nt_strings_deinit(requested);
        }
    }
    return r;
}

static int add_cycle(conf_decision *out, const conf_profile *profile) {
    if (!NT_ARRAY_RESERVE(&out->cycles, out->cycles.count + 1))
        return -ENOMEM;

    conf_cycle *cycle = &out->cycles.items[out->cycles.count++];
    *cycle = (conf_cycle){
        .name = strdup(profile->section.name),
        .duration = profile->duration,
        .every = profile->every,
    };
    return cycle->name ? conf_providers_merge(&cycle->providers, &profile->providers) : -ENOMEM;
}

static int add_choice(const conf *config, const conf_list *names, const conf_providers *providers,
                      conf_decision *out) {
    int r = 0;

    for (size_t i = 0; r >= 0 && i < names->count; i++) {
        const conf_profile *profile = conf_profile_find(config, names->items[i], NULL);

        if (contains(&out->profiles, profile->section.name))
            continue;
        r = nt_strings_add(&out->profiles, nt_span_of(profile->section.name));
        if (r >= 0)
            r = profile->every ? add_cycle(out, profile)
                               : conf_providers_merge(&out->providers, &profile->providers);
    }
    return r < 0 || !providers ? r : conf_providers_merge(&out->providers, providers);
}

/* The profiles that a process asks for replace the default, but only add to a target's choice. */
static int choose_providers(const conf *config, const conf_target *target,
                            const conf_list *requested, conf_decision *out) {
    const conf_discovery *discovery = config->discovery;
    int r = 0;

    if (target && (target->profile.count > 0 || target->providers.count > 0))
        r = add_choice(config, &target->profile, &target->providers, out);
    else if (requested->count == 0)
        r = add_choice(config, &discovery->profile, &discovery->providers, out);
    return r < 0 ? r : add_choice(config, requested, NULL, out);
}

static uint64_t find_budgeted_keywords(const conf_decision *decision) {
    uint64_t budgeted = 0;
    uint64_t named = 0;

    for (size_t i = 0; i <= decision->cycles.count; i++) {
        const conf_providers *set =
            i == 0 ? &decision->providers : &decision->cycles.items[i - 1].providers;
        const conf_provider *runtime = conf_providers_find(set, NT_NAME_RUNTIME);

        if (runtime) {
            budgeted |= runtime->budgeted;
            named |= runtime->keywords & ~runtime->budgeted;
        }
    }
    return budgeted & ~named;
}

static int give_verdict(const conf *config, const conf_target *target, conf_decision *out) {
    nt_buf reason = {0};

    if (out->verdict == CONF_SKIP_OPTED_OUT) {
        nt_buf_put_text(&reason, "opted out by " CONF_PROFILE_VARIABLE "=off");
    } else if (target && !target->record) {
        out->verdict = CONF_SKIP_TARGET;
        nt_buf_printf(&reason, "opted out by [target %s]", target->section.name);
    } else if (!config->discovery->auto_attach) {
        out->verdict = CONF_SKIP_NO_AUTO_ATTACH;
        nt_buf_put_text(&reason, "auto_attach is off");
    } else if (target) {
        nt_buf_printf(&reason, "matches [target %s]", target->section.name);
    } else {
        nt_buf_put_text(&reason, "recorded by default");
    }
    out->reason = nt_buf_steal_text(&reason);
    return out->reason ? 0 : -ENOMEM;
}

static int give_names(const conf_target *target, const conf_process *process, conf_decision *out) {
    const char *service = target && target->service ? target->service : process->name;

    out->service = nt_text_copy(nt_span_of(service && *service ? service : "unknown"));
    out->target = target ? strdup(target->section.name) : NULL;
    return !out->service || (target && !out->target) ? -ENOMEM : 0;
}

int conf_decide(const conf *config, const conf_process *process, conf_decision *out) {
    NT_CLEANUP(nt_strings_deinit) conf_list requested = {0};
    const conf_target *target = find_target(config, process);
    const conf_target defaults = conf_target_defaults(config);
    const conf_target *settings = target ?: &defaults;

    *out = (conf_decision){
        .buffer_size = settings->buffer_size,
        .rate = settings->rate,
        .exception_rate = settings->exception_rate,
        .old_runtimes = settings->old_runtimes,
        .rundown = settings->rundown,
        .cpu_samples = settings->cpu_samples,
        .requests = settings->requests,
        .request_privacy = {settings->request_paths, settings->statements},
        .cpu_budget = settings->cpu_budget,
        .memory_budget = settings->memory_budget,
    };

    int r = read_variable(config, process->profile_variable, &requested, out);
    if (r >= 0)
        r = choose_providers(config, target, &requested, out);
    if (r >= 0) {
        out->budgeted_keywords = find_budgeted_keywords(out);

        /* These two come with the profile "default", and not with any other choice. */
        out->stack_snapshots = out->budgeted_keywords && settings->stack_snapshots;
        out->allocation_bursts = out->budgeted_keywords && settings->allocation_bursts;
        r = give_verdict(config, target, out);
    }
    if (r >= 0)
        r = give_names(target, process, out);
    if (r < 0)
        conf_decision_deinit(out);
    return r;
}

void conf_decision_deinit(conf_decision *decision) {
    for (size_t i = 0; i < decision->cycles.count; i++) {
        free(decision->cycles.items[i].name);
        conf_providers_deinit(&decision->cycles.items[i].providers);
    }
    free(decision->cycles.items);
    conf_providers_deinit(&decision->providers);
    nt_strings_deinit(&decision->profiles);
    free(decision->reason);
    free(decision->warning);
    free(decision->target);
    free(decision->service);
    *decision = (conf_decision){0};
}

/* `samples = no` does not stop CPU samples that are the only provider, or at the fast rate. */
static bool has_cpu(const conf_providers *providers, bool samples) {
    const conf_provider *cpu = conf_providers_find(providers, NT_NAME_UNIVERSAL_EVENTS);

    return cpu && (samples || providers->count == 1 || conf_provider_is_fast_cpu(cpu));
}

static bool choice_has_cpu(const conf *config, const conf_list *names,
                           const conf_providers *providers, bool samples) {
    for (size_t i = 0; i < names->count; i++)
        if (has_cpu(&conf_profile_find(config, names->items[i], NULL)->providers, samples))
            return true;
    return has_cpu(providers, samples);
}

bool conf_asks_for_cpu(const conf *config) {
    const conf_discovery *discovery = config->discovery;

    for (const conf_target *each = NULL; (each = conf_next(config, &conf_target_kind, each));) {
        bool chooses = each->profile.count > 0 || each->providers.count > 0;

        if (each->record &&
            choice_has_cpu(config, chooses ? &each->profile : &discovery->profile,
                           chooses ? &each->providers : &discovery->providers, each->cpu_samples))
            return true;
    }
    for (const conf_trigger *each = NULL; (each = conf_next(config, &conf_trigger_kind, each));)
        if (has_cpu(&each->providers, config->cpu->samples))
            return true;
    return choice_has_cpu(config, &discovery->profile, &discovery->providers, config->cpu->samples);
}
