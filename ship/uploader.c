#include "ship/uploader.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <xxhash.h>

#include "lib/store/file.h"
#include "lib/store/listing.h"
#include "ship/exporter.h"
#include "ship/queue.h"
#include "ship/system.h"
#include "ship/upload.h"

#define HEARTBEAT (NT_RECEIPTS_HEARTBEAT_SECONDS * NT_SECOND)
#define WARNINGS_A_MINUTE_MAX 10

/*
 * A save rewrites all receipts, which is slow when there are many. So from the start of one save to
 * the next there is this many times its duration, or a second if that is less.
 */
#define SAVE_INTERVAL_FACTOR 5

/* An exporter delivers every few seconds, which is not worth a save of the receipts each time. */
#define EXPORTS_SAVED_WITHIN (10 * NT_SECOND)

/* musl's default stack is too small for libcurl and for the buffers here. */
#define STACK_SIZE (2 * NT_MIB)

static const ship_transport *const transports[] = {
    [CONF_SHIP_S3] = &ship_s3,
    [CONF_SHIP_HTTP] = &ship_put,
    [CONF_SHIP_COMMAND] = &ship_command,
    [CONF_SHIP_CLICKHOUSE] = &ship_clickhouse,
};

struct ship_uploader {
    /* Shared with the main thread. */
    int wake_fd;
    atomic_bool stopping;
    atomic_bool spool_changed;
    pthread_mutex_t lock; /* guards `progress` */
    ship_progress progress;
    pthread_t thread;
    bool running;

    const conf_ship *settings;
    ship_uploader_setup setup;
    ship_destination destination;
    ship_folders folders;
    ship_queue queue;
    ship_exporter *exporter; /* for OTLP */
    bool export_incomplete;
    nt_spool_listing listing;
    nt_receipts receipts;
    int64_t delivered;
    int64_t save_due;
    int64_t save_allowed;
    bool save_failed;
    bool list_failed;
    int64_t warnings_since;
    unsigned warnings;
};

/* A destination that is down fails again and again, so its warnings are limited and counted. */
static void warn(ship_uploader *self, const char *message) {
    int64_t time = now();

    if (time - self->warnings_since >= NT_MINUTE) {
        if (self->warnings > WARNINGS_A_MINUTE_MAX)
            ship_log(LOG_WARNING, "%s: %u more warnings were not logged",
                     self->settings->section.name, self->warnings - WARNINGS_A_MINUTE_MAX);
        self->warnings_since = time;
        self->warnings = 0;
    }
    if (++self->warnings <= WARNINGS_A_MINUTE_MAX)
        ship_log(LOG_WARNING, "%s: %s", self->settings->section.name, message);
}

static void publish_progress(ship_uploader *self, bool ended) {
    const nt_ship_status *status = &self->receipts.status;
    bool trouble = self->list_failed || self->save_failed;

    pthread_mutex_lock(&self->lock);
    self->progress = (ship_progress){
        .backlog_files = status->backlog_files,
        .failing =
            trouble || (status->failures_in_a_row && (status->backlog_files || self->exporter)),
        .ended = ended,
        .complete = ended && !trouble && !status->backlog_files && !self->export_incomplete,
    };
    pthread_mutex_unlock(&self->lock);
    eventfd_write(self->setup.progress_fd, 1);
}

static void save_receipts(ship_uploader *self) {
    int64_t start = now();
    nt_error error;

    nt_receipts_count_backlog(&self->receipts, self->settings->send, &self->listing);
    self->receipts.status.updated = now_utc();
    self->save_failed = nt_receipts_save(&self->receipts, self->setup.state_fd,
                                         self->settings->section.name, &error) < 0;
    if (self->save_failed) {
        nt_error_prefix(&error, -EIO, "%s", self->setup.state);
        warn(self, error.message);
    }
    self->save_allowed = start + NT_MIN((now() - start) * SAVE_INTERVAL_FACTOR, NT_SECOND);
    self->save_due = start + HEARTBEAT;
    publish_progress(self, false);
}

static void save_soon(ship_uploader *self) {
    self->save_due = NT_MIN(self->save_due, self->save_allowed);
}

