#include "daemon/spool/recorder.h"

#include "daemon/base/log.h"
#include "lib/base/units.h"
#include "os/now.h"

#define CLOCK_STEP_MIN (100 * NT_MILLISECOND)

/* This holds one or two thousand open activities of a process. */
#define ACTIVITIES_MEMORY NT_MIB

/* A time at which the open file is to be finished. */
struct cut {
    nt_list link;
    int64_t time;
    bool steps_clock;
    nt_clock clock;
    spool_finished_fn *done;
    void *context;
};

static int take(void *context, const nt_record *record, nt_error *error) {
    return spool_take(&((struct recorder *)context)->spool, record, error);
}

/* The only failure is lack of memory for a name or the analysis, which costs no event. */
static void release(struct recorder *recorder, int64_t until) {
    nt_error error;

    for (bool logged = false; nt_merger_release(&recorder->merger, until, &error) < 0;
         logged = true)
        if (!logged)
            log_error("%s", error.message);
}

static struct cut *add_cut(struct recorder *recorder, int64_t time) {
    struct cut *cut = calloc(1, sizeof(*cut));
    nt_list *before = &recorder->cuts;

    if (!cut)
        return NULL;
    cut->time = time;
    while (before->previous != &recorder->cuts &&
           NT_CONTAINER_OF(before->previous, struct cut, link)->time > time)
        before = before->previous;
    nt_list_append(before, &cut->link);
    return cut;
}

int recorder_cut(struct recorder *recorder, int64_t time, spool_finished_fn *done, void *context) {
    struct cut *cut = add_cut(recorder, time);

    if (!cut)
        return -ENOMEM;
    cut->done = done;
    cut->context = context;
    return 0;
}

static void watch_clock(struct recorder *recorder, nt_clock clock) {
    int64_t step = clock.utc - nt_clock_to_utc(recorder->clock, clock.time);
    char text[NT_UNITS_TEXT_SIZE];

    /* The step came at some time since the last look. What came before that keeps the old pair. */
    struct cut *cut = llabs(step) > CLOCK_STEP_MIN ? add_cut(recorder, recorder->ticked) : NULL;
    if (cut) {
        cut->steps_clock = true;
        cut->clock = recorder->clock = clock;
        log_info("the wall clock has stepped %s by %s, so a new file begins",
                 step < 0 ? "back" : "forward", nt_format_duration(llabs(step), text));
    }
    recorder->ticked = clock.time;
}

static void release_with_cuts(struct recorder *recorder, int64_t until) {
    for (struct cut *cut;
         (cut = NT_LIST_FIRST(&recorder->cuts, struct cut, link)) && cut->time <= until;) {
        nt_list_remove(&cut->link);
        release(recorder, cut->time);
        spool_finish(&recorder->spool, cut->time, cut->done, cut->context);
        if (cut->steps_clock)
            recorder->analysis.clock = cut->clock;
        free(cut);
    }
    release(recorder, until);
}

void recorder_advance(struct recorder *recorder, int64_t watermark, nt_clock now) {
    watch_clock(recorder, now);
    recorder->watermark = NT_MAX(recorder->watermark, watermark);
    release_with_cuts(recorder, watermark);
    spool_tick(&recorder->spool, watermark, now.time);
}

void recorder_relieve(struct recorder *recorder) {
    release(recorder, INT64_MIN);
}

void recorder_emit_at(struct recorder *recorder, nt_process *process, int64_t time,
                      const nt_recorder_event *event) {
    if (nt_merger_emit(&recorder->merger, process, time, event) < 0)
        log_error("out of memory for an event of the provider " NT_NAME_NETTRACED);
}

void recorder_emit(struct recorder *recorder, nt_process *process, const nt_recorder_event *event) {
    recorder_emit_at(recorder, process, now(), event);
}

void recorder_finish(struct recorder *recorder, nt_clock now, spool_finished_fn *done,
                     void *context) {
    watch_clock(recorder, now);
    spool_retry(&recorder->spool);
    release_with_cuts(recorder, INT64_MAX);
    spool_close(&recorder->spool, now.time, done, context);
}

bool recorder_idle(const struct recorder *recorder) {
    return nt_merger_idle(&recorder->merger) && nt_list_empty(&recorder->cuts) &&
           spool_idle(&recorder->spool);
}

void recorder_on_file(struct recorder *recorder, spool_finished_fn *listener, void *context) {
    recorder->spool.on_file = listener;
    recorder->spool.file_context = context;
}

void recorder_configure(struct recorder *recorder, const conf *config) {
    recorder->config = recorder->spool.config = config;
    recorder->merger.options.memory_limit = (size_t)config->limits->memory;
}

int recorder_open(struct recorder *recorder, const conf *config, nt_error *error) {
    nt_list_init(&recorder->cuts);
    nt_merger_init(&recorder->merger, (nt_merger_options){.pointer_size = sizeof(uint64_t),
                                                          .consumer = {take, recorder}});
    recorder_configure(recorder, config);
    return spool_open(&recorder->spool, config, error);
}

int recorder_start(struct recorder *recorder, uv_loop_t *loop, nt_clock now, nt_error *error) {
    nt_analysis_init(&recorder->analysis, now);
    recorder->analysis.activities_memory = ACTIVITIES_MEMORY;
    nt_totals_init(&recorder->totals, &recorder->analysis);

    int r = spool_start(&recorder->spool, loop, &recorder->merger, &recorder->analysis, error);
    recorder->clock = now;
    recorder->ticked = now.time;
    recorder->last_recorded = recorder->spool.disk.folder.last_written;
    recorder->follows_crash = recorder->spool.disk.folder.was_left_open;
    return r;
}

void recorder_deinit(struct recorder *recorder) {
    nt_analysis_deinit(&recorder->analysis);
    nt_totals_deinit(&recorder->totals);
    spool_deinit(&recorder->spool);
    nt_merger_deinit(&recorder->merger);
}
