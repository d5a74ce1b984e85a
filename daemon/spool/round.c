#include "daemon/spool/round.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "daemon/spool/folder.h"
#include "lib/explain/digest.h"
#include "lib/explain/explain.h"
#include "lib/store/compress.h"
#include "lib/store/digest-file.h"
#include "lib/store/file.h"
#include "os/now.h"

#define COMPRESS_TIME_MAX NT_SECOND
#define DIGEST_TIME_MAX NT_SECOND

/* With less than this free, a digest would be made again and again only to fail. */
#define DIGEST_ROOM (4 * NT_MIB)

static void note(struct round *round, int r, const char *verb, const char *name) {
    if (r < 0 && r != -ENOENT)
        round->status =
            nt_fail_errno(&round->error, r, "cannot %s %s/%s", verb, round->directory, name);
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
    int64_t deadline = now() + COMPRESS_TIME_MAX;

    /* The newest go first, since the oldest may be about to be deleted anyway. */
    for (size_t i = round->listing.count; i--;) {
        nt_spool_entry *entry = &round->listing.items[i];

        if (!is_ours(round, entry) || !entry->files[NT_SPOOL_TRACE].exists)
            continue;
        round->more = now() > deadline;
        if (round->more)
            return;

        int r = nt_compress_trace(round->fd, &entry->stem, &round->error);
        if (r < 0) {
            round->status = r;
            return;
        }
        if (entry->files[NT_SPOOL_DIGEST].exists)
            remove_file(round, &entry->stem, NT_SPOOL_DIGEST);
        nt_spool_probe(round->fd, entry);
    }
}

/* Lists our finished traces in `files`, and adds up the size of the unfinished ones. */
static int gather(struct round *round, uint64_t *open_bytes) {
    if (!NT_ARRAY_RESERVE(&round->files, round->listing.count))
        return -ENOMEM;
    for (size_t i = 0; i < round->listing.count; i++) {
        nt_spool_entry *entry = &round->listing.items[i];

        if (!is_ours(round, entry))
            continue;
        /* The listing may have raced a rename, so look again before taking a trace for gone. */
        if (!nt_spool_has_trace(entry))
            nt_spool_probe(round->fd, entry);
        if (!nt_spool_has_trace(entry)) {
            remove_file(round, &entry->stem, NT_SPOOL_SUMMARY);
            remove_file(round, &entry->stem, NT_SPOOL_PIN);
            remove_file(round, &entry->stem, NT_SPOOL_DIGEST);
        }
        if (!nt_spool_finished(entry)) {
            *open_bytes += entry->files[NT_SPOOL_PART].size;
            continue;
        }

        const nt_spool_file *pin = &entry->files[NT_SPOOL_PIN];
        round->files.items[round->files.count++] = (struct retention_file){
            .entry = entry,
            .bytes = nt_spool_bytes(entry),
            .finished = entry->files[form_of(entry)].modified,
            .pinned_at = pin->exists ? NT_MAX(pin->modified, 1) : 0,
            .heap = entry->stem.heap,
        };
    }
    return 0;
}

/* A pin's time is that of the snapshot that last wanted it, which orders their release. */
static void pin(struct round *round, struct retention_file *file, const struct pin_window *window) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    nt_spool_entry *entry = file->entry;
    char name[NT_SPOOL_NAME_SIZE];
    int r = 0;

    nt_spool_name(&entry->stem, NT_SPOOL_PIN, name);
    nt_buf_printf(&text, "%s\n", window->reason);
    if (!file->pinned_at)
        r = nt_file_replace(round->fd, name, nt_buf_span(&text));
    else if (utimensat(round->fd, name, NULL, AT_SYMLINK_NOFOLLOW) < 0)
        r = -errno;
    note(round, r, "write", name);
    entry->files[NT_SPOOL_PIN].exists |= r == 0;
    if (r == 0)
        file->pinned_at = INT64_MAX;
}

static uint64_t free_bytes(const struct round *round) {
    struct statvfs system;
    return fstatvfs(round->fd, &system) < 0 ? UINT64_MAX
                                            : (uint64_t)system.f_bavail * system.f_frsize;
}