/*
 * Returns at `until`, or sooner when woken. Every wait passes through here, also those within an
 * upload, so this is where the receipts are saved when that is due.
 */
static void sleep_until(ship_uploader *self, int64_t until) {
    struct pollfd wake = {self->wake_fd, POLLIN, 0};
    eventfd_t count;

    if (now() >= self->save_due)
        save_receipts(self);

    int timeout = ship_poll_timeout(NT_MIN(until, self->save_due));
    if (timeout && poll(&wake, 1, timeout) > 0)
        eventfd_read(self->wake_fd, &count);
}

static bool wait_in_attempt(ship_destination *destination, int64_t until) {
    ship_uploader *self = NT_CONTAINER_OF(destination, ship_uploader, destination);

    do
        sleep_until(self, self->stopping ? 0 : until);
    while (!self->stopping && now() < until);
    return !self->stopping;
}

static void note_failure(ship_uploader *self, const char *message) {
    nt_ship_status *status = &self->receipts.status;

    status->failures++;
    status->failures_in_a_row++;
    status->last_failure = now_utc();
    nt_receipts_set_error(&self->receipts, message);
    warn(self, message);
    save_soon(self);
}

/* The folder is opened anew each time, since it may not exist yet or may have been replaced. */
static void list_spool(ship_uploader *self) {
    nt_ship_status *status = &self->receipts.status;
    int64_t backlog = status->backlog_files;
    nt_error error;
    int r = nt_spool_list(self->setup.spool, &self->listing, &error);

    nt_file_close(&self->folders.spool_fd);
    self->folders.spool_fd = open(self->setup.spool, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (r >= 0 && self->folders.spool_fd < 0)
        r = nt_fail_errno(&error, -errno, "cannot open %s", self->setup.spool);
    if (r < 0 && !self->list_failed)
        note_failure(self, error.message);
    self->list_failed = r < 0;
    if (self->list_failed) {
        self->listing.count = 0;
        return;
    }
    nt_receipts_prune(&self->receipts, &self->listing, self->folders.spool_fd);
    ship_queue_prune(&self->queue, &self->listing);
    nt_receipts_count_backlog(&self->receipts, self->settings->send, &self->listing);
    if (status->backlog_files != backlog)
        save_soon(self);
}

static void count_delivery(ship_uploader *self, uint64_t size) {
    nt_ship_status *status = &self->receipts.status;

    if (status->failures_in_a_row)
        ship_log(LOG_INFO, "%s: delivering again", self->settings->section.name);
    self->delivered++;
    status->shipped_files++;
    status->shipped_bytes += (int64_t)size;
    status->failures_in_a_row = 0;
    status->last_success = now_utc();
}

static ship_outcome note_delivery(ship_uploader *self, const ship_item *item, uint64_t size) {
    int r = nt_receipts_add(&self->receipts, &item->stem, item->part);

    if (r == -E2BIG)
        nt_fail(&self->destination.error, r,
                "sent, but the spool holds more than %d traces; raise max_size or max_age",
                NT_RECEIPTS_STEMS_MAX);
    else if (r < 0)
        nt_fail_memory(&self->destination.error);
    if (r < 0)
        return SHIP_REJECTED;
    ship_queue_delivered(&self->queue, item);
    count_delivery(self, size);
    save_soon(self);
    return SHIP_OK;
}

/* The file is taken off the listing here, because --once never lists the spool again. */
static void note_deletion(ship_uploader *self, const ship_item *item) {
    nt_spool_file *files = nt_spool_find(&self->listing, &item->stem)->files;
    char stem[NT_SPOOL_NAME_SIZE];

    files[NT_SPOOL_SUMMARY].exists = false;
    if (item->part == NT_PART_TRACE)
        files[NT_SPOOL_TRACE].exists = files[NT_SPOOL_COMPRESSED].exists = false;
    nt_fail(&self->destination.error, -ENOENT, "the %s of %s was deleted before it could be sent",
            item->part == NT_PART_TRACE ? "trace" : "summary", nt_stem_text(&item->stem, stem));
    warn(self, self->destination.error.message);
    save_soon(self);
}

static void attempt(ship_uploader *self, const ship_item *item) {
    const ship_transport *transport = transports[self->settings->transport];
    NT_CLEANUP(ship_upload_deinit) ship_upload upload;
    ship_destination *destination = &self->destination;
    ship_outcome outcome = ship_upload_prepare(&upload, destination, &self->folders, &item->stem,
                                               item->part, transport->compressed);

    destination->retry_after = 0;
    if (outcome == SHIP_OK)
        outcome = transport->deliver(destination, &upload);
    if (outcome == SHIP_OK)
        outcome = note_delivery(self, item, upload.size);
    if (outcome == SHIP_VANISHED) {
        note_deletion(self, item);
    } else if (outcome != SHIP_OK && !self->stopping) {
        nt_error_prefix(&destination->error, -EIO, "%s", strrchr(upload.path, '/') + 1);
        note_failure(self, destination->error.message);
        ship_queue_failed(&self->queue, item, outcome, destination->retry_after, now(),
                          ship_random());
    }
}

static void send_files(ship_uploader *self) {
    while (!self->stopping) {
        if (atomic_exchange(&self->spool_changed, false))
            list_spool(self);

        ship_item item;
        int64_t time = now();
        int64_t ready = ship_queue_next(&self->queue, &self->listing, &self->receipts,
                                        self->settings->send, time, &item);
        if (ready == SHIP_NEVER && self->setup.once)
            break;
        if (ready <= time)
            attempt(self, &item);
        sleep_until(self, self->spool_changed || self->stopping ? 0 : ready);
    }
}

static void on_export_warning(void *context, const char *message) {
    warn(context, message);
}

static void on_export_failure(void *context, const char *message) {
    note_failure(context, message);
}

static void on_export(void *context, uint64_t bytes) {
    ship_uploader *self = context;

    if (self->receipts.status.failures_in_a_row || !self->delivered)
        save_soon(self);
    self->save_due = NT_MIN(self->save_due, now() + EXPORTS_SAVED_WITHIN);
    count_delivery(self, bytes);
}

/* Gives a receipt to each trace that the exporter has left behind. */
static void note_exported_traces(ship_uploader *self) {
    const nt_position *position = ship_exporter_position(self->exporter);

    for (size_t i = 0; i < self->listing.count; i++) {
        const nt_stem *stem = &self->listing.items[i].stem;
        const nt_position end = {.known = true, .stem = *stem, .offset = NT_POSITION_END};

        if (!stem->heap && !nt_position_is_before(position, &end) &&
            !nt_receipts_held(&self->receipts, stem) &&
            nt_receipts_add(&self->receipts, stem, NT_PART_TRACE) >= 0)
            save_soon(self);
    }
}

static void export(ship_uploader *self) {
    nt_position noted = {0};

    while (!self->stopping) {
        bool listed = atomic_exchange(&self->spool_changed, false);

        if (listed)
            list_spool(self);

        int64_t ready = ship_exporter_work(self->exporter);
        if (ready == SHIP_NEVER)
            break;
        if (listed || !nt_position_equal(&noted, ship_exporter_position(self->exporter)))
            note_exported_traces(self);
        noted = *ship_exporter_position(self->exporter);
        sleep_until(self, self->spool_changed || self->stopping ? 0 : ready);
    }
    self->export_incomplete = !ship_exporter_finish(self->exporter);
    note_exported_traces(self);
}

static void *run(void *context) {
    ship_uploader *self = context;
    const nt_ship_status *status = &self->receipts.status;
    const char *name = self->settings->section.name;

    list_spool(self);
    if (self->exporter)
        export(self);
    else
        send_files(self);
    save_receipts(self);
    if (self->setup.once && self->export_incomplete)
        ship_log(LOG_ERR, "%s: %" PRId64 " sent, but not everything; last error: %s", name,
                 self->delivered, status->last_error);
    else if (self->setup.once && status->backlog_files && status->last_failure)
        ship_log(LOG_ERR, "%s: %" PRId64 " sent, %" PRId64 " left; last error: %s", name,
                 self->delivered, status->backlog_files, status->last_error);
    else if (self->setup.once && !self->list_failed)
        ship_log(LOG_INFO, "%s: %" PRId64 " sent, %" PRId64 " left", name, self->delivered,
                 status->backlog_files);
    publish_progress(self, true);
    return NULL;
}

/*
 * Receipts that cannot be used are dropped. That is safe, since sending a file again only
 * overwrites the same key.
 */
static int load_receipts(ship_uploader *self, nt_error *error) {
    NT_CLEANUP(nt_buf_deinit) nt_buf address = {0};
    const char *name = self->settings->section.name;

    /* An exporter goes on from its position, wherever the receiver has moved. */
    if (!self->exporter)
        transports[self->settings->transport]->address(self->settings, &address);
    if (address.failed)
        return nt_fail_memory(error);

    int64_t target = (int64_t)(XXH3_64bits(address.data, address.size) >> 2);
    int r = nt_receipts_load(&self->receipts, self->setup.state, name, error);
    if (r == -ENOMEM)
        return r;
    if (r < 0 && r != -ENOENT && !self->exporter)
        ship_log(LOG_WARNING, "%s: %s; sending everything again", name, error->message);
    if (r >= 0 && self->receipts.target != target) {
        ship_log(LOG_NOTICE, "%s: the address has changed%s", name,
                 self->exporter ? "" : "; sending everything again");
        self->receipts.stems.count = 0;
    }
    self->receipts.target = target;
    return 0;
}

static int add_exporter(ship_uploader *self, nt_error *error) {
    self->exporter = ship_exporter_new(&(ship_exporter_setup){
        .feed = {self->setup.config, &self->destination, self->setup.once, on_export_warning, self},
        .state_fd = self->setup.state_fd,
        .delivered = on_export,
        .failed = on_export_failure,
    });
    return self->exporter ? 0 : nt_fail_memory(error);
}

int ship_uploader_start(ship_uploader **out, const conf_ship *settings,
                        const ship_uploader_setup *setup, nt_error *error) {
    ship_uploader *self = malloc(sizeof(*self));

    if (!self)
        return nt_fail_memory(error);
    *self = (ship_uploader){
        .wake_fd = -1,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .settings = settings,
        .setup = *setup,
        .destination = {.settings = settings, .wait = wait_in_attempt},
        .folders = {.spool = setup->spool, .spool_fd = -1},
        .queue = {settings->retry_min, settings->retry_max, .gives_up = setup->once},
    };
    snprintf(self->folders.outbox, PATH_MAX, "%s/%s.outbox", setup->state, settings->section.name);

    int r =
        settings->otlp ? add_exporter(self, error) : ship_outbox_clear(self->folders.outbox, error);
    if (r >= 0)
        r = load_receipts(self, error);
    if (r >= 0 && (self->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        r = nt_fail_errno(error, -errno, "cannot make an eventfd");
    if (r >= 0) {
        pthread_attr_t attributes;

        pthread_attr_init(&attributes);
        pthread_attr_setstacksize(&attributes, STACK_SIZE);
        r = -pthread_create(&self->thread, &attributes, run, self);
        pthread_attr_destroy(&attributes);
        self->running = r == 0;
        if (r < 0)
            nt_fail_errno(error, r, "cannot start a thread");
    }
    if (r < 0)
        ship_uploader_free(self);
    else
        *out = self;
    return r;
}

void ship_uploader_wake(ship_uploader *self) {
    self->spool_changed = true;
    eventfd_write(self->wake_fd, 1);
}

ship_progress ship_uploader_progress(ship_uploader *self) {
    pthread_mutex_lock(&self->lock);

    ship_progress progress = self->progress;
    pthread_mutex_unlock(&self->lock);
    return progress;
}

void ship_uploader_stop(ship_uploader *self) {
    self->stopping = true;
    eventfd_write(self->wake_fd, 1);
}

void ship_uploader_free(ship_uploader *self) {
    if (!self)
        return;
    if (self->running) {
        ship_uploader_stop(self);
        pthread_join(self->thread, NULL);
    }
    ship_exporter_free(self->exporter);
    curl_easy_cleanup(self->destination.curl);
    ship_secrets_deinit(&self->destination.lease.keys);
    nt_file_close(&self->wake_fd);
    nt_file_close(&self->folders.spool_fd);
    ship_queue_deinit(&self->queue);
    nt_spool_listing_deinit(&self->listing);
    nt_receipts_deinit(&self->receipts);
    free(self);
}
