#include "tests/unit/daemon/process/rig.h"

#include <stdio.h>

#include "tests/unit/test.h"

static struct process_rig *rig_of(struct scheduler *scheduler) {
    return NT_CONTAINER_OF(scheduler, struct process_rig, scheduler);
}

static void note_stream(struct process_rig *rig, const char *verb, const struct stream *stream) {
    nt_buf_printf(&rig->notes, " %s", verb);
    for (size_t i = 0; i < stream->session_count; i++)
        nt_buf_printf(&rig->notes, "%c%s", i ? '+' : '(', stream->sessions[i]->plan.name);
    nt_buf_put_u8(&rig->notes, ')');
}

static int start(struct scheduler *scheduler, struct stream *stream, nt_error *error) {
    note_stream(rig_of(scheduler), "start", stream);
    return rig_of(scheduler)->refuses ? nt_fail(error, -EUSERS, "refused") : 0;
}

static void stop(struct scheduler *scheduler, struct stream *stream, int64_t timeout NT_UNUSED) {
    CHECK_INT(stream->state, STREAM_STOPPING);
    note_stream(rig_of(scheduler), "stop", stream);
}

static void coverage_changed(struct scheduler *scheduler NT_UNUSED) {
}

/* The file must never hear that a session is on twice, or shed while it is on. */
static void emit(struct scheduler *scheduler, nt_recorder_event *event, int64_t time) {
    static const char *const verbs[NT_RECORDER_KINDS] = {[NT_RECORDER_SESSION_START] = "on",
                                                         [NT_RECORDER_SESSION_STOP] = "off",
                                                         [NT_RECORDER_SHED] = "shed",
                                                         [NT_RECORDER_ALLOCATION_BURST] = "why",
                                                         [NT_RECORDER_TRUNCATED] = "truncated"};
    struct process_rig *rig = rig_of(scheduler);
    void *on = nt_dict_find(&rig->on, nt_span_of(event->session));

    CHECK(!on || event->kind == NT_RECORDER_SESSION_STOP || event->kind == NT_RECORDER_TRUNCATED ||
          event->kind == NT_RECORDER_ALLOCATION_BURST);
    if (event->kind == NT_RECORDER_SESSION_START)
        CHECK(nt_dict_insert(&rig->on, nt_span_of(event->session), 1));
    if (event->kind == NT_RECORDER_SESSION_STOP && on)
        nt_dict_remove(&rig->on, on);
    nt_buf_printf(&rig->notes, " %s(%s)", verbs[event->kind], event->session);
    if (event->reason) {
        snprintf(rig->reason, sizeof(rig->reason), "%s", event->reason);
        rig->told_at = time;
    }
}

static void log_message(struct scheduler *scheduler, int priority NT_UNUSED,
                        const char *message NT_UNUSED) {
    rig_of(scheduler)->logged++;
}

void process_rig_init(struct process_rig *rig, bool names_apart, const char *configuration) {
    static const struct scheduler_ops ops = {start, stop, coverage_changed, emit, log_message};

    *rig = (struct process_rig){
        .planner = {&rig->scheduler, &rig->decision, .names_apart = names_apart},
        .time = NT_HOUR,
        .room = UINT64_MAX,
    };
    scheduler_init(&rig->scheduler, &ops, 0);
    process_rig_configure(rig, configuration);
}

void process_rig_deinit(struct process_rig *rig) {
    scheduler_deinit(&rig->scheduler);
    conf_decision_deinit(&rig->decision);
    conf_free(rig->config);
    nt_buf_deinit(&rig->notes);
    nt_buf_deinit(&rig->taken);
    nt_dict_deinit(&rig->on);
}

void process_rig_configure(struct process_rig *rig, const char *configuration) {
    conf_decision_deinit(&rig->decision);
    conf_free(rig->config);
    CHECK_INT(conf_parse(&rig->config, "test", nt_span_of(configuration), NULL, 0, NULL), 0);
    CHECK_INT(conf_decide(rig->config, &(conf_process){.name = "Shop"}, &rig->decision), 0);
    scheduler_set_buffer_size(&rig->scheduler, rig->decision.buffer_size, rig->time);
    CHECK_INT(plan_configured(&rig->planner, rig->time), 0);
}

void process_rig_attach(struct process_rig *rig, const char *profiles, int64_t duration) {
    NT_CLEANUP(conf_providers_deinit) conf_providers providers = {0};

    CHECK(conf_profile_resolve(rig->config, profiles, NULL, false, &providers, NULL) >= 0);
    CHECK_INT(plan_added(&rig->planner, SESSION_REQUEST, "attach", &providers, duration, rig->time),
              0);
}

static void run(struct process_rig *rig) {
    tools_tick(&rig->tools, &rig->scheduler, rig->time);
    scheduler_run(&rig->scheduler, rig->time);
    if (rig->scheduler.room_wanted && !rig->mute) {
        scheduler_set_room(&rig->scheduler, rig->room, rig->time);
        scheduler_run(&rig->scheduler, rig->time);
    }
}

void process_rig_tick(struct process_rig *rig, int64_t elapsed) {
    rig->time += elapsed;
    scheduler_tick(&rig->scheduler, rig->time);
    run(rig);
}

bool process_rig_answer(struct process_rig *rig) {
    struct stream *oldest = NULL;

    NT_LIST_FOR_EACH (struct stream, stream, &rig->scheduler.streams, link)
        if ((stream->state == STREAM_STARTING || stream->state == STREAM_STOPPING) &&
            (!oldest || stream->serial < oldest->serial))
            oldest = stream;
    if (!oldest)
        return false;
    rig->time += NT_MILLISECOND;
    if (oldest->covered.from)
        scheduler_ended(&rig->scheduler, oldest, (struct stream_end){0}, rig->time);
    else
        scheduler_started(&rig->scheduler, oldest, rig->time);
    run(rig);
    return true;
}

const char *process_rig_settle(struct process_rig *rig) {
    int steps = 0;

    do {
        CHECK(steps++ < 100);
        process_rig_tick(rig, 0);
    } while (process_rig_answer(rig));
    nt_buf_deinit(&rig->taken);
    rig->taken = rig->notes;
    rig->notes = (nt_buf){0};
    return nt_buf_text(&rig->taken) + (rig->taken.size > 0);
}

struct session *process_rig_session(struct process_rig *rig, const char *name) {
    struct session *session = scheduler_find(&rig->scheduler, name);

    CHECK(session);
    return session;
}

struct stream *process_rig_stream(struct process_rig *rig, const char *name) {
    struct stream *newest = NULL;

    NT_LIST_FOR_EACH (struct stream, stream, &rig->scheduler.streams, link)
        if (stream_carries(stream, process_rig_session(rig, name)) &&
            (!newest || stream->serial > newest->serial))
            newest = stream;
    CHECK(newest);
    return newest;
}