static void carry_out(struct round *round, struct retention_file *file) {
    nt_spool_entry *entry = file->entry;

    if (file->unpin && remove_file(round, &entry->stem, NT_SPOOL_PIN)) {
        entry->files[NT_SPOOL_PIN] = (nt_spool_file){0};
        round->unpinned++;
    }
    if (!file->remove)
        return;
    if (entry == &round->listing.items[round->listing.count - 1])
        note(round, folder_keep_sequence(round->fd, entry->stem.sequence), "write",
             FOLDER_SEQUENCE_FILE);
    if (remove_file(round, &entry->stem, NT_SPOOL_TRACE) &&
        remove_file(round, &entry->stem, NT_SPOOL_COMPRESSED)) {
        remove_file(round, &entry->stem, NT_SPOOL_SUMMARY);
        remove_file(round, &entry->stem, NT_SPOOL_DIGEST);
        memset(entry->files, 0, sizeof(entry->files));
        round->deleted++;
        round->deleted_unshipped += file->unshipped;
    }
}

/* A digest is tied to the bytes on the disk, so it waits for its trace to be compressed. */
static bool lacks_digest(const struct round *round, const struct retention_file *file) {
    const nt_spool_entry *entry = file->entry;

    return !file->heap && nt_spool_finished(entry) && !entry->files[NT_SPOOL_DIGEST].exists &&
           file->finished - entry->stem.opened >= NT_EXPLAIN_DIGESTED_MIN &&
           !(round->compress && entry->files[NT_SPOOL_TRACE].exists);
}

static int put_path(nt_buf *path, const char *folder, const nt_spool_entry *entry) {
    char name[NT_SPOOL_NAME_SIZE];

    nt_buf_printf(path, "%s/%s", folder, nt_spool_name(&entry->stem, form_of(entry), name));
    return nt_buf_status(path);
}

/* A digest goes bad when the spool is copied without its times, or when its format changes. */
static bool has_bad_digest(const struct round *round, const nt_spool_entry *entry) {
    NT_CLEANUP(nt_buf_deinit) nt_buf path = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf digest = {0};

    if (!entry->files[NT_SPOOL_DIGEST].exists || put_path(&path, round->directory, entry) < 0)
        return false;
    return nt_digest_file_load(nt_buf_text(&path), &digest) < 0 ||
           !nt_digest_is_current(nt_buf_span(&digest));
}

static void check_digests(struct round *round) {
    for (size_t i = 0; i < round->files.count && !round->is_awaited; i++) {
        nt_spool_entry *entry = round->files.items[i].entry;

        if (has_bad_digest(round, entry) && remove_file(round, &entry->stem, NT_SPOOL_DIGEST))
            entry->files[NT_SPOOL_DIGEST] = (nt_spool_file){0};
    }
}

static int stop_if_awaited(void *context, void **state NT_UNUSED, const nt_record *record NT_UNUSED,
                           nt_error *error NT_UNUSED) {
    const struct round *round = context;

    return round->is_awaited ? -ECANCELED : 0;
}

static int digest_trace(struct round *round, const nt_spool_entry *entry) {
    const nt_subscriber stopper = {.context = round, .take = stop_if_awaited};
    NT_CLEANUP(nt_buf_deinit) nt_buf path = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf digest = {0};
    int r = put_path(&path, round->directory, entry)
                ?: nt_explain_digest_trace(nt_buf_text(&path), NT_TIME_MAX, &stopper, &digest);

    return r == 0 ? nt_digest_file_save(nt_buf_text(&path), nt_buf_span(&digest)) : r;
}

/* The newest go first. A backlog waits for the usual rounds, since nothing depends on it. */
static void digest_traces(struct round *round) {
    int64_t deadline = now() + DIGEST_TIME_MAX;
    char name[NT_SPOOL_NAME_SIZE];

    for (size_t i = round->files.count; i-- && !round->is_awaited;) {
        nt_spool_entry *entry = round->files.items[i].entry;

        if (!lacks_digest(round, &round->files.items[i]) || free_bytes(round) < DIGEST_ROOM)
            continue;

        int r = digest_trace(round, entry);
        if (r == -ECANCELED)
            return;
        round->digest_failed = r < 0 && r != -ENOENT;
        note(round, r, "write", nt_spool_name(&entry->stem, NT_SPOOL_DIGEST, name));
        nt_spool_probe(round->fd, entry);
        if (r < 0 || now() > deadline)
            return;
    }
}

static int report_window(const struct round *round, struct pin_window *window) {
    NT_CLEANUP(nt_buf_deinit) nt_buf path = {0};

    for (size_t i = 0; i < round->files.count; i++) {
        const nt_spool_entry *entry = round->files.items[i].entry;

        /* The list is made to be given to `report`, which must not mix heap snapshots in. */
        if (entry->stem.heap || !retention_overlaps(&round->files.items[i], window->utc))
            continue;
        if (!entry->files[NT_SPOOL_PIN].exists) {
            window->dropped++;
            continue;
        }
        nt_buf_clear(&path);
        if (put_path(&path, round->full_path, entry) < 0 ||
            nt_strings_take(&window->files, &path) < 0)
            return -ENOMEM;
    }
    return 0;
}

