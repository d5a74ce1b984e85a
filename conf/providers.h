/*
 * Sets of event providers, in dotnet-trace's syntax: Name[:Keywords[:Level[:k=v;k=v]]], separated
 * by commas. A set owns its strings and holds each provider once, in the order of first mention.
 * A zeroed set is empty. After a failure a set is valid, but may hold part of what was added.
 */
#pragma once

#include "lib/base/array.h"
#include "lib/base/buf.h"
#include "lib/base/error.h"

/*
 * No runtime has this provider. It stands for those that tell of requests, calls and database
 * commands, so that they stay apart from any that are asked for by name.
 */
#define CONF_REQUESTS_PROVIDER "Nettraced.Requests"

typedef struct conf_provider {
    char *name;
    uint64_t keywords;
    uint32_t level;
    char *arguments;   /* as the runtime takes them, quotes included; NULL for none */
    bool no_stacks;    /* whether every profile that asks for it has "stacks = no" */
    uint64_t budgeted; /* the keywords that only the built-in profile "default" asks for */
} conf_provider;

/*
 * Whether the provider keeps one state for the whole process, so that the end of any session of it
 * silences the others.
 */
bool conf_provider_is_shared(const conf_provider *provider);

/* Whether it stands for the kernel's CPU samples, which no runtime is asked for. */
bool conf_provider_is_cpu(const conf_provider *provider);

/* Whether it asks for those at the fast rate, which is what level 5 means there. */
bool conf_provider_is_fast_cpu(const conf_provider *provider);

bool conf_provider_is_requests(const conf_provider *provider);

typedef NT_ARRAY(conf_provider) conf_providers;

void conf_providers_deinit(conf_providers *set);

/* Names match in any letter case. NULL if it is not there. */
conf_provider *conf_providers_find(const conf_providers *set, const char *name);

/*
 * Each of these two makes `set` a union: keywords are ORed, the more verbose level stays, and
 * arguments are merged, the later value of a key winning; but two quoted values that both end in a
 * line end are joined. Stacks stay on if either wants them.
 */
int conf_providers_merge(conf_providers *set, const conf_providers *more);
int conf_providers_parse(conf_providers *set, const char *text, nt_error *error);

/* Appends text that parses back to the same set, but for `no_stacks` and `budgeted`. */
void conf_providers_format(const conf_providers *set, nt_buf *out);

/* Whether both ask a runtime for the same, in any order. */
bool conf_providers_equal(const conf_providers *a, const conf_providers *b);

/*
 * -EPERM for keywords that make the application run a full GC, unless `force`. -E2BIG for a set
 * too large for one request to a runtime.
 */
int conf_providers_check(const conf_providers *set, bool force, nt_error *error);
