#include "ship/courier.h"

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
#include "ship/parcel.h"
#include "ship/queue.h"
#include "ship/system.h"

#define HEARTBEAT (NT_RECEIPTS_HEARTBEAT_SECONDS * NT_SECOND)
#define WARNINGS_A_MINUTE_MAX 10

/* Saving rewrites all receipts, so under a long backlog it gets one part in this of the time. */
#define SAVE_SHARE 5

/* musl's default is too small for libcurl and for the buffers here. */
#define STACK_SIZE (2 * NT_MIB)

static const ship_transport *const transports[] = {
    [CONF_SHIP_S3] = &ship_s3,
    [CONF_SHIP_HTTP] = &ship_put,
    [CONF_SHIP_COMMAND] = &ship_command,
    [CONF_SHIP_CLICKHOUSE] = &ship_clickhouse,
};

struct courier {
    /* Shared with the main thread. */
    int wake_fd;
    atomic_bool stopping;
    atomic_bool spool_changed;
    pthread_mutex_t lock; /* over `news` */
    courier_news news;
    pthread_t thread;
    bool running;

    const conf_ship *settings;
    courier_setup setup;
    ship_link link;
    ship_folders folders;
    ship_queue queue;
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

static void warn(courier *self, const char *message) {
    int64_t now = ship_monotonic();

    if (now - self->warnings_since >= NT_MINUTE) {
        if (self->warnings > WARNINGS_A_MINUTE_MAX)
            ship_log(LOG_WARNING, "%s: %u more warnings were not logged",
                     self->settings->section.name, self->warnings - WARNINGS_A_MINUTE_MAX);
        self->warnings_since = now;
        self->warnings = 0;
    }
    if (++self->warnings <= WARNINGS_A_MINUTE_MAX)
        ship_log(LOG_WARNING, "%s: %s", self->settings->section.name, message);
}

static void publish(courier *self, bool ended) {
    const nt_ship_status *status = &self->receipts.status;
    bool trouble = self->list_failed || self->save_failed;

    pthread_mutex_lock(&self->lock);
    self->news = (courier_news){
        .backlog_files = status->backlog_files,
        .failing = trouble || (status->failures_in_a_row && status->backlog_files),
        .ended = ended,
        .complete = ended && !trouble && !status->backlog_files,
    };
    pthread_mutex_unlock(&self->lock);
    eventfd_write(self->setup.news_fd, 1);
}

static void save(courier *self) {
    int64_t start = ship_monotonic();
    nt_error error;

    nt_receipts_count_backlog(&self->receipts, self->settings->send, &self->listing);
    self->receipts.status.updated = ship_utc();
    self->save_failed = nt_receipts_save(&self->receipts, self->setup.state_fd,
                                         self->settings->section.name, &error) < 0;
    if (self->save_failed) {
        nt_error_prefix(&error, -EIO, "%s", self->setup.state);
        warn(self, error.message);
    }
    self->save_allowed = start + NT_MIN((ship_monotonic() - start) * SAVE_SHARE, NT_SECOND);
    self->save_due = start + HEARTBEAT;
    publish(self, false);
}

static void save_soon(courier *self) {
    self->save_due = NT_MIN(self->save_due, self->save_allowed);
}

/* Returns at `until`, or sooner when woken. Receipts are saved from here, also in mid-upload. */
static void doze(courier *self, int64_t until) {
    struct pollfd wake = {self->wake_fd, POLLIN, 0};
    eventfd_t count;

    if (ship_monotonic() >= self->save_due)
        save(self);

    int timeout = ship_poll_timeout(NT_MIN(until, self->save_due));
    if (timeout && poll(&wake, 1, timeout) > 0)
        eventfd_read(self->wake_fd, &count);
}

static bool wait_on_link(ship_link *link, int64_t until) {
    courier *self = NT_CONTAINER_OF(link, courier, link);

    do
        doze(self, self->stopping ? 0 : until);
    while (!self->stopping && ship_monotonic() < until);
    return !self->stopping;
}

static void note_failure(courier *self, const char *message) {
    nt_ship_status *status = &self->receipts.status;

    status->failures++;
    status->failures_in_a_row++;
    status->last_failure = ship_utc();
    nt_receipts_set_error(&self->receipts, message);
    warn(self, message);
    save_soon(self);
}

/* The folder is opened anew each time, since it may not exist yet or may have been replaced. */
static void list_spool(courier *self) {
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

static ship_outcome note_delivery(courier *self, const ship_item *item, uint64_t size) {
    nt_ship_status *status = &self->receipts.status;
    int r = nt_receipts_add(&self->receipts, &item->stem, item->part);

    if (r == -E2BIG)
        nt_fail(&self->link.error, r,
                "sent, but the spool holds more than %d traces; raise max_size or max_age",
                NT_RECEIPTS_STEMS_MAX);
    else if (r < 0)
        nt_fail_memory(&self->link.error);
    if (r < 0)
        return SHIP_REJECTED;
    if (status->failures_in_a_row)
        ship_log(LOG_INFO, "%s: delivering again", self->settings->section.name);
    ship_queue_delivered(&self->queue, item);
    self->delivered++;
    status->shipped_files++;
    status->shipped_bytes += (int64_t)size;
    status->failures_in_a_row = 0;
    status->last_success = ship_utc();
    save_soon(self);
    return SHIP_DELIVERED;
}

/* Takes a file that the daemon deleted off the listing, which --once does not make again. */
static void note_loss(courier *self, const ship_item *item) {
    nt_spool_file *files = nt_spool_find(&self->listing, &item->stem)->files;
    char stem[NT_SPOOL_NAME_SIZE];

    files[NT_SPOOL_SUMMARY].exists = false;
    if (item->part == NT_PART_TRACE)
        files[NT_SPOOL_TRACE].exists = files[NT_SPOOL_COMPRESSED].exists = false;
    nt_fail(&self->link.error, -ENOENT, "the %s of %s was deleted before it could be sent",
            item->part == NT_PART_TRACE ? "trace" : "summary", nt_stem_text(&item->stem, stem));
    warn(self, self->link.error.message);
    save_soon(self);
}

static void attempt(courier *self, const ship_item *item) {
    const ship_transport *transport = transports[self->settings->transport];
    NT_CLEANUP(ship_parcel_deinit) ship_parcel parcel;
    ship_link *link = &self->link;
    ship_outcome outcome = ship_parcel_pack(&parcel, link, &self->folders, &item->stem, item->part,
                                            transport->compressed);

    link->retry_after = 0;
    if (outcome == SHIP_DELIVERED)
        outcome = transport->deliver(link, &parcel);
    if (outcome == SHIP_DELIVERED)
        outcome = note_delivery(self, item, parcel.size);
    if (outcome == SHIP_VANISHED) {
        note_loss(self, item);
    } else if (outcome != SHIP_DELIVERED && !self->stopping) {
        nt_error_prefix(&link->error, -EIO, "%s", strrchr(parcel.path, '/') + 1);
        note_failure(self, link->error.message);
        ship_queue_failed(&self->queue, item, outcome, link->retry_after, ship_monotonic(),
                          ship_random());
    }
}

static void log_result(const courier *self) {
    const nt_ship_status *status = &self->receipts.status;

    if (status->backlog_files && status->last_failure)
        ship_log(LOG_ERR, "%s: %" PRId64 " sent, %" PRId64 " left; last error: %s",
                 self->settings->section.name, self->delivered, status->backlog_files,
                 status->last_error);
    else if (!self->list_failed)
        ship_log(LOG_INFO, "%s: %" PRId64 " sent, %" PRId64 " left", self->settings->section.name,
                 self->delivered, status->backlog_files);
}

static void *run(void *context) {
    courier *self = context;

    list_spool(self);
    while (!self->stopping) {
        if (atomic_exchange(&self->spool_changed, false))
            list_spool(self);

        ship_item item;
        int64_t now = ship_monotonic();
        int64_t ready = ship_queue_next(&self->queue, &self->listing, &self->receipts,
                                        self->settings->send, now, &item);
        if (ready == SHIP_NEVER && self->setup.once)
            break;
        if (ready <= now)
            attempt(self, &item);
        doze(self, self->spool_changed || self->stopping ? 0 : ready);
    }
    save(self);
    if (self->setup.once)
        log_result(self);
    publish(self, true);
    return NULL;
}

/* Starting afresh costs only bandwidth, since every file has a stable name. */
static int load_receipts(courier *self, nt_error *error) {
    NT_CLEANUP(nt_buf_deinit) nt_buf address = {0};
    const char *name = self->settings->section.name;

    transports[self->settings->transport]->identify(self->settings, &address);
    if (address.failed)
        return nt_fail_memory(error);

    int64_t target = (int64_t)(XXH3_64bits(address.data, address.size) >> 2);
    int r = nt_receipts_load(&self->receipts, self->setup.state, name, error);
    if (r == -ENOMEM)
        return r;
    if (r < 0 && r != -ENOENT)
        ship_log(LOG_WARNING, "%s: %s; sending everything again", name, error->message);
    if (r >= 0 && self->receipts.target != target) {
        ship_log(LOG_NOTICE, "%s: the address has changed; sending everything again", name);
        self->receipts.stems.count = 0;
    }
    self->receipts.target = target;
    return 0;
}

static int start_thread(courier *self, nt_error *error) {
    pthread_attr_t attributes;

    self->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (self->wake_fd < 0)
        return nt_fail_errno(error, -errno, "cannot make an eventfd");
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);

    int code = pthread_create(&self->thread, &attributes, run, self);
    pthread_attr_destroy(&attributes);
    self->running = code == 0;
    return code ? nt_fail_errno(error, -code, "cannot start a thread") : 0;
}

int courier_start(courier **out, const conf_ship *settings, const courier_setup *setup,
                  nt_error *error) {
    courier *self = malloc(sizeof(*self));

    if (!self)
        return nt_fail_memory(error);
    *self = (courier){
        .wake_fd = -1,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .settings = settings,
        .setup = *setup,
        .link = {.settings = settings, .wait = wait_on_link},
        .folders = {.spool = setup->spool, .spool_fd = -1},
        .queue = {settings->retry_min, settings->retry_max, .gives_up = setup->once},
    };
    snprintf(self->folders.outbox, PATH_MAX, "%s/%s.outbox", setup->state, settings->section.name);

    int r = ship_outbox_clear(self->folders.outbox, error);
    if (r >= 0)
        r = load_receipts(self, error);
    if (r >= 0)
        r = start_thread(self, error);
    if (r < 0)
        courier_free(self);
    else
        *out = self;
    return r;
}

void courier_wake(courier *self) {
    self->spool_changed = true;
    eventfd_write(self->wake_fd, 1);
}

courier_news courier_report(courier *self) {
    pthread_mutex_lock(&self->lock);

    courier_news news = self->news;
    pthread_mutex_unlock(&self->lock);
    return news;
}

void courier_stop(courier *self) {
    self->stopping = true;
    eventfd_write(self->wake_fd, 1);
}

void courier_free(courier *self) {
    if (!self)
        return;
    if (self->running) {
        courier_stop(self);
        pthread_join(self->thread, NULL);
    }
    curl_easy_cleanup(self->link.curl);
    nt_file_close(&self->wake_fd);
    nt_file_close(&self->folders.spool_fd);
    ship_queue_deinit(&self->queue);
    nt_spool_listing_deinit(&self->listing);
    nt_receipts_deinit(&self->receipts);
    free(self);
}
