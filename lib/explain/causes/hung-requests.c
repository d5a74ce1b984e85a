/* Requests got no answer, and nothing else accounts for that. */
#include <fnmatch.h>
#include <stdio.h>

#include "lib/explain/cause.h"

/* So many must hang on a route that used to answer, on a new one, and where nothing came before. */
#define KNOWN_MIN 2
#define NEW_MIN 3
#define ALL_ALONG_MIN 20

#define AGE_MIN 5.0

/* No event tells a WebSocket or a long poll from a request that hangs, but a path often does. */
static const char *const lasting_words[] = {"ws",     "wss",     "*socket",  "*sockets", "*hub",
                                            "hubs",   "stream*", "*poll",    "*polling", "events",
                                            "sse",    "watch",   "subscri*", "live",     "feed",
                                            "notif*", "chat",    "blazor",   "listen",   "updates"};

/* Only whole words count, since "/deliveries" has nothing to do with "live". */
static bool sounds_lasting(const char *route) {
    char words[NT_ROUTE_SIZE_MAX + 1];
    char *rest = words;

    snprintf(words, sizeof(words), "%s", route);
    for (const char *word; (word = strsep(&rest, " /._-"));)
        for (size_t i = 0; i < NT_COUNT(lasting_words); i++)
            if (fnmatch(lasting_words[i], word, FNM_CASEFOLD) == 0)
                return true;
    return false;
}

static bool hangs(const nt_scene *scene, const nt_tally *hung) {
    const nt_tally *usual = nt_sum_find(&scene->normal, NT_BY_ROUTE, hung->name);
    const nt_tally *ended = nt_sum_find(&scene->during, NT_BY_ROUTE, hung->name);

    if (hung->most < AGE_MIN || !nt_signs_is_hanging(hung, &scene->normal))
        return false;
    if (usual->count >= NEW_MIN)
        return hung->count >= KNOWN_MIN || hung->most >= 6 * AGE_MIN;
    if (sounds_lasting(hung->name))
        return false;

    /* Connections that are meant to last come with the load, and do not keep piling up. */
    if (scene->absolute)
        return !ended->name && hung->flagged >= ALL_ALONG_MIN &&
               nt_tally_mean(hung) < 0.7 * nt_seconds(nt_length(scene->span));
    if (!nt_signs_knows_load(&scene->during, &scene->normal) &&
        nt_sum_total(&scene->during, NT_BY_ROUTE).count > 2 * hung->count)
        return false;
    return hung->flagged + ended->flagged >= NT_MAX(NEW_MIN, hung->count / 2);
}

static bool judge(const nt_scene *scene, nt_case *found) {
    const nt_tally *worst = NULL;

    for (const nt_tally *hung = NULL; (hung = nt_sum_next(&scene->during, NT_BY_HUNG, hung));)
        if (hangs(scene, hung) && (!worst || hung->count > worst->count))
            worst = hung;
    if (!worst)
        return false;

    const nt_tally *usual = nt_sum_find(&scene->normal, NT_BY_ROUTE, worst->name);
    double threads;
    const nt_tally *site = nt_scene_riser(scene, NT_BY_OTHER_WAIT, NT_LOOKS, &threads);
    found->incident.culprit = found->incident.route = worst->name;
    nt_case_say(found, "%.0f %s for %s hung, for up to %s", worst->count,
                worst->count < 1.5 ? "request" : "requests", worst->name,
                nt_say_time(worst->most).text);
    if (site && threads >= 2) {
        found->incident.stack = site->stack;
        nt_case_say(found, ", with threads blocked in %s", site->name);
    } else {
        nt_case_doubt(found, "No event or stack says what they waited for, as when code "
                             "awaits a task, a semaphore or a channel. 'nettrace heap' shows the "
                             "async methods that are waiting.");
    }
    nt_case_say(found, ".");
    nt_case_note(found, "%.0f of them had not ended when they were last seen.", worst->flagged);
    if (usual->name)
        nt_case_note(found, "Normally it answered within %s.", nt_say_time(usual->most).text);
    else
        nt_case_note(found, "The route was not seen before, so it may be meant to stay open.");
    return true;
}

const nt_cause nt_cause_hung_requests = {
    .view = "requests",
    .gravity = 42,
    .explains = NT_KIND(unexplained) | NT_KIND(blocked_pool),
    .signs = NT_SIGN(NT_SIGN_HUNG),
    .judge = judge,
};
