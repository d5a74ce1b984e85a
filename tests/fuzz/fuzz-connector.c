/*
 * Any messages of the connector, each after its size in two bytes, to a main process that a client
 * has asked for `doctor`. For MESSAGE_SENT with a request of zero, the body is what a runtime sends
 * on the oldest connection that was asked for, and an odd process number makes it hang up after
 * that.
 */
#include "ipc/message.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/stage.h"

/* Each may hold two descriptors. */
#define MESSAGES_MAX 64

static void check_facts(nt_span body) {
    NT_CLEANUP(facts_deinit) struct facts facts = {0};
    NT_CLEANUP(facts_deinit) struct facts again = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf encoded = {0};

    if (facts_decode(body, &facts) < 0)
        return;
    facts_encode(&encoded, &facts);
    REQUIRE(facts_decode(nt_buf_span(&encoded), &again) >= 0);
    REQUIRE(facts.numbers.pid == again.numbers.pid && facts.numbers.uid == again.numbers.uid);
}

static void check_codec(nt_span bytes, const struct message *message) {
    NT_CLEANUP(nt_buf_deinit) nt_buf encoded = {0};
    struct usage usage;

    REQUIRE(message->type >= MESSAGE_START && message->type < MESSAGE_TYPES);
    message_encode(&encoded, message);
    REQUIRE(nt_span_equal(nt_buf_span(&encoded), bytes));
    REQUIRE(message_body(message, &usage, sizeof(usage)) == (message->body.size == sizeof(usage)));
    check_facts(message->body);
}

FUZZ(connector) {
    nt_cursor cursor = nt_cursor_over(input.data, input.size);
    struct stage *stage = stage_new();
    struct message message;

    stage_ask(stage, nt_span_of("{\"command\": \"doctor\"}"));
    for (size_t i = 0; i < MESSAGES_MAX && nt_cursor_left(&cursor); i++) {
        size_t size = nt_cursor_u16(&cursor);
        nt_span bytes = nt_cursor_take(&cursor, NT_MIN(size, nt_cursor_left(&cursor)));

        if (message_decode(bytes, &message) < 0)
            continue;
        check_codec(bytes, &message);
        if (message.type == MESSAGE_SENT && !message.request)
            stage_reply(stage, message.body, message.process_number % 2);
        else
            stage_say(stage, &message);
        stage_tick(stage);
    }
    stage_conclude(stage);
    stage_free(stage);
}
