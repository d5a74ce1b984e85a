/* [discovery]: where processes are looked for, and what is recorded when no target says. */
#include "conf/conf.h"

#include "conf/profile.h"

const char *const conf_rundown_names[] = {"never", "start", "end", "repeat", NULL};

static const conf_key keys[] = {
    {CONF_KEY(conf_discovery, socket_dir, paths, NULL)},
    {CONF_KEY(conf_discovery, diagnostic_port, socket, NULL)},
    {CONF_KEY(conf_discovery, auto_attach, bool, "yes")},
    {CONF_KEY(conf_discovery, old_runtimes, bool, "no")},
    {CONF_KEY(conf_discovery, rundown, choice, "start"), .choices = conf_rundown_names},
    {CONF_KEY(conf_discovery, stack_snapshots, bool, "yes")},
    {CONF_KEY(conf_discovery, allocation_bursts, bool, "yes")},
    {CONF_KEY(conf_discovery, requests, bool, "yes")},
    {CONF_KEY(conf_discovery, profile, list, "default")},
    {CONF_KEY(conf_discovery, providers, providers, NULL)},
    {CONF_KEY(conf_discovery, force, bool, "no")},
    {CONF_KEY(conf_discovery, allow_profiles, list, "default")},
};

static int finish(conf *config, conf_section *section, nt_error *error) {
    conf_discovery *discovery = (conf_discovery *)section;
    conf_layer profile = conf_section_layer(section, "profile");
    conf_layer providers = conf_section_layer(section, "providers");
    int r = conf_profile_check_names(config, section, "allow_profiles", &discovery->allow_profiles,
                                     error);

    if (r < 0)
        return r;
    /* The two keys are one choice, so either, given alone, replaces both of an earlier layer. */
    if (providers > profile && discovery->providers.count > 0)
        nt_strings_deinit(&discovery->profile);
    if (profile > providers)
        conf_providers_deinit(&discovery->providers);
    if (discovery->profile.count == 0 && discovery->providers.count == 0)
        return conf_section_fail(section, "profile", error,
                                 "nothing would be recorded; name a profile or providers, or turn "
                                 "auto_attach off");
    return conf_profile_check_choice(config, section, &discovery->profile, &discovery->providers,
                                     discovery->force, error);
}

const conf_kind conf_discovery_kind = {
    .name = "discovery",
    .size = sizeof(conf_discovery),
    .offset = offsetof(conf, discovery),
    .keys = keys,
    .key_count = NT_COUNT(keys),
    .finish = finish,
};
