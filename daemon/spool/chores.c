#include "daemon/spool/chores.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "daemon/base/now.h"
#include "daemon/spool/folder.h"
#include "daemon/spool/hosts.h"
#include "lib/store/compress.h"
#include "lib/store/file.h"
#include "lib/store/listing.h"

#define COMPRESS_TIME_MAX NT_SECOND

struct round {
    struct chores *chores;
    int fd;
    nt_spool_listing listing;
    struct hosts hosts;
    NT_ARRAY(struct holding) holdings;
    nt_receipts *receipts; /* for each destination */
    uint64_t open_bytes;
};

static void note(struct round *round, int r, const char *verb, const char *name) {
    if (r < 0 && r != -ENOENT)
        round->chores->status = nt_fail_errno(&round->chores->error, r, "cannot %s %s/%s", verb,
                                              round->chores->directory, name);
}

static bool remove_file(struct round *round, const nt_stem *stem, nt_spool_kind kind) {
    char name[NT_SPOOL_NAME_SIZE];
    int r = unlinkat(round->fd, nt_spool_name(stem, kind, name), 0) < 0 ? -errno : 0;

    note(round, r, "delete", name);
    return r == 0 || r == -ENOENT;
}

static bool is_ours(const struct round *round, const nt_spool_entry *entry) {
    return hosts_include(&round->hosts, entry->stem.host);
}

static nt_spool_kind form_of(const nt_spool_entry *entry) {
    return entry->files[NT_SPOOL_TRACE].exists ? NT_SPOOL_TRACE : NT_SPOOL_COMPRESSED;
}

static void compress_traces(struct round *round) {
    struct chores *chores = round->chores;
    int64_t deadline = now() + COMPRESS_TIME_MAX;

    /* The newest first: the oldest may be about to go anyway. */
    for (size_t i = round->listing.count; i--;) {
        nt_spool_entry *entry = &round->listing.items[i];

        if (!is_ours(round, entry) || !entry->files[NT_SPOOL_TRACE].exists)
            continue;
        chores->more = now() > deadline;
        if (chores->more)
            return;

        int r = nt_compress_trace(round->fd, &entry->stem, &chores->error);
        if (r < 0) {
            chores->status = r;
            return;
        }
        nt_spool_probe(round->fd, entry);
    }
}

static void load_receipts(struct round *round) {
    const struct chores *chores = round->chores;

    /* Receipts that cannot be read are empty, which means that nothing has been shipped. */
    for (size_t i = 0; i < chores->stock.destinations.count; i++)
        nt_receipts_load(&round->receipts[i], chores->receipts,
                         chores->stock.destinations.items[i].name, NULL);
}

static bool is_owed(const struct round *round, const nt_spool_entry *entry) {
    const struct stock *stock = &round->chores->stock;

    for (size_t i = 0; i < stock->destinations.count; i++)
        if (nt_receipts_owed(&round->receipts[i], stock->destinations.items[i].takes, entry))
            return true;
    return false;
}

/* A summary or pin whose trace is gone. The listing may have raced a rename, so look again. */
static void remove_if_orphaned(struct round *round, nt_spool_entry *entry) {
    nt_spool_probe(round->fd, entry);
    if (entry->files[NT_SPOOL_PART].exists || nt_spool_finished(entry))
        return;
    remove_file(round, &entry->stem, NT_SPOOL_SUMMARY);
    remove_file(round, &entry->stem, NT_SPOOL_PIN);
}

static int gather(struct round *round) {
    if (!NT_ARRAY_RESERVE(&round->holdings, round->listing.count))
        return -ENOMEM;
    for (size_t i = 0; i < round->listing.count; i++) {
        nt_spool_entry *entry = &round->listing.items[i];

        if (!is_ours(round, entry))
            continue;
        if (!entry->files[NT_SPOOL_PART].exists && !nt_spool_finished(entry))
            remove_if_orphaned(round, entry);
        if (!nt_spool_finished(entry)) {
            round->open_bytes += entry->files[NT_SPOOL_PART].size;
            continue;
        }

        const nt_spool_file *pin = &entry->files[NT_SPOOL_PIN];
        round->holdings.items[round->holdings.count++] = (struct holding){
            .entry = entry,
            .bytes = nt_spool_bytes(entry),
            .finished = entry->files[form_of(entry)].modified,
            .pinned_at = pin->exists ? NT_MAX(pin->modified, 1) : 0,
        };
    }
    return 0;
}

/* A pin's time is that of the snapshot that last wanted it, which orders their release. */
static void pin(struct round *round, struct holding *holding, const struct pin_window *window) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    nt_spool_entry *entry = holding->entry;
    char name[NT_SPOOL_NAME_SIZE];
    int r = 0;

    nt_spool_name(&entry->stem, NT_SPOOL_PIN, name);
    nt_buf_printf(&text, "%s\n", window->reason);
    if (!holding->pinned_at)
        r = nt_file_replace(round->fd, name, nt_buf_span(&text));
    else if (utimensat(round->fd, name, NULL, AT_SYMLINK_NOFOLLOW) < 0)
        r = -errno;
    note(round, r, "write", name);
    entry->files[NT_SPOOL_PIN].exists |= r == 0;
    if (r == 0)
        holding->pinned_at = INT64_MAX;
}

static void pin_windows(struct round *round) {
    for (size_t i = 0; i < round->holdings.count; i++) {
        struct holding *holding = &round->holdings.items[i];

        for (size_t w = 0; w < round->chores->windows.count; w++)
            if (retention_overlaps(holding, round->chores->windows.items[w].utc))
                pin(round, holding, &round->chores->windows.items[w]);
    }
}

