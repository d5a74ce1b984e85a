#include "daemon/connector/protocol.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"

void message_encode(nt_buf *out, const struct message *message) {
    nt_buf_put_u8(out, (uint8_t)message->type);
    nt_buf_put_u64(out, message->target);
    nt_buf_put_u64(out, message->request);
    nt_buf_put_span(out, message->body);
}

int message_decode(nt_span bytes, struct message *message) {
    nt_cursor cursor = nt_cursor_over(bytes.data, bytes.size);
    uint8_t type = nt_cursor_u8(&cursor);

    message->target = nt_cursor_u64(&cursor);
    message->request = nt_cursor_u64(&cursor);
    message->body = nt_cursor_take(&cursor, nt_cursor_left(&cursor));
    if (cursor.failed || type < MESSAGE_START || type >= MESSAGE_TYPES)
        return -EBADMSG;
    message->type = (enum message_type)type;
    return 0;
}

bool message_body(const struct message *message, void *out, size_t size) {
    nt_cursor cursor = nt_cursor_over(message->body.data, message->body.size);

    nt_cursor_copy(&cursor, out, size);
    return !cursor.failed && !nt_cursor_left(&cursor);
}

bool finding_decode(const struct message *message, struct finding *finding) {
    return message_body(message, finding, sizeof(*finding)) && finding->cause < FINDING_CAUSES &&
           !finding->name[sizeof(finding->name) - 1] && !finding->user[sizeof(finding->user) - 1] &&
           !finding->detail[sizeof(finding->detail) - 1];
}

void facts_encode(nt_buf *out, const struct facts *facts) {
    nt_buf_put(out, &facts->numbers, sizeof(facts->numbers));
    for (size_t i = 0; i < FACT_TEXTS; i++)
        nt_buf_put_string(out, nt_text_prefix(nt_span_of(facts->texts[i] ? facts->texts[i] : ""),
                                              PROTOCOL_TEXT_MAX));
}

int facts_decode(nt_span body, struct facts *facts) {
    nt_cursor cursor = nt_cursor_over(body.data, body.size);

    *facts = (struct facts){0};
    nt_cursor_copy(&cursor, &facts->numbers, sizeof(facts->numbers));
    facts->numbers.started = nt_time_clamp(facts->numbers.started);
    facts->numbers.clock_offset = nt_time_clamp(facts->numbers.clock_offset);
    for (size_t i = 0; i < FACT_TEXTS; i++) {
        nt_span text = nt_cursor_string(&cursor);

        if (text.size && !(facts->texts[i] = nt_text_copy(text)))
            return -ENOMEM;
    }
    return cursor.failed ? -EBADMSG : 0;
}

void facts_deinit(struct facts *facts) {
    for (size_t i = 0; i < FACT_TEXTS; i++)
        free(facts->texts[i]);
    *facts = (struct facts){0};
}
