#include "ship/feed.h"

#include <unistd.h>
#include <xxhash.h>

#include "conf/forward.h"
#include "lib/otlp/logs.h"
#include "lib/store/listing.h"
#include "lib/store/machine-id.h"
#include "rules/matcher.h"
#include "ship/incidents.h"
#include "ship/system.h"

#define STATE_HEADING "nettrace-otlp 1\n"

struct forward {
    const conf_section *section;
    nt_otlp_rule rule;
};

struct ship_feed {
    ship_feed_setup setup;
    char host_name[HOST_NAME_MAX + 1];
    nt_buf host_attributes;

    nt_selection everything;
    nt_follower *follower;
    nt_position resume; /* While this is known, what comes before it is being read again. */
    bool in_new_file;
    int64_t time; /* This is the latest in the file that is being read. */

    nt_analysis analysis;
    struct matcher matcher;
    NT_ARRAY(struct forward) forwards;
    nt_otlp_outbox outbox;
    nt_otlp_metrics metrics;
    nt_otlp_logs logs;
    ship_incidents incidents;
    int status; /* This is the first error of a hook that cannot return one. */
};

static bool sends(const ship_feed *feed, unsigned signals) {
    return feed->setup.destination->settings->signals & signals;
}

static void describe_occurrence(const void *occurrence, nt_buf *out) {
    occurrence_describe(occurrence, out);
}

static void on_match(void *context, const conf_section *section,
                     const struct occurrence *occurrence) {
    ship_feed *feed = context;
    const nt_otlp_choice choice = {conf_occasion_names[occurrence->on], occurrence->derived,
                                   occurrence->crash, describe_occurrence, occurrence};

    for (size_t i = 0; i < feed->forwards.count && feed->status >= 0; i++)
        if (feed->forwards.items[i].section == section)
            feed->status =
                nt_otlp_logs_forward(&feed->logs, &feed->forwards.items[i].rule, &choice);
}

static int take(void *context, const nt_record *record, nt_error *error) {
    ship_feed *feed = context;

    /* Each file has a clock of its own, so only between files can time step back. */
    feed->time = feed->in_new_file ? record->time : NT_MAX(feed->time, record->time);
    if (feed->in_new_file)
        nt_analysis_forget_gone(&feed->analysis, feed->time);
    feed->in_new_file = false;
    if (!feed->incidents.sent.judged)
        feed->incidents.sent.judged = feed->time;
    nt_otlp_logs_advance(&feed->logs, feed->time);

    /* An event of the recorder other than Usage may follow a gap, in which waits must not age. */
    int r = nt_analysis_take(&feed->analysis, record, error);
    if (r >= 0 && feed->forwards.count &&
        (!nt_record_is_from_recorder(record) || record->metadata->event_id == NT_RECORDER_USAGE))
        matcher_advance(&feed->matcher, feed->time);
    return r;
}

/* The receiver is told too, since what it has is no longer all that happened. */
static void on_damage(void *context, const char *path, const nt_error *cause) {
    ship_feed *feed = context;
    NT_CLEANUP(nt_otlp_record_deinit)
    nt_otlp_record record = {"nettraced.gap", feed->time ?: now_utc(), .severity = NT_OTLP_WARN};

    if (feed->outbox.muted)
        return;
    nt_buf_printf(&record.body, "%s: %s", path, cause->message);
    nt_otlp_add_resource(&record.resource, &feed->outbox.host, NULL);
    feed->setup.warn(feed->setup.context, nt_buf_text(&record.body));
    if (feed->status >= 0 && sends(feed, CONF_SENDS_LOGS))
        feed->status = nt_otlp_record_send(&record, &feed->outbox);
}

static int describe_host(ship_feed *feed) {
    const conf *config = feed->setup.config;
    char machine_id[NT_MACHINE_ID_SIZE];

    nt_machine_id_read(machine_id);
    if (machine_id[strspn(machine_id, "0")])
        nt_otlp_add_name(&feed->host_attributes, "host.id", machine_id);
    for (size_t i = 0; i < config->labels->list.count; i++)
        nt_otlp_add_name(&feed->host_attributes, config->labels->list.items[i].name,
                         config->labels->list.items[i].value);
    gethostname(feed->host_name, sizeof(feed->host_name) - 1);
    feed->outbox.host = (nt_otlp_host){config->output->host_name ?: feed->host_name,
                                       nt_buf_span(&feed->host_attributes)};
    return nt_buf_status(&feed->host_attributes);
}