static void take_inventory(struct round *round, nt_receipts *receipts) {
    struct inventory *inventory = &round->inventory;

    for (size_t i = 0; i < round->listing.count; i++) {
        const nt_spool_entry *entry = &round->listing.items[i];
        bool pinned = entry->files[NT_SPOOL_PIN].exists;

        if (!nt_spool_has_trace(entry))
            continue;
        if (!is_ours(round, entry)) {
            inventory->foreign_files++;
            continue;
        }
        if (inventory->files++ == 0)
            inventory->oldest = entry->stem.opened;
        inventory->bytes += nt_spool_bytes(entry);
        inventory->pinned_files += pinned;
        inventory->pinned_bytes += pinned ? nt_spool_bytes(entry) : 0;
    }
    inventory->taken = true;
    inventory->free_bytes = free_bytes(round);
    for (size_t i = 0; i < inventory->destinations.count; i++) {
        nt_receipts_count_backlog(&receipts[i], inventory->destinations.items[i].takes,
                                  &round->listing);
        inventory->destinations.items[i].status = receipts[i].status;
    }
}

/* `receipts` has room for those of each destination. The only error is -ENOMEM. */
static int maintain(struct round *round, nt_receipts *receipts) {
    const struct destination *destinations = round->inventory.destinations.items;
    size_t destination_count = round->inventory.destinations.count;
    uint64_t open_bytes = 0;

    note(round, hosts_load(&round->hosts, round->fd, round->host.host), "read",
         NT_SPOOL_HOSTS_FILE);
    if (round->compress)
        compress_traces(round);
    /* Receipts that cannot be read are empty, which means that nothing has been shipped. */
    for (size_t d = 0; d < destination_count; d++)
        nt_receipts_load(&receipts[d], round->receipts, destinations[d].name, NULL);
    if (gather(round, &open_bytes) < 0)
        return -ENOMEM;

    for (size_t i = 0; i < round->files.count; i++) {
        struct retention_file *file = &round->files.items[i];

        /* Pinning comes first, since some destinations take only pinned traces. */
        for (size_t w = 0; w < round->windows.count; w++)
            if (retention_overlaps(file, round->windows.items[w].utc))
                pin(round, file, &round->windows.items[w]);
        for (size_t d = 0; d < destination_count; d++)
            file->unshipped |=
                nt_receipts_owed(&receipts[d], destinations[d].takes, file->entry) != 0;
    }
    retention_decide(&round->rules, round->files.items, round->files.count, open_bytes,
                     free_bytes(round), round->utc);
    for (size_t i = 0; i < round->files.count; i++)
        carry_out(round, &round->files.items[i]);
    if (round->check_digests)
        check_digests(round);
    if (round->digest)
        digest_traces(round);

    note(round, hosts_save(&round->hosts, round->fd, &round->listing), "write",
         NT_SPOOL_HOSTS_FILE);
    take_inventory(round, receipts);
    for (size_t i = 0; i < round->windows.count; i++)
        if (report_window(round, &round->windows.items[i]) < 0)
            return -ENOMEM;
    return 0;
}

void round_run(struct round *round) {
    size_t destinations = round->inventory.destinations.count;
    nt_receipts *receipts = calloc(destinations + 1, sizeof(*receipts));

    round->fd = open(round->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    int r = round->fd < 0 ? nt_fail_errno(&round->error, -errno, "cannot open %s", round->directory)
                          : nt_spool_list(round->directory, &round->listing, &round->error);
    if (r >= 0 && (!receipts || maintain(round, receipts) < 0))
        r = nt_fail_memory(&round->error);
    if (r < 0)
        round->status = r;
    for (size_t i = 0; receipts && i < destinations; i++)
        nt_receipts_deinit(&receipts[i]);
    free(receipts);
    free(round->files.items);
    hosts_deinit(&round->hosts);
    nt_spool_listing_deinit(&round->listing);
    nt_file_close(&round->fd);
}

void round_deinit(struct round *round) {
    for (size_t i = 0; i < round->windows.count; i++)
        nt_strings_deinit(&round->windows.items[i].files);
    free(round->windows.items);
    free(round->inventory.destinations.items);
    free(round->directory);
    free(round->full_path);
    free(round->receipts);
    *round = (struct round){0};
}
