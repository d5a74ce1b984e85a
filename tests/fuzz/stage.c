#include "tests/fuzz/stage.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/core/actions.h"
#include "ipc/message.h"
#include "tests/fuzz/fuzz.h"

static const char configuration[] =
    "[labels]\nregion = west\n"
    "[limits]\nprocesses = 3\n"
    "[discovery]\nallow_profiles = default, orders, rounds\n"
    "[profile orders]\nproviders = Acme-Orders:0xFF:5\n"
    "[profile rounds]\nproviders = Acme-Rounds\nduration = 10s\nevery = 1m\n"
    "[target off]\nname = Billing\nrecord = no\n"
    "[target unit]\nunit = a*.service\nservice = checkout\nprofile = default, orders, rounds\n"
    "[trigger pause]\non = gc_pause\nthreshold = 1ms\nprofile = orders\n"
    "[trigger storm]\non = exception\nrate = 2\n"
    "[trigger thrown]\non = exception\ntype = *a*\n"
    "[trigger starved]\non = starvation\n"
    "[trigger event]\non = event\nprovider = Acme*\n"
    "[trigger exit]\non = exit\n"
    "[trigger busy]\non = cpu\nthreshold = 1%\nfor = 0s\n"
    "[forward large]\non = memory\nthreshold = 1M\n"
    "[forward wait]\non = lock_wait\nthreshold = 1ms\n"
    "[forward pause]\non = gc_pause\nthreshold = 1ms\n"
    "[forward thrown]\non = exception\n"
    "[forward event]\non = event\nprovider = *\n"
    "[forward log]\non = log\n";

/* These two are linked in place of the daemon's own. */
void fake_log_write(int priority, unsigned long pid, const char *format,
                    ...) __asm__("__wrap_log_write") NT_PRINTF(3, 4);
int fake_journal_send(const nt_buf *entry) __asm__("__wrap_journal_send");

void fake_log_write(int priority NT_UNUSED, unsigned long pid NT_UNUSED, const char *format, ...) {
    char text[256];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
}

/* No text from a process may begin a field, or reach a terminal raw. */
int fake_journal_send(const nt_buf *entry) {
    nt_cursor fields = nt_cursor_over(entry->data, entry->size);

    while (nt_cursor_left(&fields)) {
        const uint8_t *end = memchr(fields.at, '\n', nt_cursor_left(&fields));

        REQUIRE(end);

        nt_span line = nt_cursor_take(&fields, (size_t)(end + 1 - fields.at));
        REQUIRE(line.data[0] >= 'A' && line.data[0] <= 'Z');
        if (memchr(line.data, '=', line.size))
            continue;
        fuzz_require_printable(nt_cursor_take(&fields, nt_cursor_u64(&fields)),
                               nt_span_is(line, "NETTRACED_STACK\n"));
        REQUIRE(nt_cursor_u8(&fields) == '\n');
    }
    return 0;
}

static conf *shared_config(void) {
    static conf *config;
    nt_error error;

    if (!config)
        REQUIRE_OK(conf_parse(&config, "stage", nt_span_of(configuration), NULL, 0, &error),
                   &error);
    return config;
}

static int take(void *context, const nt_record *record, nt_error *error) {
    struct stage *stage = context;

    REQUIRE_OK(nt_analysis_take(&stage->core.recorder.analysis, record, error), error);
    return trace_output_take(&stage->output, record, error);
}

static void on_message(struct link *link, const struct message *message) {
    struct stage *stage = NT_CONTAINER_OF(link, struct stage, core.link);

    if (stage->request.hear)
        stage->request.hear(&stage->request, message);
    processes_handle(&stage->core.processes, message);
}

static void on_broken(struct link *link NT_UNUSED) {
    fuzz_fail(__FILE__, __LINE__, "the link broke");
}

static void on_tick(uv_timer_t *timer NT_UNUSED) {
    fuzz_fail(__FILE__, __LINE__, "the core's timer fired");
}

static void ignore(void *context NT_UNUSED) {
}

static void init_recorder(struct stage *stage) {
    struct recorder *recorder = &stage->core.recorder;

    nt_list_init(&recorder->cuts);
    nt_merger_init(&recorder->merger, (nt_merger_options){sizeof(uint64_t), 0, {take, stage}});
    nt_analysis_init(&recorder->analysis, (nt_clock){0});
    nt_totals_init(&recorder->totals, &recorder->analysis);
    recorder_configure(recorder, stage->core.config);
    trace_output_init(&stage->output, &(nt_header){.pointer_size = sizeof(uint64_t)});
    recorder->spool.composer = stage->output.composer;

    /* Maintenance that is busy with its last round starts no other, and refuses snapshots. */
    stage->core.maintenance = (struct maintenance){.busy = true, .on_idle = ignore};
    nt_list_init(&stage->core.maintenance.snapshots);
}

struct stage *stage_new(void) {
    struct stage *stage = calloc(1, sizeof(*stage));
    int fds[2];