static int subscribe(ship_feed *feed) {
    const conf *config = feed->setup.config;
    uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);

    nt_analysis_init(&feed->analysis, (nt_clock){0});
    nt_otlp_metrics_init(&feed->metrics, sends(feed, CONF_SENDS_METRICS) ? &feed->analysis : NULL,
                         &feed->outbox);
    if (!sends(feed, CONF_SENDS_LOGS))
        return 0;
    ship_incidents_subscribe(&feed->incidents, &feed->analysis, &feed->metrics);
    matcher_init(&feed->matcher, &feed->analysis, memory, on_match, feed);
    nt_otlp_logs_init(&feed->logs, &feed->analysis, &feed->metrics,
                      feed->setup.destination->settings->exceptions);
    for (const conf_forward *at = NULL; (at = conf_next(config, &conf_forward_kind, at));) {
        const struct forward forward = {
            &at->section,
            {at->section.name, at->priority, at->stacks, at->rate, .burst = at->burst}};

        if (!NT_ARRAY_PUSH(&feed->forwards, forward) ||
            !matcher_add(&feed->matcher, &at->section, &at->when))
            return -ENOMEM;
    }
    return 0;
}

static int load(ship_feed *feed, nt_span state) {
    nt_cursor cursor = nt_cursor_over(state.data, state.size);
    char stem[NT_SPOOL_NAME_SIZE] = "";

    if (!nt_span_is(nt_cursor_take(&cursor, strlen(STATE_HEADING)), STATE_HEADING))
        return -EBADMSG;

    uint64_t checksum = nt_cursor_u64(&cursor);
    if (checksum != XXH3_64bits(cursor.at, nt_cursor_left(&cursor)))
        return -EBADMSG;

    nt_span name = nt_cursor_string(&cursor);
    nt_copy(stem, name.data, NT_MIN(name.size, sizeof(stem) - 1));
    feed->resume.known = nt_stem_parse(stem, &feed->resume.stem);
    feed->resume.offset = nt_cursor_u64(&cursor);

    int r = nt_otlp_incidents_load(&feed->incidents.sent, &cursor)
                ?: nt_otlp_metrics_load(&feed->metrics, &cursor);
    feed->time = feed->incidents.sent.judged;
    return r < 0 || !cursor.failed ? r : -EBADMSG;
}

void ship_feed_save(const ship_feed *feed, nt_buf *state) {
    const nt_position *position = ship_feed_position(feed);
    char stem[NT_SPOOL_NAME_SIZE];

    nt_buf_clear(state);
    nt_buf_put_text(state, STATE_HEADING);
    nt_buf_put_u64(state, 0);

    size_t start = state->size;
    nt_buf_put_string(state,
                      nt_span_of(position->known ? nt_stem_text(&position->stem, stem) : ""));
    nt_buf_put_u64(state, position->offset);
    nt_otlp_incidents_save(&feed->incidents.sent, state);
    nt_otlp_metrics_save(&feed->metrics, state);
    if (state->failed)
        return;

    uint64_t checksum = XXH3_64bits(state->data + start, state->size - start);
    nt_buf_patch(state, start - sizeof(checksum), &checksum, sizeof(checksum));
}

/*
 * To go on as if it had never stopped, the analysis stage must know what was open at the position,
 * and the readings before it. So that file and the one before it are read again.
 */
