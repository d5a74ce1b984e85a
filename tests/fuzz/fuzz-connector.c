/* Any bytes as a message between the main process and the connector. */
#include "daemon/connector/protocol.h"
#include "ipc/message.h"
#include "tests/fuzz/fuzz.h"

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

FUZZ(connector) {
    NT_CLEANUP(nt_buf_deinit) nt_buf encoded = {0};
    struct message message;
    struct message again;
    struct usage usage;

    if (message_decode(input, &message) < 0)
        return;
    REQUIRE(message.type >= MESSAGE_START && message.type < MESSAGE_TYPES);
    message_encode(&encoded, &message);
    REQUIRE(message_decode(nt_buf_span(&encoded), &again) >= 0);
    REQUIRE(again.type == message.type && again.target == message.target &&
            again.request == message.request && nt_span_equal(again.body, message.body));
    REQUIRE(message_body(&message, &usage, sizeof(usage)) == (message.body.size == sizeof(usage)));
    ipc_command_allowed(message.body);
    check_facts(message.body);
}
