/* The sections of a configuration, and finding them. */
#include "conf/conf.h"

#include <ctype.h>
#include <strings.h>

#include "conf/forward.h"
#include "conf/profile.h"
#include "conf/ship.h"
#include "conf/target.h"
#include "conf/trigger.h"

#define SECTIONS_MAX 2000
#define NAME_MAX_LENGTH 40

/* Profiles come first, because other sections refer to them. */
const conf_kind *const conf_kinds[] = {
    &conf_profile_kind,
    &conf_output_kind,
    &conf_discovery_kind,
    &conf_limits_kind,
    &conf_cpu_kind,
    &conf_labels_kind,
    &conf_metrics_kind,
    &conf_control_kind,
    &conf_target_kind,
    &conf_trigger_kind,
    &conf_forward_kind,
    &conf_ship_kind,
    /* A NULL ends the list. */
    NULL,
};

void conf_free(conf *config) {
    if (!config)
        return;
    while (config->first) {
        conf_section *section = config->first;

        config->first = section->next;
        conf_section_free(section);
    }
    nt_strings_deinit(&config->files);
    nt_strings_deinit(&config->flags);
    nt_strings_deinit(&config->warnings);
    free(config);
}

const void *conf_next(const conf *config, const conf_kind *kind, const void *previous) {
    const conf_section *section = previous ? ((const conf_section *)previous)->next : config->first;

    while (section && section->kind != kind)
        section = section->next;
    return section;
}

static conf_section *find(const conf *config, const conf_kind *kind, const char *name) {
    for (conf_section *section = config->first; section; section = section->next)
        if (section->kind == kind && (!name || strcasecmp(section->name, name) == 0))
            return section;
    return NULL;
}

const void *conf_find(const conf *config, const conf_kind *kind, const char *name) {
    return find(config, kind, name);
}

int conf_open_section(conf *config, const conf_kind *kind, const char *name, conf_section **out,
                      nt_error *error) {
    *out = find(config, kind, name);
    if (*out)
        return 0;

    int r = conf_section_new(out, kind, name, error);
    if (r < 0)
        return r;
    *(config->last ? &config->last->next : &config->first) = *out;
    config->last = *out;
    config->section_count++;
    if (!kind->named)
        memcpy((char *)config + kind->offset, out, sizeof(void *));
    return 0;
}

static const conf_kind *find_kind(const char *word, nt_error *error) {
    conf_guess guess = {.word = word};

    for (const conf_kind *const *kind = conf_kinds; *kind; kind++) {
        if (conf_same_word((*kind)->name, word))
            return *kind;
        conf_guess_offer(&guess, (*kind)->name);
    }
    if (guess.best)
        nt_fail(error, -EINVAL, "there is no section [%s]; did you mean [%s]?", word, guess.best);
    else
        nt_fail(error, -EINVAL, "there is no section [%s]; nettraced.conf(5) lists them", word);
    return NULL;
}

/* Names end up in file names, metrics and messages. */
static int check_name(const conf_kind *kind, const char *name, nt_error *error) {
    bool plain = isalnum((unsigned char)*name) && strlen(name) <= NAME_MAX_LENGTH;

    if (!kind->named)
        return *name ? nt_fail(error, -EINVAL, "[%s] takes no name; remove '%s'", kind->name, name)
                     : 0;
    if (!*name)
        return nt_fail(error, -EINVAL, "this section needs a name: [%s NAME]", kind->name);
    for (const char *at = name; *at; at++)
        plain = plain && (isalnum((unsigned char)*at) || strchr("-_.", *at));
    if (!plain)
        return nt_fail(error, -EINVAL,
                       "'%s' cannot name a section; use up to %d letters, digits, '-', '_' and '.'",
                       name, NAME_MAX_LENGTH);
    return 0;
}

int conf_open_header(conf *config, char *header, conf_place place, conf_section **out,
                     nt_error *error) {
    char *word = conf_trim(header);
    char *name = word + strcspn(word, CONF_BLANKS ":.");

    if (*name)
        *name++ = '\0';
    name = conf_unquote(conf_trim(name));

    const conf_kind *kind = find_kind(word, error);
    int r = kind ? check_name(kind, name, error) : -EINVAL;
    if (r < 0)
        return r;
    if (config->section_count >= SECTIONS_MAX)
        return nt_fail(error, -E2BIG, "there are more than %d sections", SECTIONS_MAX);
    r = conf_open_section(config, kind, kind->named ? name : NULL, out, error);
    if (r < 0)
        return r;
    if (kind->named && place.layer == CONF_LAYER_FILE && (*out)->place.source == place.source)
        return nt_fail(error, -EINVAL, "[%s %s] is already on line %u; rename one, or join them",
                       kind->name, name, (*out)->place.line);
    (*out)->place = place;
    return 0;
}
