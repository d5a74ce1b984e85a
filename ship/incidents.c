#include "ship/incidents.h"

#include "lib/explain/explain.h"
#include "ship/system.h"

/*
 * A look is one run of `explain`. Between two there is at least INTERVAL_MIN, and at least
 * INTERVAL_FACTOR times the CPU time that the first took.
 */
#define INTERVAL_MIN (5 * NT_SECOND)
#define INTERVAL_FACTOR 100

/*
 * After an alarm, looks may take this many microseconds of CPU time a second, and this many may
 * follow one another at once.
 */
#define URGENT_RATE 40000
#define URGENT_LOOKS 5

/* A backlog is looked at in pieces of this length. */
#define BACKLOG_PIECE (30 * NT_MINUTE)

/* What happened this long ago is in the spool, if it ever will be. */
#define WRITTEN_WITHIN (5 * NT_SECOND)

#define RECORDS_PER_CHECK 65536

/* This is one reading of the spool. */
struct look {
    ship_destination *destination;
    uint64_t records;
    nt_paths paths;
    nt_selection selection;
    nt_reader *reader;
    nt_explain *explain;
    nt_explanation explanation;
};

static void look_deinit(struct look *look) {
    nt_explanation_deinit(&look->explanation);
    nt_explain_free(look->explain);
    nt_reader_free(look->reader);
    nt_strings_deinit(&look->paths);
}

static int check_for_stop(void *context, void **state NT_UNUSED, const nt_record *record NT_UNUSED,
                          nt_error *error NT_UNUSED) {
    struct look *look = context;

    return ++look->records % RECORDS_PER_CHECK || look->destination->wait(look->destination, 0)
               ? 0
               : -ECANCELED;
}

/* The feed has warned of the same damage. */
static void ignore_damage(void *context NT_UNUSED, const char *path NT_UNUSED,
                          const nt_error *error NT_UNUSED) {
}

static int explain(struct look *look, const char *spool, nt_interval range, nt_error *error) {
    const nt_subscriber stopper = {.context = look, .take = check_for_stop};
    const nt_reader_options options = {.selection = &look->selection, .warn = ignore_damage};

    look->selection = (nt_selection){.has_since = true,
                                     .has_until = true,
                                     .since = nt_time_clamp(range.from - NT_EXPLAIN_LOOKBACK),
                                     .until = range.until,
                                     .with_context = true,
                                     .with_margins = true};

    int r = nt_paths_add(&look->paths, spool, error);
    if (r >= 0)
        r = nt_reader_open(&look->reader, &look->paths, &options, error);
    if (r < 0)
        return r;
    if (!(look->explain = nt_explain_new(range, false)))
        return -ENOMEM;
    r = nt_explain_read(look->explain, look->reader, &stopper, error);
    return r < 0 ? r
                 : nt_explain_finish(look->explain, nt_reader_damaged(look->reader),
                                     &look->explanation);
}

static int on_leak(void *context, const nt_incident *incident, const nt_stacks *stacks) {
    ship_incidents *incidents = context;

    return nt_otlp_incidents_take_leak(&incidents->sent, incident, stacks, incidents->metrics);
}

void ship_incidents_subscribe(ship_incidents *incidents, nt_analysis *analysis,
                              nt_otlp_metrics *metrics) {
    incidents->metrics = metrics;
    incidents->lookout = (nt_lookout){.leak = on_leak, .context = incidents};
    nt_lookout_subscribe(&incidents->lookout, analysis);
}

static bool is_due(ship_incidents *incidents) {
    uint64_t cost = (uint64_t)(incidents->cost / NT_MICROSECOND);

    if (!incidents->looked ||
        now() - incidents->looked >= NT_MAX(incidents->cost * INTERVAL_FACTOR, INTERVAL_MIN))
        return true;
    return incidents->lookout.alarm &&
           nt_bucket_take(&incidents->urgent, now(), cost, URGENT_RATE, cost * URGENT_LOOKS);
}

int ship_incidents_look(ship_incidents *incidents, const ship_feed_setup *setup, int64_t time,
                        bool waiting) {
    nt_otlp_incidents *sent = &incidents->sent;

    /*
     * The margin keeps the last record within the range, although the clocks of files differ a
     * little.
     */
    int64_t until = nt_time_clamp(time + NT_MILLISECOND);
    bool has_news = time && (until != sent->judged || nt_otlp_incidents_are_open(sent));
    if (!has_news ||
        (waiting ? !setup->once && !is_due(incidents) : until - sent->judged < BACKLOG_PIECE))
        return 0;

    NT_CLEANUP(look_deinit) struct look look = {.destination = setup->destination};
    int64_t used = now_on(CLOCK_THREAD_CPUTIME_ID);
    nt_interval range = nt_otlp_incidents_range(sent, until);
    nt_error error;
    int r = explain(&look, setup->config->output->directory, range, &error);

    incidents->cost = now_on(CLOCK_THREAD_CPUTIME_ID) - used;
    incidents->looked = now();
    incidents->lookout.alarm = false;
    if (r == -ENOMEM || r == -ECANCELED)
        return r == -ENOMEM ? r : 0;
    if (r < 0) {
        nt_error_prefix(&error, r, "cannot look for incidents");
        setup->warn(setup->context, error.message);
    }
    return nt_otlp_incidents_take(sent, &look.explanation, range,
                                  waiting ? NT_MAX(until, now_utc() - WRITTEN_WITHIN) : until,
                                  incidents->metrics);
}
