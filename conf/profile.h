/*
 * [profile NAME]: a named set of providers, always on or duty-cycled. The built-in profiles are
 * sections of every configuration too, so conf_find() and conf_next() see them.
 */
#pragma once

#include "conf/conf.h"

typedef enum conf_profile_state {
    CONF_PROFILE_UNRESOLVED,
    CONF_PROFILE_RESOLVING,
    CONF_PROFILE_RESOLVED,
} conf_profile_state;

typedef struct conf_profile {
    conf_section section;
    conf_providers providers; /* once loaded, with those of the included profiles */
    conf_list profile;
    int64_t duration; /* on for this long in each `every`; both are 0 for always */
    int64_t every;
    bool force;
    bool stacks;
    conf_profile_state state;
} conf_profile;

extern const conf_kind conf_profile_kind;

/* NULL if there is none; the message then suggests the nearest, and lists those that exist. */
const conf_profile *conf_profile_find(const conf *config, const char *name, nt_error *error);

/*
 * Adds the providers of the profiles in `names` to `out`, whatever their duty cycles, as for a
 * burst. -ENOENT for an unknown name.
 */
int conf_profile_union(const conf *config, const conf_list *names, conf_providers *out,
                       nt_error *error);

/*
 * The same for a request: comma-separated `profiles` and provider syntax, of which either may be
 * NULL. The result has passed conf_providers_check().
 */
int conf_profile_resolve(const conf *config, const char *profiles, const char *providers,
                         bool force, conf_providers *out, nt_error *error);

/* What CONF_REQUESTS_PROVIDER stands for, in provider syntax, and whether that has a provider. */
extern const char conf_request_providers[];
bool conf_profile_is_request_provider(const char *name);

/* Whether a built-in profile has this provider, whose name then cannot be misspelt. */
bool conf_profile_knows_provider(const char *name);

/* The rest is for loading. */
int conf_profile_add_built_ins(conf *config, nt_error *error);

/* Checks that the value of `key` names only profiles that exist. */
int conf_profile_check_names(const conf *config, const conf_section *section, const char *key,
                             const conf_list *names, nt_error *error);

/* Checks the keys `profile`, `providers` and `force` of a section. */
int conf_profile_check_choice(const conf *config, const conf_section *section,
                              const conf_list *names, const conf_providers *providers, bool force,
                              nt_error *error);
