#include "conf/profile.h"

#include <strings.h>

#include "lib/base/clock.h"
#include "lib/nettrace/metadata.h"

/* An error message has room for about this much beside its other words. */
#define LISTED_NAMES_MAX_SIZE 240

#define RUNTIME NT_NAME_RUNTIME
#define SAMPLER "Microsoft-DotNETCore-SampleProfiler:0:4"
#define REQUESTS CONF_REQUESTS_PROVIDER ":0x1:4"
#define CPU_SAMPLES NT_NAME_UNIVERSAL_EVENTS

/*
 * The shortest interval that any listener asks for becomes that of all, and stays after it has
 * gone, so ours is long. Level 2 leaves out these providers' other events.
 */
#define COUNTERS_OF(provider) provider ":0:2:EventCounterIntervalSec=60,"
#define EVENT_COUNTERS                                                                             \
    COUNTERS_OF("System.Runtime")                                                                  \
    COUNTERS_OF("System.Net.Http") COUNTERS_OF("Microsoft.AspNetCore.Hosting")

/* A process serves one session of Meters, unless all call themselves SHARED. */
#define SHARED_METERS "System.Diagnostics.Metrics:0x2:4:SessionId=SHARED;ClientId=nettraced;"
#define METERS                                                                                     \
    SHARED_METERS "RefreshInterval=60;"                                                            \
                  "MaxTimeSeries=1000;MaxHistograms=20;Metrics=\"System.Runtime,System.Net.Http,"  \
                  "Microsoft.AspNetCore.Hosting,Microsoft.AspNetCore.Server.Kestrel\""

/* Each route has a histogram for each of its statuses. Npgsql renamed its own in version 10. */
#define ROUTE_METERS                                                                               \
    SHARED_METERS "RefreshInterval=10;MaxTimeSeries=1000;MaxHistograms=200;Metrics=\""             \
                  "Microsoft.AspNetCore.Hosting\\http.server.request.duration,"                    \
                  "System.Net.Http\\http.client.request.duration,"                                 \
                  "Npgsql\\db.client.operation.duration,Npgsql\\db.client.commands.duration\""

/*
 * Every line has its line end, so that the lines of two profiles are joined in a union. A "-"
 * leaves out the properties that are not named.
 */
#define DIAGNOSTIC_EVENTS(lines)                                                                   \
    "Microsoft-Diagnostics-DiagnosticSource:0x2:4:FilterAndPayloadSpecs=\"" lines "\""
#define EF_COMMAND(event, properties)                                                              \
    "Microsoft.EntityFrameworkCore/Microsoft.EntityFrameworkCore.Database.Command." event          \
    ":-" properties "\\n"
#define EF_COMMANDS                                                                                \
    EF_COMMAND("CommandExecuting@Activity2Start",                                                  \
               "Command.CommandText;CommandId;Connection.DataSource")                              \
    EF_COMMAND("CommandExecuted@Activity2Stop", "CommandId;Duration.Ticks")                        \
    EF_COMMAND("CommandError@Activity2Stop", "CommandId;Duration.Ticks")

/*
 * This reads the request's own Activity, since listening to an ActivitySource would change how the
 * application samples.
 */
#define REQUEST_END(event)                                                                         \
    "Microsoft.AspNetCore/Microsoft.AspNetCore.Hosting." event ":-httpContext.Request.Method;"     \
    "httpContext.Request.Path;httpContext.Response.StatusCode;TraceParent=*Activity.Id\\n"

/* .NET 6 gives these keywords to events that have none, and asking for 0 gets none of those. */
#define PLAIN_EVENTS "0xF00000000000:4"

/* Keyword 0x1 of System.Net.Http would add a report of each failure. SqlClient's is commands. */
const char conf_request_providers[] = "Microsoft.AspNetCore.Hosting:" PLAIN_EVENTS ","
                                      "System.Net.Http:" PLAIN_EVENTS ","
                                      "System.Net.NameResolution:" PLAIN_EVENTS ","
                                      "System.Net.Sockets:" PLAIN_EVENTS ","
                                      "Npgsql.Sql:" PLAIN_EVENTS ","
                                      "Microsoft.Data.SqlClient.EventSource:0x1:4";

/* Gives a request's start and stop one activity id, also across awaits. */
#define ACTIVITY_IDS "System.Threading.Tasks.TplEventSource:0x80:4"

/*
 * Only keyword 0x8 carries a message's exception. While the hosting category is on at any level,
 * every request opens a scope and an activity. The filter ignores the word "None", hence its
 * number.
 */
#define APP_LOGS                                                                                   \
    "Microsoft-Extensions-Logging:0x8:4:FilterSpecs=\"UseAppFilters;Microsoft.AspNetCore:Warning;" \
    "Microsoft.AspNetCore.Hosting.Diagnostics:6\""

