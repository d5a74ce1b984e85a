#include "lib/store/follower.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "lib/decode/layout.h"
#include "lib/merge/filter.h"
#include "lib/store/file.h"
#include "lib/store/listing.h"
#include "lib/store/relevance.h"
#include "lib/store/tail.h"

/* Listing a large folder costs too much to do it whenever the open file has not grown. */
#define WAITS_PER_LISTING 10

struct nt_follower {
    nt_follower_options options;
    nt_merger merger;
    nt_filter filter;
    nt_position position;
    nt_spool_listing listing;
    char *folder; /* It is NULL outside a spool. */
    int folder_fd;
    bool damaged;

    /* The rest is about the file that is being read. */
    nt_tail tail;
    nt_buf path;
    uint64_t origin;
    uint64_t waits;
    bool muted;  /* The consumer has had these records before. */
    bool closed; /* Nothing more will be written to the file. */
    bool may_be_repaired;
    bool left_open; /* The daemon has gone on to a later file without finishing it. */
};

static int pass_on(void *context, const nt_record *record, nt_error *error) {
    const nt_follower *follower = context;
    nt_consumer consumer = follower->options.consumer;

    return follower->muted ? 0 : consumer.take(consumer.context, record, error);
}

static void warn(const nt_follower *follower, const char *path, const nt_error *error) {
    if (follower->options.warn)
        follower->options.warn(follower->options.context, path, error);
}

