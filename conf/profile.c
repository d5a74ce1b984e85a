#include "conf/profile.h"

#include <strings.h>

#include "lib/base/clock.h"
#include "lib/nettrace/metadata.h"

#define RUNTIME NT_NAME_RUNTIME
#define SAMPLER "Microsoft-DotNETCore-SampleProfiler:0:4"

/*
 * The shortest interval that any listener asks for becomes that of all, and stays after it has
 * gone, so ours is long. Level 2 leaves out these providers' other events.
 */
#define EVENT_COUNTERS(provider) provider ":0:2:EventCounterIntervalSec=60,"

/* A process serves one session of Meters, unless all call themselves SHARED. */
#define METERS                                                                                     \
    "System.Diagnostics.Metrics:0x2:4:SessionId=SHARED;ClientId=nettraced;RefreshInterval=60;"     \
    "MaxTimeSeries=1000;MaxHistograms=20;Metrics=\"System.Runtime,System.Net.Http,"                \
    "Microsoft.AspNetCore.Hosting,Microsoft.AspNetCore.Server.Kestrel\""

/* Gives a request's start and stop one activity id, also across awaits. */
#define ACTIVITY_IDS "System.Threading.Tasks.TplEventSource:0x80:4"

static const struct {
    const char *name;
    const char *providers;
} built_ins[] = {
    /*
     * GC 0x1, contention 0x4000, exceptions 0x8000 and threading 0x10000. Wait handles report
     * only at level 5, which would also turn on the GC's allocation ticks, so they are apart.
     */
    {"default", RUNTIME ":0x1C001:4"},
    {"waits", RUNTIME ":0x40000000000:5"},
    {"sampling", SAMPLER},
    {"allocations", RUNTIME ":0x1:5"},
    {"jit", RUNTIME ":0x18:5"},
    {"counters", EVENT_COUNTERS("System.Runtime") EVENT_COUNTERS("System.Net.Http")
                     EVENT_COUNTERS("Microsoft.AspNetCore.Hosting") METERS},
    /* Formatted messages, of the categories and levels that the application itself logs. */
    {"logs", "Microsoft-Extensions-Logging:0x4:4:FilterSpecs=UseAppFilters"},
    {"http", "Microsoft.AspNetCore.Hosting:0:4,System.Net.Http:0:4," ACTIVITY_IDS},
    /* dotnet-trace's. */
    {"dotnet-common", RUNTIME ":0x100003801D:4"},
    {"dotnet-sampled-thread-time", SAMPLER},
    {"gc-verbose", RUNTIME ":0x8003:5"},
    {"gc-collect", RUNTIME ":0x1:4," RUNTIME "Private:0x1:4"},
};

static const conf_key keys[] = {
    {CONF_KEY(conf_profile, providers, providers, NULL)},
    {CONF_KEY(conf_profile, profile, list, NULL)},
    {CONF_KEY(conf_profile, duration, duration, NULL), .min = 100 * NT_MILLISECOND},
    {CONF_KEY(conf_profile, every, duration, NULL), .min = NT_SECOND},
    {CONF_KEY(conf_profile, force, bool, "no")},
};

const conf_profile *conf_profile_find(const conf *config, const char *name, nt_error *error) {
    const conf_profile *profile = conf_find(config, &conf_profile_kind, name);
    conf_guess guess = {.word = name};

    if (profile)
        return profile;
    while ((profile = conf_next(config, &conf_profile_kind, profile)))
        conf_guess_offer(&guess, profile->section.name);
    if (guess.best)
        nt_fail(error, -ENOENT, "there is no profile '%s'; did you mean '%s'?", name, guess.best);
    else
        nt_fail(error, -ENOENT,
                "there is no profile '%.60s'; define it, or see nettraced.conf(5) for the "
                "built-in ones",
                name);
    return NULL;
}

int conf_profile_union(const conf *config, const conf_list *names, conf_providers *out,
                       nt_error *error) {
    for (size_t i = 0; i < names->count; i++) {
        const conf_profile *profile = conf_profile_find(config, names->items[i], error);

        if (!profile)
            return -ENOENT;
        if (conf_providers_merge(out, &profile->providers) < 0)
            return nt_fail_memory(error);
    }
    return 0;
}

/* Profiles have been checked, and forced if need be, so only `own` is checked for its keywords. */
static int combine(const conf *config, const conf_list *names, const conf_providers *own,
                   bool force, conf_providers *out, nt_error *error) {
    int r = conf_providers_check(own, force, error);

    if (r >= 0)
        r = conf_profile_union(config, names, out, error);
    if (r >= 0 && conf_providers_merge(out, own) < 0)
        r = nt_fail_memory(error);
    return r < 0 ? r : conf_providers_check(out, true, error);
}

int conf_profile_resolve(const conf *config, const char *profiles, const char *providers,
                         bool force, conf_providers *out, nt_error *error) {
    NT_CLEANUP(nt_strings_deinit) conf_list names = {0};
    NT_CLEANUP(conf_providers_deinit) conf_providers own = {0};

    if (profiles && conf_list_add_items(&names, profiles) < 0)
        return nt_fail_memory(error);

    int r = providers ? conf_providers_parse(&own, providers, error) : 0;
    return r < 0 ? r : combine(config, &names, &own, force, out, error);
}