static int choose_start(ship_feed *feed, bool is_new, nt_position *start, nt_error *error) {
    NT_CLEANUP(nt_spool_listing_deinit) nt_spool_listing listing = {0};
    int r = nt_spool_list_only(feed->setup.config->output->directory, false, &listing, error);
    const nt_spool_entry *entry =
        r >= 0 && feed->resume.known ? nt_spool_find(&listing, &feed->resume.stem) : NULL;

    *start = feed->resume;
    if (entry && nt_spool_has_trace(entry)) {
        if (entry > listing.items && nt_spool_has_trace(entry - 1))
            entry--;
        *start = (nt_position){.known = true, .stem = entry->stem};
        return 0;
    }
    feed->resume.known = false;
    for (size_t i = 0; is_new && i < listing.count; i++)
        if (nt_spool_has_trace(&listing.items[i]))
            *start = (nt_position){.known = true, .stem = listing.items[i].stem};
    return r;
}

int ship_feed_open(ship_feed **out, const ship_feed_setup *setup, nt_span state, nt_error *error) {
    const char *spool = setup->config->output->directory;
    ship_feed *feed = calloc(1, sizeof(*feed));
    nt_position start;

    if (!feed)
        return nt_fail_memory(error);
    feed->setup = *setup;
    feed->in_new_file = true;

    int r = describe_host(feed) ?: subscribe(feed) ?: state.size ? load(feed, state) : 0;
    if (r == -ENOMEM)
        nt_fail_memory(error);
    if (r >= 0)
        r = choose_start(feed, !state.size, &start, error);
    if (r >= 0)
        r = nt_follower_open(&feed->follower, spool,
                             &(nt_follower_options){.selection = &feed->everything,
                                                    .position = start,
                                                    .pause = feed->resume,
                                                    .consumer = {take, feed},
                                                    .warn = on_damage,
                                                    .context = feed},
                             error);
    if (r < 0)
        ship_feed_free(feed);
    else
        *out = feed;
    return r;
}

void ship_feed_free(ship_feed *feed) {
    if (!feed)
        return;
    nt_analysis_deinit(&feed->analysis);
    matcher_deinit(&feed->matcher);
    nt_otlp_logs_deinit(&feed->logs);
    nt_follower_free(feed->follower);
    nt_otlp_incidents_deinit(&feed->incidents.sent);
    nt_otlp_metrics_deinit(&feed->metrics);
    nt_otlp_outbox_deinit(&feed->outbox);
    nt_buf_deinit(&feed->host_attributes);
    free(feed->forwards.items);
    free(feed);
}

int ship_feed_step(ship_feed *feed, nt_error *error) {
    const nt_position *position = nt_follower_position(feed->follower);

    feed->resume.known = nt_position_is_before(position, &feed->resume);
    feed->outbox.muted = feed->resume.known;

    int state = nt_follower_step(feed->follower, error);
    if (state < 0)
        return state;
    feed->in_new_file |= position->offset == NT_POSITION_END;

    bool waiting = state == NT_FOLLOWER_WAITING;
    int r = feed->status;
    if (r >= 0 && !feed->outbox.muted && sends(feed, CONF_SENDS_LOGS))
        r = ship_incidents_look(&feed->incidents, &feed->setup, feed->time, waiting);
    for (nt_otlp_signal signal = 0; r >= 0 && signal < NT_OTLP_SIGNALS; signal++) {
        if (!feed->outbox.overflowed[signal])
            continue;
        feed->setup.warn(feed->setup.context, "too much came at once, and some of it is dropped");
        r = ship_feed_drop(feed, signal, "full", feed->outbox.overflowed[signal]);
        feed->outbox.overflowed[signal] = 0;
    }

    /*
     * The state can be saved only while the outbox is empty, so once a batch is full all are
     * sealed.
     */
    if (r >= 0 && (waiting || nt_otlp_outbox_first(&feed->outbox)))
        r = nt_otlp_outbox_seal(&feed->outbox);
    return r < 0 ? nt_fail_memory(error) : state;
}

nt_otlp_outbox *ship_feed_outbox(ship_feed *feed) {
    return &feed->outbox;
}

int ship_feed_drop(ship_feed *feed, nt_otlp_signal signal, const char *reason, uint64_t count) {
    return nt_otlp_metrics_drop(&feed->metrics, NULL, signal, reason, count);
}

const nt_position *ship_feed_position(const ship_feed *feed) {
    const nt_position *position = nt_follower_position(feed->follower);

    return nt_position_is_before(position, &feed->resume) ? &feed->resume : position;
}