static int open_path(nt_follower *follower, const char *path, nt_error *error) {
    NT_CLEANUP(nt_strings_deinit) nt_paths traces = {0};
    const char *name = basename(path);
    nt_spool_kind kind;
    nt_stem stem;
    struct stat status;
    bool is_folder = strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISDIR(status.st_mode);

    /* A heap snapshot, or a trace that is not named like a spool's, is followed on its own. */
    if (!is_folder &&
        (!nt_spool_parse(name, &stem, &kind) || kind > NT_SPOOL_COMPRESSED || stem.heap)) {
        nt_buf_put_text(&follower->path, path);
        if (follower->path.failed)
            return nt_fail_memory(error);

        int r = nt_tail_open(&follower->tail, &follower->merger, nt_buf_text(&follower->path), 0,
                             error);
        follower->closed = follower->tail.pipe;
        return r < 0 ? nt_error_prefix(error, r, "%s", path) : 0;
    }
    if (!is_folder && !follower->position.known)
        follower->position = (nt_position){.known = true, .stem = stem};

    size_t size = is_folder ? strlen(path) : (size_t)(name - path);
    follower->folder = size ? strndup(path, size) : strdup(".");
    if (!follower->folder)
        return nt_fail_memory(error);
    follower->folder_fd = open(follower->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (follower->folder_fd < 0)
        return nt_fail_errno(error, -errno, "cannot open %s", path);

    /*
     * Following a folder of dotnet-trace's files would wait for ever in silence. If the folder has
     * any files of a spool, they come first in the list.
     */
    if (is_folder && nt_paths_add(&traces, path, NULL) == 0 &&
        !nt_spool_parse(basename(traces.items[0]), &stem, &kind))
        return nt_fail(error, -EINVAL, "the traces in %s are not nettraced's; name one of them",
                       path);
    return 0;
}

int nt_follower_open(nt_follower **out, const char *path, const nt_follower_options *options,
                     nt_error *error) {
    nt_follower *follower = calloc(1, sizeof(*follower));

    if (!follower)
        return nt_fail_memory(error);
    follower->options = *options;
    follower->position = options->position;
    follower->folder_fd = -1;
    nt_filter_init(&follower->filter, options->selection, (nt_clock){0},
                   (nt_consumer){pass_on, follower});
    nt_merger_init(&follower->merger,
                   (nt_merger_options){.pointer_size = NT_LAYOUT_POINTER_SIZE,
                                       .consumer = nt_filter_consumer(&follower->filter)});

    int r = open_path(follower, path, error);
    if (r < 0)
        nt_follower_free(follower);
    else
        *out = follower;
    return r;
}

void nt_follower_free(nt_follower *follower) {
    if (!follower)
        return;
    nt_tail_close(&follower->tail);
    nt_filter_deinit(&follower->filter);
    nt_merger_deinit(&follower->merger);
    nt_spool_listing_deinit(&follower->listing);
    nt_buf_deinit(&follower->path);
    nt_file_close(&follower->folder_fd);
    free(follower->folder);
    free(follower);
}

/* If the position's file is gone, the spool may have been emptied, and be counting from 1 again. */
static const nt_spool_entry *find_next(const nt_follower *follower) {
    const nt_position *position = &follower->position;
    bool gone = !nt_spool_find(&follower->listing, &position->stem);

    for (size_t i = 0; i < follower->listing.count; i++) {
        const nt_spool_entry *entry = &follower->listing.items[i];
        int order = position->known ? nt_stem_compare(&entry->stem, &position->stem) : 1;

        if (nt_spool_has_trace(entry) &&
            (order > 0 || (order == 0 && position->offset != NT_POSITION_END) ||
             (gone && entry->stem.opened > position->stem.opened)))
            return entry;
    }
    return NULL;
}

/* Returns the first sequence number that has not been read to its end. */
static uint64_t sequence_due(const nt_position *position) {
    return position->stem.sequence + (position->offset == NT_POSITION_END);
}

static bool leaves_gap(const nt_follower *follower, const nt_spool_entry *next) {
    return next && follower->position.known &&
           next->stem.sequence > sequence_due(&follower->position);
}

/*
 * The last listing serves while it has finished files in a row. A listing can miss a file that is
 * being renamed, so a gap is believed only the second time.
 */
static int list_next(nt_follower *follower, const nt_spool_entry **next, nt_error *error) {
    nt_error gap;

    *next = find_next(follower);
    if (*next && nt_spool_finished(*next) && !leaves_gap(follower, *next))
        return 0;
    for (int attempt = 0; attempt < 2; attempt++) {
        int r = nt_spool_list_only(follower->folder, false, &follower->listing, error);

        if (r < 0)
            return r;
        *next = find_next(follower);
        if (!leaves_gap(follower, *next))
            return 0;
    }
    nt_fail(&gap, 0,
            "the files numbered %" PRIu64 " to %" PRIu64
            " were deleted before being read, or could not be written",
            sequence_due(&follower->position), (*next)->stem.sequence - 1);
    warn(follower, follower->folder, &gap);
    return 0;
}

static int end_file(nt_follower *follower, int status, const nt_error *cause, nt_error *error) {
    if (status == -ENOMEM)
        return nt_fail_memory(error);
    nt_tail_close(&follower->tail);
    follower->position.offset = NT_POSITION_END;

    /* Each file has its own names, so those of a process that a consumer holds need not pile up. */
    for (nt_process *at = NULL; (at = nt_merger_next_process(&follower->merger, at));)
        nt_symbols_clear(&at->symbols);
    if (status < 0) {
        follower->damaged = true;
        warn(follower, nt_buf_text(&follower->path), cause);
    }
    return follower->folder ? NT_FOLLOWER_READING : NT_FOLLOWER_DONE;
}

/* A file that is gone leaves a gap in the next listing. Other trouble must not move the cursor. */
static int open_file(nt_follower *follower, nt_error *error) {
    const char *path = nt_buf_text(&follower->path);
    nt_error cause;
    int r = nt_tail_open(&follower->tail, &follower->merger, path, ++follower->origin, &cause);

    if (r == -ENOENT) {
        nt_tail_close(&follower->tail);
        follower->listing.count = 0;
        return NT_FOLLOWER_READING;
    }
    return r < 0 ? nt_fail(error, r, "%s: %s", path, cause.message) : NT_FOLLOWER_READING;
}

static int open_next(nt_follower *follower, nt_error *error) {
    const nt_spool_entry *entry = NULL;
    char name[NT_SPOOL_NAME_SIZE];
    int r = list_next(follower, &entry, error);

    if (r < 0 || !entry)
        return r < 0 ? r : NT_FOLLOWER_WAITING;

    /* Pass over the files that ended before the selection begins. */
    const nt_spool_entry *last = &follower->listing.items[follower->listing.count - 1];
    nt_selection since = *follower->options.selection;
    since.has_until = false;
    while (entry < last && nt_spool_has_trace(entry + 1) &&
           nt_relevance_of_stem(&since, &entry->stem, &entry[1].stem) == NT_RELEVANCE_NONE)
        entry++;

    if (nt_stem_compare(&entry->stem, &follower->position.stem) != 0)
        follower->position = (nt_position){.known = true, .stem = entry->stem};
    follower->closed = nt_spool_finished(entry);
    follower->may_be_repaired = !follower->closed;
    follower->left_open = false;
    follower->waits = 0;

    /* Opening finds the trace in whichever later form it has by then. */
    nt_buf_clear(&follower->path);
    nt_buf_printf(
        &follower->path, "%s/%s", follower->folder,
        nt_spool_name(&entry->stem, follower->closed ? NT_SPOOL_TRACE : NT_SPOOL_PART, name));
    return follower->path.failed ? nt_fail_memory(error) : open_file(follower, error);
}

/* The daemon writes all of one file's events before it creates the next. */
static bool is_closed(nt_follower *follower) {
    nt_spool_entry entry = {.stem = follower->position.stem};

    if (nt_spool_probe(follower->folder_fd, &entry) < 0)
        return false;
    if (!entry.files[NT_SPOOL_PART].exists)
        return true;
    if (follower->waits++ % WAITS_PER_LISTING ||
        nt_spool_list_only(follower->folder, false, &follower->listing, NULL) < 0)
        return false;
    for (size_t i = 0; i < follower->listing.count; i++)
        follower->left_open |= nt_spool_has_trace(&follower->listing.items[i]) &&
                               follower->listing.items[i].stem.sequence > entry.stem.sequence;
    return follower->left_open;
}

/*
 * A daemon that starts after a crash cuts off the torn block of the file that was open, and we may
 * have read part of that block. So such a file is read once more before it counts as damaged.
 */
static int stop_short(nt_follower *follower, int status, nt_error *cause, nt_error *error) {
    if (follower->may_be_repaired && status != -ENOMEM) {
        follower->may_be_repaired = false;
        nt_tail_close(&follower->tail);
        return open_file(follower, error);
    }
    if (status == 0)
        status = nt_tail_finish(&follower->tail, cause);
    if (status == -ENODATA && follower->left_open)
        status = 0;

    int r = nt_merger_release(&follower->merger, INT64_MAX, error);
    return r < 0 ? r : end_file(follower, status, cause, error);
}

static int read_on(nt_follower *follower, nt_error *error) {
    nt_position *position = &follower->position;
    const nt_position *pause = &follower->options.pause;
    nt_tail *tail = &follower->tail;
    nt_error cause;

    follower->muted = nt_tail_size(tail) < position->offset;

    uint64_t limit = follower->muted ? position->offset : UINT64_MAX;
    if (pause->known && nt_stem_compare(&pause->stem, &position->stem) == 0 &&
        nt_tail_size(tail) < pause->offset)
        limit = NT_MIN(limit, pause->offset);

    int status = nt_tail_read(tail, limit, &cause);
    int r = nt_merger_release(&follower->merger, INT64_MAX, error);
    if (r < 0)
        return r;
    position->offset = NT_MAX(position->offset, nt_tail_offset(tail));
    if (nt_stream_source_base(tail->events.source)->watermark >= follower->filter.range.until)
        return NT_FOLLOWER_DONE;
    if (status >= 0 && nt_tail_ended(tail))
        return end_file(follower, 0, NULL, error);
    if (status > 0)
        return NT_FOLLOWER_READING;
    if (status < 0 || follower->closed)
        return stop_short(follower, status, &cause, error);

    /* Its last bytes may have come since the read above, so closing calls for another. */
    follower->closed = follower->folder && is_closed(follower);
    return follower->closed ? NT_FOLLOWER_READING : NT_FOLLOWER_WAITING;
}

int nt_follower_step(nt_follower *follower, nt_error *error) {
    if (nt_tail_is_open(&follower->tail))
        return read_on(follower, error);
    return follower->folder ? open_next(follower, error) : NT_FOLLOWER_DONE;
}

bool nt_follower_in_spool(const nt_follower *follower) {
    return follower->folder;
}

const nt_position *nt_follower_position(const nt_follower *follower) {
    return &follower->position;
}

bool nt_follower_damaged(const nt_follower *follower) {
    return follower->damaged;
}