int conf_profile_check_names(const conf *config, const conf_section *section, const char *key,
                             const conf_list *names, nt_error *error) {
    for (size_t i = 0; i < names->count; i++)
        if (!conf_profile_find(config, names->items[i], error))
            return conf_section_blame(section, key, -ENOENT, error);
    return 0;
}

static int blame_choice(const conf_section *section, int r, nt_error *error) {
    if (r == -EPERM && error)
        nt_fail(error, r, "%s with 'force = yes' under [%s]", error->message, section->kind->name);
    return conf_section_blame(section, r == -ENOENT ? "profile" : "providers", r, error);
}

int conf_profile_check_choice(const conf *config, const conf_section *section,
                              const conf_list *names, const conf_providers *providers, bool force,
                              nt_error *error) {
    NT_CLEANUP(conf_providers_deinit) conf_providers all = {0};
    int r = combine(config, names, providers, force, &all, error);

    return r < 0 ? blame_choice(section, r, error) : 0;
}

/* Removes the profile's own name from those that it includes. */
static bool take_own_name(conf_profile *profile) {
    conf_list *names = &profile->profile;
    size_t count = names->count;

    names->count = 0;
    for (size_t i = 0; i < count; i++) {
        if (strcasecmp(names->items[i], profile->section.name) == 0)
            free(names->items[i]);
        else
            names->items[names->count++] = names->items[i];
    }
    return names->count < count;
}

/* A section of a built-in's name replaces it, unless it includes itself or lists nothing. */
static int fill_built_in(conf_profile *profile, const char *text, nt_error *error) {
    NT_CLEANUP(conf_providers_deinit) conf_providers own = {0};

    if (!take_own_name(profile) && (profile->providers.count > 0 || profile->profile.count > 0))
        return 0;
    own = profile->providers;
    profile->providers = (conf_providers){0};

    int r = conf_providers_parse(&profile->providers, text, error);
    if (r >= 0 && conf_providers_merge(&profile->providers, &own) < 0)
        return nt_fail_memory(error);
    return r;
}

int conf_profile_add_built_ins(conf *config, nt_error *error) {
    int r = 0;

    for (size_t i = 0; i < NT_COUNT(built_ins) && r >= 0; i++) {
        conf_section *section;

        r = conf_open_section(config, &conf_profile_kind, built_ins[i].name, &section, error);
        if (r >= 0)
            r = fill_built_in((conf_profile *)section, built_ins[i].providers, error);
    }
    return r;
}

static int check_profile(const conf_profile *profile, nt_error *error) {
    const conf_section *section = &profile->section;

    if (strcasecmp(section->name, "off") == 0)
        return conf_section_fail(section, NULL, error,
                                 "'off' means opting out; rename the profile");
    if (profile->providers.count == 0 && profile->profile.count == 0)
        return conf_section_fail(
            section, NULL, error,
            "[profile %s] is empty; give it providers, or a profile to include", section->name);
    if (!profile->duration != !profile->every)
        return conf_section_fail(section, profile->every ? "every" : "duration", error,
                                 "a duty cycle needs both keys, as in duration = 10s, every = 10m");
    if (profile->every && profile->duration >= profile->every)
        return conf_section_fail(section, "duration", error, "duration must be less than every");
    return 0;
}

static int finish(conf *config, conf_section *section, nt_error *error);

static int finish_included(conf *config, conf_profile *profile, const char *name, nt_error *error) {
    conf_profile *included = (conf_profile *)conf_profile_find(config, name, error);

    if (!included)
        return conf_section_blame(&profile->section, "profile", -ENOENT, error);
    if (included->state == CONF_PROFILE_RESOLVING)
        return conf_section_fail(&profile->section, "profile", error,
                                 "profile '%s' includes itself; break the circle here", name);
    if (included->every && !profile->every)
        return conf_section_fail(&profile->section, "profile", error,
                                 "including '%s' would keep it on all the time; name both "
                                 "profiles where they are used",
                                 name);
    return finish(config, &included->section, error);
}

static int finish(conf *config, conf_section *section, nt_error *error) {
    conf_profile *profile = (conf_profile *)section;
    conf_providers all = {0};

    if (profile->state == CONF_PROFILE_RESOLVED)
        return 0;
    profile->state = CONF_PROFILE_RESOLVING;

    int r = check_profile(profile, error);
    for (size_t i = 0; i < profile->profile.count && r >= 0; i++)
        r = finish_included(config, profile, profile->profile.items[i], error);
    if (r < 0)
        return r;

    r = combine(config, &profile->profile, &profile->providers, profile->force, &all, error);
    conf_providers_deinit(&profile->providers);
    profile->providers = all;
    profile->state = CONF_PROFILE_RESOLVED;
    return r < 0 ? blame_choice(section, r, error) : 0;
}

const conf_kind conf_profile_kind = {
    .name = "profile",
    .size = sizeof(conf_profile),
    .named = true,
    .keys = keys,
    .key_count = NT_COUNT(keys),
    .finish = finish,
};
