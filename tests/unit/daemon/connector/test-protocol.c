#include "daemon/connector/protocol.h"
#include "tests/unit/test.h"

TEST(protocol, carries_a_message_and_refuses_what_is_none) {
    NT_CLEANUP(nt_buf_deinit) nt_buf bytes = {0};
    struct message sent = {MESSAGE_SEND, 7, UINT64_MAX, BYTES("a\0b")};
    struct message got;
    uint32_t number;

    message_encode(&bytes, &sent);
    CHECK_INT(message_decode(nt_buf_span(&bytes), &got), 0);
    CHECK(got.type == sent.type && got.process_number == sent.process_number &&
          got.request == sent.request);
    CHECK_BYTES(got.body, sent.body);
    CHECK(!message_body(&got, &number, 2) && !message_body(&got, &number, 4));

    for (size_t size = 0; size < bytes.size - sent.body.size; size++)
        CHECK_INT(message_decode((nt_span){bytes.data, size}, &got), -EBADMSG);
    bytes.data[0] = MESSAGE_TYPES;
    CHECK_INT(message_decode(nt_buf_span(&bytes), &got), -EBADMSG);
}

TEST(protocol, carries_facts_with_their_texts_bounded) {
    static char line[2 * PROTOCOL_TEXT_MAX], unit[] = "shop.service";
    NT_CLEANUP(nt_buf_deinit) nt_buf bytes = {0};
    NT_CLEANUP(facts_deinit) struct facts got = {0};
    struct facts sent = {.numbers.clock_offset = -5,
                         .texts[FACT_COMMAND_LINE] = line,
                         .labels.values[NT_PROCESS_UNIT] = unit};

    memset(line, 'x', sizeof(line) - 1);
    facts_encode(&bytes, &sent);
    CHECK_INT(facts_decode(nt_buf_span(&bytes), &got), 0);
    CHECK_INT(got.numbers.clock_offset, -5);
    CHECK_INT(strlen(got.texts[FACT_COMMAND_LINE]), PROTOCOL_TEXT_MAX);
    CHECK_TEXT(got.labels.values[NT_PROCESS_UNIT], unit);
    CHECK(!got.labels.values[NT_PROCESS_CONTAINER]);

    for (size_t size = 0; size < bytes.size; size += 7) {
        facts_deinit(&got);
        CHECK_INT(facts_decode((nt_span){bytes.data, size}, &got), -EBADMSG);
    }
}
