/*
 * Any lines as control requests, to a daemon that records Orders (pid 42) and has found Billing
 * (43). Each must get one line of JSON. The runtimes agree to whatever they are asked.
 */
#include "ipc/wire.h"
#include "lib/base/text.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/stage.h"

#define REQUESTS_MAX 16

static void put_string(nt_buf *out, const char *text) {
    nt_buf_put_u32(out, (uint32_t)strlen(text) + 1);
    nt_text_to_utf16(out, nt_span_of(text));
}

static bool reply(struct stage *stage, nt_span payload) {
    NT_CLEANUP(nt_buf_deinit) nt_buf message = {0};

    nt_buf_put(&message, IPC_MAGIC, sizeof(IPC_MAGIC));
    nt_buf_put_u16(&message, (uint16_t)(IPC_HEADER_SIZE + payload.size));
    nt_buf_put_u16(&message, __builtin_bswap16(IPC_REPLY_OK));
    nt_buf_put_u16(&message, 0);
    nt_buf_put_span(&message, payload);
    return stage_reply(stage, nt_buf_span(&message), false);
}

static void agree(struct stage *stage) {
    uint64_t session = 1;

    do
        stage_tick(stage);
    while (reply(stage, BODY_OF(session)));
}

static void add_process(struct stage *stage, uint64_t pid, const char *name) {
    const char *const texts[] = {name, "Linux", "x64", name, "10.0.0", "linux-x64"};
    NT_CLEANUP(nt_buf_deinit) nt_buf body = {0};

    facts_encode(&body, &(struct facts){.numbers = {.pid = pid, .memory_room = UINT64_MAX}});
    stage_say(stage, &(struct message){MESSAGE_FOUND, pid, 0, nt_buf_span(&body)});
    stage_tick(stage);
    nt_buf_clear(&body);
    nt_buf_put_u32(&body, 1);
    nt_buf_put_u64(&body, pid);
    nt_buf_put(&body, (uint8_t[IPC_COOKIE_SIZE]){0}, IPC_COOKIE_SIZE);
    for (size_t i = 0; i < NT_COUNT(texts); i++)
        put_string(&body, texts[i]);
    REQUIRE(reply(stage, nt_buf_span(&body)));
    agree(stage);
}

static struct stage *set_stage(void) {
    struct stage *stage = stage_new();

    add_process(stage, 42, "Orders");
    add_process(stage, 43, "Billing");
    REQUIRE(stage->core.processes.attached == 1);
    return stage;
}

/* Two commands take no keys, and go straight to the disk. */
static bool is_runnable(nt_span line) {
    NT_CLEANUP(request_deinit) struct request request = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};
    int r = dispatch_parse(&request, line);

    if (r >= 0)
        return request.command != &command_rotate && request.command != &command_reload;
    dispatch_put_error(&out, r, &request.error);
    REQUIRE(fuzz_require_json_lines(nt_buf_span(&out)) == 1);
    return false;
}

FUZZ(control) {
    nt_cursor cursor = nt_cursor_over(input.data, input.size);
    struct stage *stage = NULL;

    for (size_t i = 0; i < REQUESTS_MAX && nt_cursor_left(&cursor); i++) {
        const uint8_t *end = memchr(cursor.at, '\n', nt_cursor_left(&cursor));
        nt_span line = nt_cursor_take(&cursor, (size_t)((end ? end + 1 : cursor.end) - cursor.at));

        if (!is_runnable(line))
            continue;
        stage = stage ? stage : set_stage();
        stage_ask(stage, line);
        agree(stage);
        stage_conclude(stage);
    }
    if (stage)
        stage_free(stage);
}
