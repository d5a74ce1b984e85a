#include "daemon/connector/protocol.h"

#include <limits.h>
#include <signal.h>
#include <sys/wait.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"

#define SIGNAL_STATUS 128

void message_encode(nt_buf *out, const struct message *message) {
    nt_buf_put_u8(out, (uint8_t)message->type);
    nt_buf_put_u64(out, message->process_number);
    nt_buf_put_u64(out, message->request);
    nt_buf_put_span(out, message->body);
}

int message_decode(nt_span bytes, struct message *message) {
    nt_cursor cursor = nt_cursor_over(bytes.data, bytes.size);
    uint8_t type = nt_cursor_u8(&cursor);

    message->process_number = nt_cursor_u64(&cursor);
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

bool diagnosis_decode(const struct message *message, struct diagnosis *diagnosis) {
    return message_body(message, diagnosis, sizeof(*diagnosis)) &&
           diagnosis->cause < DIAGNOSIS_CAUSES && !diagnosis->name[sizeof(diagnosis->name) - 1] &&
           !diagnosis->user[sizeof(diagnosis->user) - 1] &&
           !diagnosis->detail[sizeof(diagnosis->detail) - 1];
}

void stderr_place_decode(const struct message *message, struct stderr_place *place) {
    struct stderr_place decoded;

    if (message_body(message, &decoded, sizeof(decoded)) && decoded.kind < STDERR_KINDS &&
        !decoded.path[sizeof(decoded.path) - 1])
        *place = decoded;
}

/*
 * A runtime aborts. But pid 1 of a container is immune to its own SIGABRT, so it goes on to die of
 * an illegal instruction, or to exit with the status that a shell would give for the signal.
 */
bool ending_is_crash(int status) {
    static const int signals[] = {SIGABRT, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS};

    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status) == SIGNAL_STATUS + SIGABRT ||
               WEXITSTATUS(status) == SIGNAL_STATUS + SIGSEGV;
    for (size_t i = 0; i < NT_COUNT(signals); i++)
        if (WTERMSIG(status) == signals[i])
            return true;
    return false;
}

void supplied_file_encode(nt_buf *out, const struct supplied_file *file) {
    nt_buf_put(out, &file->numbers, sizeof(file->numbers));
    nt_buf_put_string(out, file->path);
    nt_buf_put_span(out, file->ranges);
}

bool supplied_file_decode(nt_span body, struct supplied_file *file) {
    nt_cursor cursor = nt_cursor_over(body.data, body.size);

    nt_cursor_copy(&cursor, &file->numbers, sizeof(file->numbers));
    file->path = nt_cursor_string(&cursor);
    file->ranges = nt_cursor_take(&cursor, nt_cursor_left(&cursor));
    return !cursor.failed && file->ranges.size &&
           file->ranges.size % sizeof(struct file_range) == 0;
}

void wanted_file_encode(nt_buf *out, const struct wanted_file *file) {
    nt_buf_put_u64(out, file->address);
    nt_buf_put_string(out, file->build_id);
    nt_buf_put_string(out, file->link);
}

bool wanted_file_allows_link(nt_span link) {
    return !link.size || (link.size <= NAME_MAX && !memchr(link.data, '/', link.size) &&
                          !memchr(link.data, 0, link.size));
}

bool wanted_file_next(nt_cursor *cursor, struct wanted_file *file) {
    if (!nt_cursor_left(cursor))
        return false;
    file->address = nt_cursor_u64(cursor);
    file->build_id = nt_cursor_string(cursor);
    file->link = nt_cursor_string(cursor);
    if (file->build_id.size > WANTED_BUILD_ID_MAX || !wanted_file_allows_link(file->link))
        nt_cursor_fail(cursor);
    return !cursor->failed;
}

void facts_encode(nt_buf *out, const struct facts *facts) {
    nt_buf_put(out, &facts->numbers, sizeof(facts->numbers));
    for (size_t i = 0; i < FACT_TEXTS; i++)
        nt_buf_put_string(out, nt_text_prefix(nt_span_of(facts->texts[i] ? facts->texts[i] : ""),
                                              PROTOCOL_TEXT_MAX));
    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++)
        nt_buf_put_string(out, nt_span_of(nt_process_labels_get(&facts->labels, label)));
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
    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++)
        if (nt_process_labels_set(&facts->labels, label, nt_cursor_string(&cursor)) < 0)
            return -ENOMEM;
    return cursor.failed ? -EBADMSG : 0;
}

void facts_deinit(struct facts *facts) {
    for (size_t i = 0; i < FACT_TEXTS; i++)
        free(facts->texts[i]);
    nt_process_labels_deinit(&facts->labels);
    *facts = (struct facts){0};
}
