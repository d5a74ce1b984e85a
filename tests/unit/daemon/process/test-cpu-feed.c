#include "daemon/process/cpu-feed.h"
#include "lib/runtime/universal.h"
#include "os/now.h"
#include "tests/unit/daemon/names/rig.h"
#include "tests/unit/daemon/process/rig.h"
#include "tests/unit/test.h"

#define PID 100
#define MS NT_MILLISECOND

/* A sampled process. The test plays the connector and the inspector, some time in the past. */
struct sampled {
    struct rig *names;
    struct process_rig sessions;
    struct processes processes;
    struct facts facts;
    struct cost cost;
    struct totals totals;
    struct feeds feeds;
    struct cpu_feed feed;
    struct stream *stream;
    int64_t start;
    nt_buf merged, texts;
};

static struct sampled s;

static int note(void *context NT_UNUSED, const nt_record *record, nt_error *error NT_UNUSED) {
    nt_recorder_event event;

    if (nt_recorder_event_read(record->metadata, nt_record_payload(record), &s.texts, &event))
        nt_buf_printf(&s.merged, "lost(%ld) ", (long)event.count);
    else
        nt_buf_printf(&s.merged, "%lu/%lu ", (unsigned long)record->thread->tid,
                      (unsigned long)record->thread->local_tid);
    return 0;
}

static const char *merged(void) {
    nt_buf_clear(&s.merged);
    CHECK_INT(nt_merger_release(&s.names->recorder.merger, INT64_MAX, NULL), 0);
    return nt_buf_text(&s.merged);
}

static void count(uint64_t request, int64_t ms, uint64_t taken) {
    struct cpu_count body = {s.start + ms * MS, taken, 0};

    cpu_feed_take_count(&s.feed, &(struct message){MESSAGE_CPU_COUNT, 1, request, BODY_OF(body)},
                        body.time);
    cpu_feed_tick(&s.feed, body.time);
}

static void arrive(struct sample_head head) {
    NT_CLEANUP(nt_buf_deinit) nt_buf body = {0};

    sample_encode(&body, &head, BYTES("\0\x10\0\0\0\0\0\0"));
    rig_answer(s.names, &(struct message){.type = MESSAGE_SAMPLES, .body = nt_buf_span(&body)});
}

static void sample_at(int64_t ms, uint32_t tid) {
    arrive((struct sample_head){s.start + ms * MS, PID, tid, 53, 0});
}

static void drain(int64_t ms) {
    cpu_sampler_hurry(&s.processes.cpu, s.start + ms * MS);
    rig_run(s.names);
    cpu_feed_tick(&s.feed, s.start + ms * MS);
}

static void begin(uint64_t local_pid) {
    s = (struct sampled){.names = rig_new(8), .facts.numbers.pid = PID, .start = now() - NT_MINUTE};

    struct recorder *recorder = &s.names->recorder;
    nt_merger_init(&recorder->merger, (nt_merger_options){8, NT_MIB, {note, NULL}});
    recorder->watermark = s.start;
    process_rig_init(&s.sessions, false, "");
    process_rig_tick(&s.sessions, 0);
    s.processes = (struct processes){
        .config = s.sessions.config, .link = &s.names->link, .recorder = recorder};
    s.feeds = (struct feeds){.processes = &s.processes,
                             .facts = &s.facts,
                             .naming = rig_attach(s.names, 0),
                             .scheduler = &s.sessions.scheduler,
                             .cost = &s.cost,
                             .totals = &s.totals};
    s.feeds.process = s.names->processes[0];
    s.feeds.process->local_pid = local_pid;
    s.feed = (struct cpu_feed){.feeds = &s.feeds, .number = 1};
    s.stream = process_rig_stream(&s.sessions, "cpu");
    s.stream->requested = s.start;
    CHECK_INT(cpu_sampler_init(&s.processes.cpu, &s.names->namer), 0);
    CHECK_INT(cpu_feed_start(&s.feed, s.stream, NULL), 0);
    count(2 * s.stream->serial, 0, 0);
    drain(0);
    CHECK_INT(s.stream->state, STREAM_RUNNING);
}

static void end(void) {
    cpu_feed_deinit(&s.feed);
    cpu_sampler_deinit(&s.processes.cpu);
    s.names->namer.on_samples = NULL;
    nt_merger_deinit(&s.names->recorder.merger);
    process_rig_deinit(&s.sessions);
    rig_free(&s.names);
    nt_buf_deinit(&s.merged);
    nt_buf_deinit(&s.texts);
}

TEST(cpu_feed, each_sample_that_the_kernel_took_is_merged_or_lost_and_never_both) {
    begin(0);
    count(0, 500, 3);
    sample_at(100, 5);
    sample_at(700, 6);
    CHECK_TEXT(merged(), "5/5 6/6 ");
    drain(750);
    CHECK_TEXT(merged(), "lost(2) ");

    sample_at(200, 5);
    count(0, 1000, 1);
    drain(1250);
    CHECK_TEXT(merged(), "");
    CHECK(s.totals.samples == 2 && s.totals.lost_samples == 2);
    end();
}

TEST(cpu_feed, a_hung_inspector_holds_neither_the_merge_nor_a_stop) {
    begin(0);
    drain(300);
    CHECK_INT(cpu_sampler_tick(&s.processes.cpu, 10 * MS, s.start + 400 * MS), s.start + 300 * MS);
    s.names->inspector_stalls = true;
    drain(600);
    CHECK_INT(cpu_sampler_tick(&s.processes.cpu, 10 * MS, s.start + 5000 * MS),
              s.start + 4000 * MS);

    scheduler_retire(&s.sessions.scheduler, s.stream->sessions[0], "asked", s.start + 5000 * MS);
    scheduler_run(&s.sessions.scheduler, s.start + 5000 * MS);
    count(2 * s.stream->serial + 1, 5000, 90);
    CHECK_INT(s.stream->state, STREAM_STOPPING);
    drain(7100);
    CHECK_INT(s.stream->state, STREAM_ENDED);
    CHECK_TEXT(merged(), "lost(90) ");
    CHECK_INT(cpu_sampler_tick(&s.processes.cpu, 10 * MS, s.start + 7200 * MS), INT64_MAX);
    end();
}

TEST(cpu_feed, samples_of_a_container_wait_for_its_own_thread_ids) {
    const struct thread_ids pair = {.local = 7, .host = 105};

    begin(1);
    sample_at(100, 105);
    sample_at(110, 106);
    sample_at(300, 107);
    CHECK(s.feeds.threads_unknown);
    CHECK_TEXT(merged(), "");
    s.feeds.threads_unknown = false;
    cpu_feed_take_threads(&s.feed, BODY_OF(pair), s.start + 200 * MS);
    sample_at(400, 105);
    CHECK_TEXT(merged(), "105/7 106/4194410 105/7 ");
    CHECK(s.feeds.threads_unknown);
    end();
}

TEST(cpu_feed, the_inspector_cannot_make_up_a_weight_a_time_or_a_process) {
    begin(0);
    arrive((struct sample_head){s.start + MS, PID, 5, 60000, 0});
    arrive((struct sample_head){s.start + MS, PID + 1, 5, 53, 0});
    arrive((struct sample_head){s.start + MS, PID, 0, 53, 0});
    arrive((struct sample_head){s.start + MS, PID, 5, 0, 1000});
    arrive((struct sample_head){INT64_MAX, PID, 5, 53, 0});
    arrive((struct sample_head){INT64_MIN, PID, 5, 53, 0});
    CHECK_TEXT(merged(), "");
    end();
}
