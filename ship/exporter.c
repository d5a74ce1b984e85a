#include "ship/exporter.h"

#include <stdio.h>

#include "lib/store/file.h"
#include "ship/otlp.h"
#include "ship/queue.h"
#include "ship/system.h"

#define POLL_INTERVAL NT_SECOND
#define STATE_SIZE_MAX (64 * NT_MIB)

/*
 * A save syncs the disk, so saves are a second apart, and a second more for each time that the
 * state has this many bytes.
 */
#define SAVED_BYTES_PER_SECOND (32 * NT_KIB)

/* A receiver that refuses one kind of batch holds up the others for at most this long. */
#define REFUSAL_WAIT_MAX (2 * NT_SECOND)

/* --once gives up after this many failures in a row. */
#define GIVE_UP_AFTER 3

struct ship_exporter {
    ship_exporter_setup setup;
    char file[NAME_MAX + 1];
    ship_feed *feed; /* It is NULL until it opens, and again after an error. */
    bool loaded;
    bool caught_up;

    nt_buf state; /* This is from the last moment at which all had been sent. */
    nt_position position;
    bool unsaved;
    int64_t save_allowed;

    int64_t ready_at;
    unsigned failures; /* These are in a row. */
    bool incomplete;   /* Something has been dropped. */
};

ship_exporter *ship_exporter_new(const ship_exporter_setup *setup) {
    ship_exporter *self = calloc(1, sizeof(*self));

    if (!self)
        return NULL;
    self->setup = *setup;
    snprintf(self->file, sizeof(self->file), "%s.otlp",
             setup->feed.destination->settings->section.name);
    return self;
}

void ship_exporter_free(ship_exporter *self) {
    if (!self)
        return;
    ship_feed_free(self->feed);
    nt_buf_deinit(&self->state);
    free(self);
}

/* The wait is at most `longest`, beyond the `retry_after` that the receiver asked for. */
static void back_off(ship_exporter *self, const char *message, int64_t retry_after,
                     int64_t longest) {
    ship_destination *destination = self->setup.feed.destination;
    const conf_ship *settings = destination->settings;

    /* An attempt that was abandoned says nothing about the receiver. */
    if (!destination->wait(destination, 0))
        return;
    self->setup.failed(self->setup.feed.context, message);
    self->failures++;
    self->ready_at = now() + retry_after +
                     ship_backoff(settings->retry_min, NT_MIN(settings->retry_max, longest),
                                  self->failures, ship_random());
    if (self->setup.feed.once &&
        (self->failures >= GIVE_UP_AFTER || retry_after > settings->retry_max))
        self->ready_at = SHIP_NEVER;
}

/* The next feed goes on from the last state, so the batches that go with this one come again. */
static void fail_feed(ship_exporter *self, const nt_error *error) {
    ship_feed_free(self->feed);
    self->feed = NULL;
    self->caught_up = false;
    back_off(self, error->message, 0, NT_TIME_MAX);
}

/* The feed's outbox must be empty. */
static void keep_state(ship_exporter *self) {
    nt_buf state = {0};

    ship_feed_save(self->feed, &state);
    if (state.failed || nt_span_equal(nt_buf_span(&state), nt_buf_span(&self->state))) {
        nt_buf_deinit(&state);
        return;
    }
    nt_buf_deinit(&self->state);
    self->state = state;
    self->position = *ship_feed_position(self->feed);
    self->unsaved = true;
}

static void save_state(ship_exporter *self) {
    int r = nt_file_replace(self->setup.state_fd, self->file, nt_buf_span(&self->state));
    nt_error error;

    self->unsaved = r < 0;
    self->save_allowed =
        now() + NT_SECOND * (int64_t)(1 + self->state.size / SAVED_BYTES_PER_SECOND);
    if (r < 0) {
        nt_fail_errno(&error, r, "cannot write %s", self->file);
        self->setup.failed(self->setup.feed.context, error.message);
    }
}

static int load_state(ship_exporter *self, nt_error *error) {
    NT_CLEANUP(nt_file_close) int fd = nt_file_open(self->setup.state_fd, self->file, 0);

    nt_buf_clear(&self->state);

    int r = fd < 0 ? fd : nt_file_read_all(fd, STATE_SIZE_MAX, &self->state);
    self->loaded = r >= 0 || r == -ENOENT || r == -E2BIG;
    return self->loaded ? 0 : nt_fail_errno(error, r, "cannot read %s", self->file);
}

