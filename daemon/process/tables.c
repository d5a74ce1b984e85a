#include "daemon/process/tables.h"

#include "daemon/base/log.h"
#include "daemon/process/process.h"

/* Emptying a smaller table would cost events or names, and free next to nothing. */
#define TABLE_MIN (64 * NT_KIB)

struct table {
    struct recording *recording;
    struct feed *feed; /* NULL for the process's methods */
    size_t bytes;
};

/* Here a name counts once, however many processes share it. */
static size_t total_bytes(const struct processes *processes, int64_t time) {
    const nt_name_pool *pool = &processes->recorder->merger.names;
    size_t bytes = pool->names.bytes + pool->module_bytes;

    NT_LIST_FOR_EACH (struct process, process, &processes->list, link) {
        const struct recording *recording = process->recording;

        if (recording)
            bytes += recording_rests(recording, time) ? recording->rest.table_bytes
                                                      : recording_table_bytes(recording);
    }
    return bytes;
}

static uint64_t heaviest_user(const struct processes *processes) {
    NT_CLEANUP(nt_map_deinit) nt_map users = {0};
    nt_map_entry heaviest = {0};

    NT_LIST_FOR_EACH (struct process, process, &processes->list, link) {
        nt_map_entry *user =
            process->recording ? nt_map_insert(&users, process->facts.numbers.uid) : NULL;

        if (!user)
            continue;
        user->number += recording_parser_bytes(process->recording) +
                        nt_symbols_memory(&process->recording->merged->symbols);
        if (user->number > heaviest.number)
            heaviest = *user;
    }
    return heaviest.key;
}

static void keep_larger(struct table *largest, struct table table) {
    if (table.bytes > largest->bytes)
        *largest = table;
}

static struct table largest_of(const struct processes *processes, uint64_t uid) {
    struct table largest = {.bytes = TABLE_MIN};

    NT_LIST_FOR_EACH (struct process, process, &processes->list, link) {
        if (!process->recording || process->facts.numbers.uid != uid)
            continue;
        keep_larger(&largest,
                    (struct table){process->recording, NULL,
                                   nt_symbols_memory(&process->recording->merged->symbols)});
        NT_LIST_FOR_EACH (struct stream, stream, &process->recording->scheduler.streams, link)
            if (stream->feed)
                keep_larger(&largest, (struct table){process->recording, stream->feed,
                                                     feed_memory(stream->feed)});
    }
    return largest;
}

/* Empties a method table, which is then filled again up to half its size. */
static void halve_methods(const struct table *table) {
    nt_symbols *symbols = &table->recording->merged->symbols;

    recording_log(table->recording, LOG_WARNING,
                  "some of its methods stay unnamed, since all tables together are over [limits] "
                  "table_memory");
    nt_symbols_forget(symbols);
    symbols->memory_limit = table->bytes / 2;
    table->recording->feeds.loads_missed = table->recording->warned_full = true;
}

void tables_enforce(struct processes *processes, int64_t time) {
    /*
     * Empty at most one method table per tick: the open file still holds its names, so the total
     * does not fall at once.
     */
    while (total_bytes(processes, time) > processes->config->limits->table_memory) {
        struct table table = largest_of(processes, heaviest_user(processes));

        if (!table.recording)
            return;
        recording_wake(table.recording);
        if (!table.feed) {
            halve_methods(&table);
            return;
        }
        feed_cut_off(table.feed, "all tables together are over [limits] table_memory");
    }
}
