/*
 * Fifty processes through the merger and the composer, on a simulated clock: a day of it, or for
 * scripts/soak a month. Processes, threads, methods and sessions come and go, pids are reused, and
 * sequence numbers wrap.
 */
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/nettrace/verifier.h"
#include "tests/unit/lib/merge/rig.h"
#include "tests/unit/lib/runtime/code.h"
#include "tests/unit/test.h"

#define PROCESSES 50
#define LASTING 10 /* of them never end */
#define PIDS 997
#define METHODS 20 /* that a process has loaded at a time */
#define METHOD_SIZE 256
#define STEADY_THREAD 1
#define LOST_EACH_HOUR 500000000

/* In minutes, the simulation's step. */
#define HOUR 60
#define DAY (24 * HOUR)
#define REPLACE_EVERY 5
#define ROTATE_EVERY 15
#define REPORT_EVERY (5 * DAY)

struct actor {
    nt_process *process;
    nt_stream_source *source;
    stream stream;
    size_t fed;
    uint32_t age;
};

struct month {
    nt_merger merger;
    nt_composer *composer;
    struct actor actors[PROCESSES];
    nt_buf payload;
    int64_t time;
    uint64_t born, files;
    uint64_t sent, taken, dropped, lost;
};

static int take(void *context, const nt_record *record, nt_error *error) {
    struct month *month = context;

    month->taken += record->metadata && record->metadata->known_provider == NT_PROVIDER_OTHER;
    return nt_composer_add(month->composer, record) < 0 ? nt_fail_memory(error) : 0;
}

static void begin_session(struct month *month, struct actor *actor) {
    actor->stream = (stream){.pid = actor->process->identity.pid, .ticks = month->time};
    actor->fed = 0;
    actor->source = nt_stream_source_new(&month->merger,
                                         &(nt_stream_source_options){.process = actor->process});
    CHECK(actor->source);
    rig_stream_begin(&actor->stream);
}

static void end_session(struct actor *actor) {
    nt_stream_source_free(actor->source);
    stream_deinit(&actor->stream);
}

static void emit(struct month *month, struct actor *actor, nt_recorder_event_kind kind) {
    CHECK_INT(nt_merger_emit(&month->merger, actor->process, month->time,
                             &(nt_recorder_event){.kind = kind}),
              0);
}

static void begin_life(struct month *month, struct actor *actor) {
    nt_identity identity = {RIG_BOOT_ID, 1 + month->born % PIDS, month->born};

    month->born++;
    *actor = (struct actor){.process = nt_merger_process(&month->merger, &identity)};
    CHECK(actor->process);
    actor->process->live = true;
    emit(month, actor, NT_RECORDER_ATTACH);
    begin_session(month, actor);
}

static void end_life(struct month *month, struct actor *actor) {
    end_session(actor);
    emit(month, actor, NT_RECORDER_DETACH);
    nt_process_unref(actor->process);
}

/* Keeps of the stream only what its alignment depends on. */
static void feed(struct actor *actor) {
    stream *out = &actor->stream;
    nt_error error = {""};

    stream_flush(out);
    nt_stream_source_feed(actor->source, out->bytes.data + actor->fed, out->bytes.size - actor->fed,
                          &error);
    CHECK_TEXT(error.message, "");
    actor->fed = out->bytes.size %= sizeof(uint32_t);
    out->event_ends.count = out->block_ends.count = out->flushed_events = 0;
}

static uint64_t method_address(uint32_t number) {
    return (number + UINT64_C(1)) * METHOD_SIZE;
}

static void add_method(struct month *month, struct actor *actor, uint32_t kind, uint32_t number) {
    char name[48];

    snprintf(name, sizeof(name), "M%" PRIu64 "_%u", actor->process->identity.start_time, number);
    stream_add(&actor->stream, (stream_event){
                                   .metadata = kind,
                                   .thread = STEADY_THREAD,
                                   .ticks = month->time,
                                   .payload = code_method(&month->payload, method_address(number),
                                                          METHOD_SIZE, name),
                               });
}