static void open_feed(ship_exporter *self) {
    const ship_feed_setup *setup = &self->setup.feed;
    nt_error error;
    int r = self->loaded ? 0 : load_state(self, &error);

    if (r >= 0)
        r = ship_feed_open(&self->feed, setup, nt_buf_span(&self->state), &error);
    if (r == -EBADMSG && self->state.size) {
        nt_fail(&error, r, "%s is damaged; beginning again with the newest file", self->file);
        setup->warn(setup->context, error.message);
        nt_buf_clear(&self->state);
    } else if (r < 0) {
        fail_feed(self, &error);
    } else {
        /* A new destination saves where it began, even if the receiver is down from the start. */
        keep_state(self);
        self->position = *ship_feed_position(self->feed);
    }
}

/* Waits for the spool to grow. --once ends here, or a busy host would keep it going for ever. */
static void wait_for_more(ship_exporter *self) {
    self->ready_at =
        self->setup.feed.once ? SHIP_NEVER : NT_MAX(self->ready_at, now() + POLL_INTERVAL);
}

static void read_on(ship_exporter *self) {
    nt_error error;
    int state = ship_feed_step(self->feed, &error);

    if (state < 0) {
        fail_feed(self, &error);
        return;
    }
    self->caught_up = state == NT_FOLLOWER_WAITING;
    if (!self->caught_up || nt_otlp_outbox_first(ship_feed_outbox(self->feed)))
        return;

    /* Bytes that gave nothing to send are not worth a save, but the end of a file is. */
    const nt_position *position = ship_feed_position(self->feed);
    if (self->setup.feed.once || position->offset == NT_POSITION_END ||
        nt_stem_compare(&position->stem, &self->position.stem) != 0)
        keep_state(self);
    wait_for_more(self);
}

static void send_batch(ship_exporter *self, nt_otlp_outbox *outbox) {
    const ship_exporter_setup *setup = &self->setup;
    ship_destination *destination = setup->feed.destination;
    const nt_otlp_batch *batch = nt_otlp_outbox_first(outbox);
    ship_otlp_result result = ship_otlp_send(destination, batch);
    nt_error *error = &destination->error;

    nt_error_prefix(error, 0, "%s", nt_otlp_signal_name(batch->signal));
    if (result.outcome == SHIP_OK) {
        self->failures = 0;
        setup->delivered(setup->feed.context, result.bytes);
        if (result.remark)
            (result.dropped ? setup->failed : setup->feed.warn)(setup->feed.context,
                                                                error->message);
    } else {
        /* The wait after a denial keeps a wrong key from using up the backlog. */
        back_off(self, error->message, destination->retry_after,
                 result.outcome == SHIP_FAILED || result.denied ? NT_TIME_MAX : REFUSAL_WAIT_MAX);
    }
    if (result.outcome == SHIP_FAILED)
        return;
    self->incomplete |= result.dropped > 0;
    if (ship_feed_drop(self->feed, batch->signal, result.reason, result.dropped) < 0) {
        nt_fail_memory(error);
        fail_feed(self, error);
        return;
    }
    nt_otlp_outbox_remove_first(outbox);
    if (nt_otlp_outbox_first(outbox))
        return;
    keep_state(self);
    if (self->caught_up)
        wait_for_more(self);
}

int64_t ship_exporter_work(ship_exporter *self) {
    if (now() >= self->ready_at) {
        if (!self->feed)
            open_feed(self);
        else if (nt_otlp_outbox_first(ship_feed_outbox(self->feed)))
            send_batch(self, ship_feed_outbox(self->feed));
        else
            read_on(self);
    }
    if (self->unsaved && now() >= self->save_allowed)
        save_state(self);
    return self->unsaved && self->ready_at != SHIP_NEVER
               ? NT_MIN(self->ready_at, self->save_allowed)
               : self->ready_at;
}

bool ship_exporter_finish(ship_exporter *self) {
    bool all_sent = self->caught_up && !nt_otlp_outbox_first(ship_feed_outbox(self->feed));

    if (all_sent)
        keep_state(self);
    if (self->unsaved)
        save_state(self);
    return all_sent && !self->incomplete && !self->unsaved;
}

const nt_position *ship_exporter_position(const ship_exporter *self) {
    return &self->position;
}
