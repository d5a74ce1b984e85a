#include "daemon/process/refresh.h"

#include "daemon/base/log.h"
#include "daemon/base/now.h"
#include "lib/decode/ids.h"

/*
 * Loader, JIT, and the entry points of precompiled code. Loads carry names only at level 5, which
 * together with the GC keyword would turn on allocation ticks: hence a session of its own.
 */
#define NAMES_KEYWORDS UINT64_C(0x2000000018)

/* A runtime is left to finish starting first. */
#define AGE_MIN (500 * NT_MILLISECOND)
#define STAGGER (50 * NT_MILLISECOND)

/* The pause doubles from the first of these, up to what keeps rundowns under 1% of the time. */
#define PAUSE_FIRST NT_SECOND
#define PAUSE_SETTLED (30 * NT_SECOND)
#define PAUSE_PER_DURATION 100
#define PAUSE_MAX (10 * NT_MINUTE)
#define DOUBLINGS_MAX 10

#define IMAGES_PAUSE (250 * NT_MILLISECOND)

/* The whole rundown must fit, and the runtime takes only as much as it fills. */
#define BUFFER_SIZE (256 * NT_MIB)
#define BUFFER_SHARE_OF_ROOM 4

static char runtime_name[] = NT_NAME_RUNTIME;
static char silent_name[] = NT_NAME_EVENTPIPE;

struct session_plan refresh_names_plan(void) {
    static conf_provider provider = {runtime_name, NAMES_KEYWORDS, NT_LEVEL_VERBOSE, NULL};

    return (struct session_plan){
        .kind = SESSION_NAMES, .name = "names", .providers = {&provider, 1, 1}};
}

static void begin(struct app *app, int64_t time) {
    /* A session must have a provider. This one says next to nothing. */
    static conf_provider provider = {.name = silent_name};
    struct session_plan plan = {
        .kind = SESSION_SNAPSHOT,
        .name = "rundown",
        .providers = {&provider, 1, 1},
        .buffer_size = NT_MIN(BUFFER_SIZE, app->facts.numbers.memory_room / BUFFER_SHARE_OF_ROOM),
    };

    if (session_new(app, &plan) < 0)
        return;
    nt_symbols_refresh_begin(&app->process->symbols);
    app->refresh.needed = false;
    app->refresh.began = time;
    app->refresh.allowed = INT64_MAX;
    app->apps->next_refresh = time + STAGGER;
}

/* An entry point names no module. Where the files lie must be known before the process dies. */
static void ask_for_images(struct app *app, int64_t time) {
    if (app->refresh.images_known || time < app->refresh.images_allowed)
        return;
    app->refresh.images_known = true;
    app->refresh.images_allowed = time + IMAGES_PAUSE;
    link_ask(app->apps->link, MESSAGE_ASK_IMAGES, app->number);
}

void refresh_reset(struct app *app, const conf_providers *stopped) {
    if (conf_providers_find(stopped, runtime_name))
        app->refresh.reset_owed = true;
}

static int begin_reset(struct app *app) {
    static conf_provider provider = {.name = runtime_name, .level = NT_LEVEL_CRITICAL};

    return session_new(app, &(struct session_plan){.kind = SESSION_SNAPSHOT,
                                                   .name = "reset",
                                                   .providers = {&provider, 1, 1},
                                                   .resets = true});
}

void refresh_tick(struct app *app, int64_t time) {
    const nt_symbols *symbols = &app->process->symbols;

    if (symbols->full && !app->refresh.warned)
        app_log(app, LOG_WARNING,
                "it has more methods than [limits] source_memory allows, so some stay unnamed");
    app->refresh.warned |= symbols->full;
    ask_for_images(app, time);
    if (app->refresh.reset_owed && begin_reset(app) == 0)
        app->refresh.reset_owed = false;
    if ((app->refresh.needed || (symbols->wanted && !symbols->full)) && app->announced &&
        time >= app->refresh.allowed && time >= app->apps->next_refresh &&
        time - app->started >= AGE_MIN)
        begin(app, time);
}

void refresh_done(struct app *app, bool complete) {
    struct refresh *refresh = &app->refresh;
    int64_t time = now();
    int64_t took = NT_MIN(time - refresh->began, PAUSE_MAX / PAUSE_PER_DURATION);
    int64_t settled = complete ? NT_MAX(took * PAUSE_PER_DURATION, PAUSE_SETTLED) : PAUSE_MAX;

    refresh->allowed = time + NT_MIN(PAUSE_FIRST << NT_MIN(refresh->count, DOUBLINGS_MAX), settled);
    refresh->count++;
    nt_symbols_refresh_end(&app->process->symbols, complete);
    spool_catch_up(&app->apps->recorder->spool, app->process);
}