static void live_a_minute(struct month *month, struct actor *actor) {
    uint32_t age = actor->age++;
    uint32_t lost = age % HOUR ? 0 : LOST_EACH_HOUR;
    stream_event event = {RIG_EVENT, STEADY_THREAD, .stack = age + 1, .ticks = month->time};

    if (age % DAY == DAY - 1) {
        end_session(actor);
        begin_session(month, actor);
    }
    add_method(month, actor, RIG_LOAD, age);
    if (age >= METHODS)
        add_method(month, actor, RIG_UNLOAD, age - METHODS);
    stream_stack(&actor->stream, event.stack, &(uint64_t){method_address(age) + 1}, 1);
    event.lost = lost;
    stream_add(&actor->stream, event);
    event.lost = 0;
    event.thread += age + 1;
    event.ticks += NT_SECOND;
    stream_add(&actor->stream, event);
    month->sent += 2;
    month->dropped += lost;
    feed(actor);
}

static void begin_file(struct month *month) {
    nt_header header = {.pointer_size = 8, .clock = {month->time, STREAM_UTC + month->time}};

    CHECK_INT(nt_composer_begin(month->composer, &header), 0);
}

static void finish_file(struct month *month) {
    nt_verifier verifier;
    nt_error error = {""};

    CHECK_INT(nt_composer_end(month->composer), 0);

    const nt_buf *file = nt_composer_flush(month->composer);
    CHECK(file && nt_verifier_init(&verifier) == 0);
    if (nt_parser_feed(verifier.parser, file->data, file->size, &error) == 0 &&
        nt_parser_finish(verifier.parser, &error) == 0)
        nt_verifier_conclude(&verifier, &error);
    CHECK_TEXT(error.message, "");
    month->lost += verifier.lost;
    month->files++;
    nt_verifier_deinit(&verifier);
    nt_composer_reset(month->composer);
}

static void pass_a_minute(struct month *month, int minute) {
    if (minute % REPLACE_EVERY == 0) {
        struct actor *actor = &month->actors[LASTING + month->born % (PROCESSES - LASTING)];

        end_life(month, actor);
        begin_life(month, actor);
    }
    for (size_t i = 0; i < PROCESSES; i++)
        live_a_minute(month, &month->actors[i]);
    month->time += NT_MINUTE;
    CHECK_INT(nt_merger_release(&month->merger, month->time - 1, NULL), 0);
    if (minute % ROTATE_EVERY)
        return;
    finish_file(month);
    CHECK_INT(month->merger.processes.count, PROCESSES);
    CHECK(month->merger.names.names.count <= (size_t)PROCESSES * METHODS);
    CHECK_INT(month->merger.queue.held, 0);
    begin_file(month);
}

TEST(month, leaves_nothing_behind_and_counts_everything) {
    struct month month = {.composer = nt_composer_new(), .time = NT_SECOND};
    int minutes = getenv("NETTRACED_FULL_SIZE") ? 30 * DAY : DAY;

    /* The harness's timeout is meant for tests of the usual size. */
    if (minutes > DAY)
        alarm(0);
    nt_merger_init(&month.merger, (nt_merger_options){8, 64 * NT_MIB, {take, &month}});
    begin_file(&month);
    for (size_t i = 0; i < PROCESSES; i++)
        begin_life(&month, &month.actors[i]);
    for (int minute = 1; minute <= minutes; minute++) {
        pass_a_minute(&month, minute);
        if (minute % REPORT_EVERY == 0)
            printf("day %d: %" PRIu64 " processes, %" PRIu64 " files, %" PRIu64
                   " events, %zu KiB of heap\n",
                   minute / DAY, month.born, month.files, month.sent,
                   (mallinfo2().uordblks + mallinfo2().hblkhd) / NT_KIB);
    }
    CHECK_INT(month.taken, month.sent);
    CHECK_INT(month.lost, month.dropped);
    for (size_t i = 0; i < PROCESSES; i++)
        end_life(&month, &month.actors[i]);
    nt_buf_deinit(&month.payload);
    nt_composer_free(month.composer);
    nt_merger_deinit(&month.merger);
}
