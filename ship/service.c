#include "ship/service.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "lib/base/units.h"
#include "lib/store/file.h"
#include "ship/courier.h"
#include "ship/system.h"

#define STATE_MODE 0750

/* inotify drops events when it overflows, and cannot watch a folder that is not there yet. */
#define RESCAN_INTERVAL (30 * NT_SECOND)
#define UNWATCHED_INTERVAL NT_SECOND
#define WATCHED_EVENTS (IN_CREATE | IN_MOVED_TO | IN_DELETE | IN_DELETE_SELF | IN_MOVE_SELF)

/* A shipper that was just killed holds the lock until the kernel is done with it. */
#define LOCK_ATTEMPTS 40
#define LOCK_PAUSE_MILLISECONDS 50

typedef struct service {
    const ship_options *options;
    conf *config;
    NT_ARRAY(courier *) couriers;
    int state_fd;
    int signal_fd;
    int watch_fd;
    int news_fd;
    int64_t rescan_at;
    bool stopping;
} service;

static int load(const ship_options *options, conf **config, nt_error *error) {
    return conf_load(config, options->file, &options->output, options->output.value ? 1 : 0, error);
}

static int lock_state(service *self, nt_error *error) {
    const char *path = self->config->output->receipts;

    if ((mkdir(path, STATE_MODE) < 0 && errno != EEXIST) || access(path, W_OK) < 0 ||
        (self->state_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return nt_fail(error, -EACCES,
                       "cannot keep receipts in %s: %m; name another folder as [output] receipts",
                       path);
    for (unsigned attempt = 1; flock(self->state_fd, LOCK_EX | LOCK_NB) < 0; attempt++) {
        if (errno != EWOULDBLOCK)
            return nt_fail_errno(error, -errno, "cannot lock %s", path);
        if (attempt == LOCK_ATTEMPTS)
            return nt_fail(error, -EBUSY, "another shipper is using %s; stop it first", path);
        poll(NULL, 0, LOCK_PAUSE_MILLISECONDS);
    }
    return 0;
}

static void watch(service *self) {
    bool watched =
        inotify_add_watch(self->watch_fd, self->config->output->directory, WATCHED_EVENTS) >= 0;

    self->rescan_at = ship_monotonic() + (watched ? RESCAN_INTERVAL : UNWATCHED_INTERVAL);
}

static int start_couriers(service *self, nt_error *error) {
    const conf_output *output = self->config->output;
    const conf_ship *settings = conf_next(self->config, &conf_ship_kind, NULL);
    int r = settings ? lock_state(self, error) : 0;
    courier_setup setup = {output->directory, output->receipts, self->state_fd, self->news_fd,
                           self->options->once};

    watch(self);
    for (; settings && r >= 0; settings = conf_next(self->config, &conf_ship_kind, settings)) {
        if (!NT_ARRAY_RESERVE(&self->couriers, self->couriers.count + 1))
            return nt_fail_memory(error);
        r = courier_start(&self->couriers.items[self->couriers.count], settings, &setup, error);
        if (r >= 0)
            self->couriers.count++;
    }
    return r;
}

static void stop_couriers(service *self) {
    for (size_t i = 0; i < self->couriers.count; i++)
        courier_stop(self->couriers.items[i]);
    while (self->couriers.count)
        courier_free(self->couriers.items[--self->couriers.count]);
    nt_file_close(&self->state_fd);
}

static void announce(const service *self) {
    if (self->couriers.count)
        ship_log(LOG_INFO, "shipping %s to %zu %s", self->config->output->directory,
                 self->couriers.count,
                 nt_plural(self->couriers.count, "destination", "destinations"));
    else
        ship_log(LOG_NOTICE, "no [ship NAME] section is configured; waiting for a reload");
    sd_notify(0, self->couriers.count ? "READY=1" : "READY=1\nSTATUS=No destination");
}

/* Starts over with `*config`, which it swaps for the configuration that was in use. */
static int restart(service *self, conf **config, nt_error *error) {
    conf *previous = self->config;

    stop_couriers(self);
    self->config = *config;
    *config = previous;
    return start_couriers(self, error);
}

static int reload(service *self, nt_error *error) {
    conf *other = NULL;

    sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" PRId64, ship_monotonic() / NT_MICROSECOND);

    int r = load(self->options, &other, error);
    if (r >= 0)
        r = restart(self, &other, error);
    if (r < 0) {
        ship_log(LOG_ERR, "%s; keeping the old configuration", error->message);
        r = other ? restart(self, &other, error) : 0;
    }
    conf_free(other);
    if (r >= 0)
        announce(self);
    return r;
}

static int on_signal(service *self, nt_error *error) {
    struct signalfd_siginfo info;

    if (read(self->signal_fd, &info, sizeof(info)) != sizeof(info))
        return 0;
    if (info.ssi_signo == SIGHUP && !self->options->once)
        return reload(self, error);
    self->stopping = true;
    return 0;
}

static void on_spool_change(service *self) {
    char events[4 * NT_KIB];

    while (read(self->watch_fd, events, sizeof(events)) > 0)
        continue;
    watch(self);
    for (size_t i = 0; i < self->couriers.count && !self->options->once; i++)
        courier_wake(self->couriers.items[i]);
}

/* What all couriers have to say, as if they were one. */
static courier_news gather(const service *self) {
    courier_news all = {.ended = true, .complete = true};

    for (size_t i = 0; i < self->couriers.count; i++) {
        courier_news news = courier_report(self->couriers.items[i]);

        all.backlog_files += news.backlog_files;
        all.failing |= news.failing;
        all.ended &= news.ended;
        all.complete &= news.complete;
    }
    return all;
}

static void on_news(service *self) {
    eventfd_t count;

    eventfd_read(self->news_fd, &count);

    courier_news news = gather(self);
    if (self->couriers.count)
        sd_notifyf(0, "STATUS=Files to send: %" PRId64 "%s", news.backlog_files,
                   news.failing ? "; a destination is failing" : "");
    self->stopping |= self->options->once && news.ended;
}

static int loop(service *self, nt_error *error) {
    while (!self->stopping) {
        struct pollfd ready[] = {
            {self->signal_fd, POLLIN, 0},
            {self->watch_fd, POLLIN, 0},
            {self->news_fd, POLLIN, 0},
        };

        if (poll(ready, NT_COUNT(ready), ship_poll_timeout(self->rescan_at)) < 0 && errno != EINTR)
            return nt_fail_errno(error, -errno, "cannot wait");
        if (ready[1].revents || ship_monotonic() >= self->rescan_at)
            on_spool_change(self);
        if (ready[2].revents)
            on_news(self);

        int r = ready[0].revents ? on_signal(self, error) : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

/* Threads inherit the mask, so this comes before any is started. */
static int open_events(service *self, nt_error *error) {
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    if ((self->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)) < 0 ||
        (self->news_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return nt_fail_errno(error, -errno, "cannot start");

    /* A user has few of these, and without one the spool is polled. */
    self->watch_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    return 0;
}

static int serve(service *self, nt_error *error) {
    int r = open_events(self, error);

    if (r >= 0)
        r = load(self->options, &self->config, error);
    if (r >= 0)
        r = start_couriers(self, error);
    if (r < 0)
        return r;
    if (!self->options->once)
        announce(self);
    else if (!self->couriers.count)
        return nt_fail(error, -EINVAL, "nowhere to ship to: add a [ship NAME] section to %s",
                       self->options->file ?: CONF_DEFAULT_FILE);
    return loop(self, error);
}

int ship_serve(const ship_options *options) {
    service self = {options, .state_fd = -1, .signal_fd = -1, .watch_fd = -1, .news_fd = -1};
    nt_error error;
    int r = serve(&self, &error);
    bool done = r >= 0 && (!options->once || gather(&self).complete);

    if (r < 0)
        ship_log(LOG_ERR, "%s", error.message);
    sd_notify(0, "STOPPING=1");
    stop_couriers(&self);
    free(self.couriers.items);
    conf_free(self.config);
    nt_file_close(&self.signal_fd);
    nt_file_close(&self.watch_fd);
    nt_file_close(&self.news_fd);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