    REQUIRE(stage && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) == 0);

    struct core *core = &stage->core;
    core->config = shared_config();
    core->phase = CORE_RUNNING;
    stage->control = (struct control_state){.core = core, .textfile = &stage->textfile};
    core->link.fd = fds[0];
    stage->connector = fds[1];
    init_recorder(stage);
    REQUIRE(uv_loop_init(&core->loop) == 0);

    /* The stage makes the ticks itself, so the core's timer counts as awake and never fires. */
    REQUIRE(uv_timer_init(&core->loop, &core->tick) == 0);
    REQUIRE(uv_timer_start(&core->tick, on_tick, UINT64_MAX, 0) == 0);
    REQUIRE(namer_init(&core->namer, &core->loop, &core->link, &core->recorder) == 0);
    REQUIRE(processes_init(&core->processes, &core->loop, core->config, &core->link,
                           &core->recorder, &core->namer) == 0);
    REQUIRE(watch_init(&core->watch, &core->recorder.analysis, core->config) == 0);
    heap_snapshots_init(&core->heap_snapshots, &core->loop, &core->processes, &core->maintenance);
    REQUIRE(link_open(&core->link, &core->loop, on_message, on_broken) == 0);
    return stage;
}

static void hear_commands(struct stage *stage) {
    static uint8_t bytes[PROTOCOL_MESSAGE_MAX];
    struct message message;

    for (ssize_t size; (size = recv(stage->connector, bytes, sizeof(bytes), MSG_DONTWAIT)) > 0;) {
        REQUIRE(message_decode((nt_span){bytes, (size_t)size}, &message) == 0);
        if (message.type != MESSAGE_SEND)
            continue;
        REQUIRE(ipc_command_allowed(message.body));
        REQUIRE(NT_ARRAY_PUSH(&stage->commands, message.request));
    }
}

static void release(struct stage *stage) {
    nt_error error;

    REQUIRE_OK(nt_merger_release(&stage->core.recorder.merger, NT_TIME_MAX, &error), &error);
}

void stage_tick(struct stage *stage) {
    struct core *core = &stage->core;

    uv_run(&core->loop, UV_RUN_NOWAIT);
    processes_tick(&core->processes);
    release(stage);
    actions_run(core);
    hear_commands(stage);
}

void stage_say(struct stage *stage, const struct message *message) {
    stage->core.link.wire.on_message(&stage->core.link.wire, message, -1);
}

bool stage_reply(struct stage *stage, nt_span bytes, bool hang_up) {
    struct message message = {.type = MESSAGE_SENT};
    int fds[2];

    if (stage->answered == stage->commands.count)
        return false;
    message.request = stage->commands.items[stage->answered++];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, fds) == 0);
    REQUIRE(write(fds[1], bytes.data, bytes.size) == (ssize_t)bytes.size);
    if (hang_up)
        close(fds[1]);
    else
        REQUIRE(NT_ARRAY_PUSH(&stage->runtimes, fds[1]));
    stage->core.link.wire.on_message(&stage->core.link.wire, &message, fds[0]);
    return true;
}

void stage_ask(struct stage *stage, nt_span line) {
    nt_buf_clear(&stage->answer);
    dispatch_begin(&stage->request, &stage->control, &(struct access_claim){.fd = -1}, line,
                   &stage->answer);
}

void stage_conclude(struct stage *stage) {
    struct request *request = &stage->request;

    if (request->command) {
        request->began -= NT_HOUR;
        request->deadline = 0;
        dispatch_resume(request, &stage->answer);
    }
    REQUIRE(!request->command && fuzz_require_json_lines(nt_buf_span(&stage->answer)) == 1);
    fuzz_require_printable(nt_buf_span(&stage->answer), true);
    REQUIRE(!strstr(nt_buf_text(&stage->answer), "\"message\":\"out of memory\""));
}

void stage_free(struct stage *stage) {
    struct core *core = &stage->core;

    /* A heap snapshot would need a disk, so it gets its first tick only once it is given up. */
    if (!heap_snapshots_idle(&core->heap_snapshots))
        heap_snapshots_abandon(&core->heap_snapshots);
    heap_snapshots_tick(&core->heap_snapshots, 0);
    processes_deinit(&core->processes);
    namer_deinit(&core->namer);
    link_close(&core->link);
    release(stage);
    watch_deinit(&core->watch);
    nt_analysis_deinit(&core->recorder.analysis);
    heap_snapshots_deinit(&core->heap_snapshots);
    nt_totals_deinit(&core->recorder.totals);
    trace_output_finish(&stage->output);
    nt_merger_deinit(&core->recorder.merger);
    uv_close((uv_handle_t *)&core->tick, NULL);
    uv_run(&core->loop, UV_RUN_DEFAULT);
    REQUIRE(uv_loop_close(&core->loop) == 0);
    close(stage->connector);
    for (size_t i = 0; i < stage->runtimes.count; i++)
        close(stage->runtimes.items[i]);
    free(stage->runtimes.items);
    free(stage->commands.items);
    nt_buf_deinit(&stage->answer);
    free(stage);
}
