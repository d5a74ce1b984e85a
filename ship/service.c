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
#include "ship/system.h"
#include "ship/uploader.h"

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
    NT_ARRAY(ship_uploader *) uploaders;
    int state_fd;
    int signal_fd;
    int watch_fd;
    int progress_fd;
    int64_t rescan_at;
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

    self->rescan_at = now() + (watched ? RESCAN_INTERVAL : UNWATCHED_INTERVAL);
}

static int start_uploaders(service *self, nt_error *error) {
    const conf_output *output = self->config->output;
    const conf_ship *settings = conf_next(self->config, &conf_ship_kind, NULL);
    int r = settings ? lock_state(self, error) : 0;
    ship_uploader_setup setup = {self->config,   output->directory, output->receipts,
                                 self->state_fd, self->progress_fd, self->options->once};

    watch(self);
    for (; settings && r >= 0; settings = conf_next(self->config, &conf_ship_kind, settings)) {
        if (!NT_ARRAY_RESERVE(&self->uploaders, self->uploaders.count + 1))
            return nt_fail_memory(error);
        r = ship_uploader_start(&self->uploaders.items[self->uploaders.count], settings, &setup,
                                error);
        if (r >= 0)
            self->uploaders.count++;
    }
    return r;
}

static void stop_uploaders(service *self) {
    for (size_t i = 0; i < self->uploaders.count; i++)
        ship_uploader_stop(self->uploaders.items[i]);
    while (self->uploaders.count)
        ship_uploader_free(self->uploaders.items[--self->uploaders.count]);
    nt_file_close(&self->state_fd);
}

static void announce(const service *self) {
    if (self->uploaders.count)
        ship_log(LOG_INFO, "shipping %s to %zu %s", self->config->output->directory,
                 self->uploaders.count,
                 nt_plural(self->uploaders.count, "destination", "destinations"));
    else
        ship_log(LOG_NOTICE, "no [ship NAME] section is configured; waiting for a reload");
    sd_notify(0, self->uploaders.count ? "READY=1" : "READY=1\nSTATUS=No destination");
}

/* Restarts the uploaders with `*config`, and leaves the configuration that was in use there. */
static int restart(service *self, conf **config, nt_error *error) {
    conf *previous = self->config;

    stop_uploaders(self);
    self->config = *config;
    *config = previous;
    return start_uploaders(self, error);
}

static int reload(service *self, nt_error *error) {
    conf *other = NULL;

    sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" PRId64, now() / NT_MICROSECOND);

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

static ship_progress total_progress(const service *self) {
    ship_progress all = {.ended = true, .complete = true};

    for (size_t i = 0; i < self->uploaders.count; i++) {
        ship_progress progress = ship_uploader_progress(self->uploaders.items[i]);

        all.backlog_files += progress.backlog_files;
        all.failing |= progress.failing;
        all.ended &= progress.ended;
        all.complete &= progress.complete;
    }
    return all;
}

static int loop(service *self, nt_error *error) {
    bool once = self->options->once;

    for (;;) {
        struct pollfd ready[] = {
            {self->signal_fd, POLLIN, 0},
            {self->watch_fd, POLLIN, 0},
            {self->progress_fd, POLLIN, 0},
        };

        if (poll(ready, NT_COUNT(ready), ship_poll_timeout(self->rescan_at)) < 0 && errno != EINTR)
            return nt_fail_errno(error, -errno, "cannot wait");

        /* An uploader lists the whole spool again, so what the events say does not matter. */
        if (ready[1].revents || now() >= self->rescan_at) {
            char events[4 * NT_KIB];

            while (read(self->watch_fd, events, sizeof(events)) > 0)
                continue;
            watch(self);
            for (size_t i = 0; i < self->uploaders.count && !once; i++)
                ship_uploader_wake(self->uploaders.items[i]);
        }

        eventfd_t count;
        if (ready[2].revents && eventfd_read(self->progress_fd, &count) == 0) {
            ship_progress progress = total_progress(self);

            if (self->uploaders.count)
                sd_notifyf(0, "STATUS=Files to send: %" PRId64 "%s", progress.backlog_files,
                           progress.failing ? "; a destination is failing" : "");
            if (once && progress.ended)
                return 0;
        }

        struct signalfd_siginfo info;
        if (ready[0].revents && read(self->signal_fd, &info, sizeof(info)) == sizeof(info)) {
            if (info.ssi_signo != SIGHUP || once)
                return 0;

            int r = reload(self, error);
            if (r < 0)
                return r;
        }
    }
}

static int serve(service *self, nt_error *error) {
    sigset_t signals;

    /* Threads inherit the signal mask, so it is set before any is started. */
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    if ((self->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)) < 0 ||
        (self->progress_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return nt_fail_errno(error, -errno, "cannot start");

    /* Each user may have only a few inotify instances. If this fails, the spool is polled. */
    self->watch_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);

    int r = load(self->options, &self->config, error);
    if (r >= 0)
        r = start_uploaders(self, error);
    if (r < 0)
        return r;
    if (!self->options->once)
        announce(self);
    else if (!self->uploaders.count)
        return nt_fail(error, -EINVAL, "nowhere to ship to: add a [ship NAME] section to %s",
                       self->options->file ?: CONF_DEFAULT_FILE);
    return loop(self, error);
}

int ship_serve(const ship_options *options) {
    service self = {options, .state_fd = -1, .signal_fd = -1, .watch_fd = -1, .progress_fd = -1};
    nt_error error;
    int r = serve(&self, &error);
    bool done = r >= 0 && (!options->once || total_progress(&self).complete);

    if (r < 0)
        ship_log(LOG_ERR, "%s", error.message);
    sd_notify(0, "STOPPING=1");
    stop_uploaders(&self);
    free(self.uploaders.items);
    conf_free(self.config);
    nt_file_close(&self.signal_fd);
    nt_file_close(&self.watch_fd);
    nt_file_close(&self.progress_fd);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
