#include "daemon/process/tables.h"

#include "daemon/base/log.h"
#include "daemon/process/session.h"

/* Taking a smaller one would cost events or names, and free next to nothing. */
#define TABLE_MIN (64 * NT_KIB)

struct table {
    struct app *app;
    struct session *session; /* NULL for the app's methods */
    size_t bytes;
};

static size_t parser_bytes(const struct session *session) {
    return session->source ? nt_parser_memory(nt_source_parser(session->source)) : 0;
}

static size_t all_parser_bytes(const struct app *app) {
    size_t bytes = 0;

    NT_LIST_FOR_EACH (struct session, session, &app->sessions, link)
        bytes += parser_bytes(session);
    return bytes;
}

/* Here a name counts once, however many processes share it. */
static size_t total_bytes(const struct apps *apps) {
    const nt_name_pool *pool = &apps->recorder->merger.names;
    size_t bytes = pool->names.bytes + pool->module_bytes;

    NT_LIST_FOR_EACH (struct app, app, &apps->list, link)
        if (app->process)
            bytes +=
                all_parser_bytes(app) + app->process->symbols.methods.count * sizeof(nt_method);
    return bytes;
}

static uint64_t heaviest_user(const struct apps *apps) {
    NT_CLEANUP(nt_map_deinit) nt_map users = {0};
    nt_map_entry heaviest = {0};

    NT_LIST_FOR_EACH (struct app, app, &apps->list, link) {
        nt_map_entry *user = app->process ? nt_map_insert(&users, app->facts.numbers.uid) : NULL;

        if (!user)
            continue;
        user->number += all_parser_bytes(app) + nt_symbols_memory(&app->process->symbols);
        if (user->number > heaviest.number)
            heaviest = *user;
    }
    return heaviest.key;
}

static void keep_larger(struct table *largest, struct table table) {
    if (table.bytes > largest->bytes)
        *largest = table;
}

static struct table largest_of(const struct apps *apps, uint64_t uid) {
    struct table largest = {.bytes = TABLE_MIN};

    NT_LIST_FOR_EACH (struct app, app, &apps->list, link) {
        if (!app->process || app->facts.numbers.uid != uid)
            continue;
        keep_larger(&largest, (struct table){app, NULL, nt_symbols_memory(&app->process->symbols)});
        NT_LIST_FOR_EACH (struct session, session, &app->sessions, link)
            keep_larger(&largest, (struct table){app, session, parser_bytes(session)});
    }
    return largest;
}

/* The next rundown fills it again, as far as the lower limit lets it. */
static void halve_methods(const struct table *table) {
    nt_symbols *symbols = &table->app->process->symbols;

    app_log(table->app, LOG_WARNING,
            "some of its methods stay unnamed, since all tables together are over [limits] "
            "table_memory");
    nt_symbols_forget(symbols);
    symbols->memory_limit = table->bytes / 2;
    table->app->refresh.needed = table->app->refresh.warned = true;
}

void tables_enforce(struct apps *apps) {
    /* Names that the open file uses outlive their table, so one is all that a tick may take. */
    while (total_bytes(apps) > apps->config->limits->table_memory) {
        struct table table = largest_of(apps, heaviest_user(apps));

        if (table.session) {
            session_cut_off(table.session, "all tables together are over [limits] table_memory");
            continue;
        }
        if (table.app)
            halve_methods(&table);
        return;
    }
}