static const struct built_in {
    const char *name;
    const char *providers;
    bool budgeted;
    bool no_stacks;
} built_ins[] = {
    /*
     * GC 0x1, contention 0x4000, exceptions 0x8000 and threading 0x10000. Wait handles report
     * only at level 5, which would also turn on the GC's allocation ticks, so they are apart.
     */
    {"default", .providers = RUNTIME ":0x1C001:4," CPU_SAMPLES ":0:4," REQUESTS, .budgeted = true},
    {"cpu", .providers = CPU_SAMPLES ":0:5"},
    {"waits", .providers = RUNTIME ":0x40000000000:5"},
    {"sampling", .providers = SAMPLER},
    {"allocations", .providers = RUNTIME ":0x1:5"},
    {"jit", .providers = RUNTIME ":0x18:5"},
    {"counters", .providers = EVENT_COUNTERS METERS},
    {"event-counters", .providers = EVENT_COUNTERS},
    {"meters", .providers = METERS},
    /* Formatted messages, of the categories and levels that the application itself logs. */
    {"logs", .providers = "Microsoft-Extensions-Logging:0x4:4:FilterSpecs=UseAppFilters"},
    {"app-logs", .providers = APP_LOGS, .no_stacks = true},
    {"http", .providers = "Microsoft.AspNetCore.Hosting:" PLAIN_EVENTS
                          ",System.Net.Http:" PLAIN_EVENTS "," ACTIVITY_IDS},
    {"requests", .providers = REQUESTS},
    {"routes", .providers = ROUTE_METERS, .no_stacks = true},
    {"sql", .providers = DIAGNOSTIC_EVENTS(EF_COMMANDS), .no_stacks = true},
    {"trace-ids",
     .providers = DIAGNOSTIC_EVENTS(REQUEST_END("EndRequest") REQUEST_END("UnhandledException")),
     .no_stacks = true},
    /* These are the profiles of dotnet-trace. */
    {"dotnet-common", .providers = RUNTIME ":0x100003801D:4"},
    {"dotnet-sampled-thread-time", .providers = SAMPLER},
    {"gc-verbose", .providers = RUNTIME ":0x8003:5"},
    {"gc-collect", .providers = RUNTIME ":0x1:4," RUNTIME "Private:0x1:4"},
};

static const conf_key keys[] = {
    {CONF_KEY(conf_profile, providers, providers, NULL)},
    {CONF_KEY(conf_profile, profile, list, NULL)},
    {CONF_KEY(conf_profile, duration, duration, NULL), .min = 100 * NT_MILLISECOND},
    {CONF_KEY(conf_profile, every, duration, NULL), .min = NT_SECOND},
    {CONF_KEY(conf_profile, force, bool, "no")},
    {CONF_KEY(conf_profile, stacks, bool, "yes")},
};

const conf_profile *conf_profile_find(const conf *config, const char *name, nt_error *error) {
    const conf_profile *profile = conf_find(config, &conf_profile_kind, name);
    NT_CLEANUP(nt_buf_deinit) nt_buf names = {0};
    conf_guess guess = {.word = name};
    bool too_many = false;

    if (profile)
        return profile;
    while ((profile = conf_next(config, &conf_profile_kind, profile))) {
        conf_guess_offer(&guess, profile->section.name);
        too_many = names.size > LISTED_NAMES_MAX_SIZE;
        if (!too_many)
            nt_buf_printf(&names, "%s%s", names.size ? ", " : "", profile->section.name);
    }
    nt_buf_put_text(&names, too_many ? " and others" : "");
    if (guess.best)
        nt_fail(error, -ENOENT, "there is no profile '%s'; did you mean '%s'? The profiles are %s",
                name, guess.best, nt_buf_text(&names));
    else
        nt_fail(error, -ENOENT, "there is no profile '%.60s'; the profiles are %s", name,
                nt_buf_text(&names));
    return NULL;
}

static bool lists_provider(const char *providers, const char *name) {
    size_t size = strlen(name);

    for (const char *at = providers; *at; at += *at == ',') {
        if (strncmp(at, name, size) == 0 && at[size] == ':')
            return true;
        at += conf_span_until(at, ',');
    }
    return false;
}

bool conf_profile_is_request_provider(const char *name) {
    return lists_provider(conf_request_providers, name);
}

bool conf_profile_knows_provider(const char *name) {
    for (size_t i = 0; i < NT_COUNT(built_ins); i++)
        if (lists_provider(built_ins[i].providers, name))
            return true;
    return conf_profile_is_request_provider(name);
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
            return conf_error_at_key(section, key, -ENOENT, error);
    return 0;
}

static int choice_error(const conf_section *section, int r, nt_error *error) {
    if (r == -EPERM && error)
        nt_fail(error, r, "%s with 'force = yes' under [%s]", error->message, section->kind->name);
    return conf_error_at_key(section, r == -ENOENT ? "profile" : "providers", r, error);
}

int conf_profile_check_choice(const conf *config, const conf_section *section,
                              const conf_list *names, const conf_providers *providers, bool force,
                              nt_error *error) {
    NT_CLEANUP(conf_providers_deinit) conf_providers all = {0};
    int r = combine(config, names, providers, force, &all, error);

    return r < 0 ? choice_error(section, r, error) : 0;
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
static int fill_built_in(conf_profile *profile, const struct built_in *built_in, nt_error *error) {
    NT_CLEANUP(conf_providers_deinit) conf_providers own = {0};

    if (!take_own_name(profile) && (profile->providers.count > 0 || profile->profile.count > 0))
        return 0;
    own = profile->providers;
    profile->providers = (conf_providers){0};

    int r = conf_providers_parse(&profile->providers, built_in->providers, error);
    if (built_in->no_stacks &&
        conf_section_layer(&profile->section, "stacks") == CONF_LAYER_DEFAULT)
        profile->stacks = false;
    for (size_t i = 0; built_in->budgeted && i < profile->providers.count; i++)
        profile->providers.items[i].budgeted = profile->providers.items[i].keywords;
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
            r = fill_built_in((conf_profile *)section, &built_ins[i], error);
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
        return conf_error_at_key(&profile->section, "profile", -ENOENT, error);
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
    for (size_t i = 0; i < all.count && !profile->stacks; i++)
        all.items[i].no_stacks = true;
    conf_providers_deinit(&profile->providers);
    profile->providers = all;
    profile->state = CONF_PROFILE_RESOLVED;
    return r < 0 ? choice_error(section, r, error) : 0;
}

const conf_kind conf_profile_kind = {
    .name = "profile",
    .size = sizeof(conf_profile),
    .named = true,
    .keys = keys,
    .key_count = NT_COUNT(keys),
    .finish = finish,
};