static uint64_t free_bytes(const struct round *round) {
    struct statvfs system;
    return fstatvfs(round->fd, &system) < 0 ? UINT64_MAX
                                            : (uint64_t)system.f_bavail * system.f_frsize;
}

static void carry_out(struct round *round, struct holding *holding) {
    nt_spool_entry *entry = holding->entry;
    struct chores *chores = round->chores;

    if (holding->unpin && remove_file(round, &entry->stem, NT_SPOOL_PIN)) {
        entry->files[NT_SPOOL_PIN] = (nt_spool_file){0};
        chores->unpinned++;
    }
    if (!holding->doomed)
        return;
    if (entry == &round->listing.items[round->listing.count - 1])
        note(round, folder_keep_sequence(round->fd, entry->stem.sequence), "write",
             FOLDER_SEQUENCE_FILE);
    if (remove_file(round, &entry->stem, NT_SPOOL_TRACE) &&
        remove_file(round, &entry->stem, NT_SPOOL_COMPRESSED)) {
        remove_file(round, &entry->stem, NT_SPOOL_SUMMARY);
        memset(entry->files, 0, sizeof(entry->files));
        chores->deleted++;
        chores->deleted_unshipped += holding->owed;
    }
}

static int report_window(const struct round *round, struct pin_window *window) {
    NT_CLEANUP(nt_buf_deinit) nt_buf path = {0};
    char name[NT_SPOOL_NAME_SIZE];

    for (size_t i = 0; i < round->holdings.count; i++) {
        const nt_spool_entry *entry = round->holdings.items[i].entry;

        if (!retention_overlaps(&round->holdings.items[i], window->utc))
            continue;
        if (!entry->files[NT_SPOOL_PIN].exists) {
            window->dropped++;
            continue;
        }
        nt_buf_clear(&path);
        nt_buf_printf(&path, "%s/%s", round->chores->full_path,
                      nt_spool_name(&entry->stem, form_of(entry), name));
        if (nt_strings_take(&window->files, &path) < 0)
            return -ENOMEM;
    }
    return 0;
}

static void take_stock(struct round *round) {
    struct stock *stock = &round->chores->stock;

    for (size_t i = 0; i < round->listing.count; i++) {
        const nt_spool_entry *entry = &round->listing.items[i];
        bool pinned = entry->files[NT_SPOOL_PIN].exists;

        if (!nt_spool_finished(entry) && !entry->files[NT_SPOOL_PART].exists)
            continue;
        if (!is_ours(round, entry)) {
            stock->foreign_files++;
            continue;
        }
        if (stock->files++ == 0)
            stock->oldest = entry->stem.opened;
        stock->bytes += nt_spool_bytes(entry);
        stock->pinned_files += pinned;
        stock->pinned_bytes += pinned ? nt_spool_bytes(entry) : 0;
    }
    stock->free_bytes = free_bytes(round);
    for (size_t i = 0; i < stock->destinations.count; i++) {
        nt_receipts_count_backlog(&round->receipts[i], stock->destinations.items[i].takes,
                                  &round->listing);
        stock->destinations.items[i].status = round->receipts[i].status;
    }
}

static int run(struct round *round) {
    struct chores *chores = round->chores;

    note(round, hosts_load(&round->hosts, round->fd, chores->host.host), "read",
         NT_SPOOL_HOSTS_FILE);
    if (chores->compress)
        compress_traces(round);
    load_receipts(round);
    if (gather(round) < 0)
        return -ENOMEM;
    pin_windows(round);
    /* After pinning, which can make a trace owed. */
    for (size_t i = 0; i < round->holdings.count; i++)
        round->holdings.items[i].owed = is_owed(round, round->holdings.items[i].entry);
    retention_decide(&chores->rules, round->holdings.items, round->holdings.count,
                     round->open_bytes, free_bytes(round), now_utc());
    for (size_t i = 0; i < round->holdings.count; i++)
        carry_out(round, &round->holdings.items[i]);
    note(round, hosts_save(&round->hosts, round->fd, &round->listing), "write",
         NT_SPOOL_HOSTS_FILE);
    take_stock(round);
    for (size_t i = 0; i < chores->windows.count; i++)
        if (report_window(round, &chores->windows.items[i]) < 0)
            return -ENOMEM;
    return 0;
}

void chores_run(struct chores *chores) {
    size_t destinations = chores->stock.destinations.count;
    struct round round = {
        .chores = chores,
        .fd = open(chores->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
    };
    int r = round.fd < 0
                ? nt_fail_errno(&chores->error, -errno, "cannot open %s", chores->directory)
                : nt_spool_list(chores->directory, &round.listing, &chores->error);

    round.receipts = calloc(destinations + 1, sizeof(nt_receipts));
    if (r >= 0 && (!round.receipts || run(&round) < 0))
        r = nt_fail_memory(&chores->error);
    if (r < 0)
        chores->status = r;
    for (size_t i = 0; round.receipts && i < destinations; i++)
        nt_receipts_deinit(&round.receipts[i]);
    free(round.receipts);
    free(round.holdings.items);
    hosts_deinit(&round.hosts);
    nt_spool_listing_deinit(&round.listing);
    nt_file_close(&round.fd);
}

void chores_deinit(struct chores *chores) {
    for (size_t i = 0; i < chores->windows.count; i++)
        nt_strings_deinit(&chores->windows.items[i].files);
    free(chores->windows.items);
    free(chores->stock.destinations.items);
    free(chores->directory);
    free(chores->full_path);
    free(chores->receipts);
    *chores = (struct chores){0};
}
