#include "daemon/control/request.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>

#include "daemon/base/log.h"
#include "daemon/connector/wire.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#define DURATION_MAX (365 * NT_DAY)

void request_deinit(struct request *request) {
    if (request->release)
        request->release(request);
    if (request->referrer)
        *request->referrer = NULL;
    json_decref(request->body);
    json_decref(request->answer);
    json_decref(request->notes);
    nt_namesakes_deinit(&request->namesakes);
    *request = (struct request){0};
}

static json_t *get(const struct request *request, const char *key) {
    json_t *value = json_object_get(request->body, key);
    return json_is_null(value) ? NULL : value;
}

int request_text(struct request *request, const char *key, const char **value) {
    const json_t *given = get(request, key);

    if (given && !json_is_string(given))
        return nt_fail(&request->error, -EINVAL, "'%s' must be a string", key);
    if (given)
        *value = json_string_value(given);
    return 0;
}

int request_flag(struct request *request, const char *key, bool *value) {
    const json_t *given = get(request, key);

    if (given && !json_is_boolean(given))
        return nt_fail(&request->error, -EINVAL, "'%s' must be true or false", key);
    if (given)
        *value = json_is_true(given);
    return 0;
}

int request_pid(struct request *request, uint64_t *value) {
    const json_t *given = get(request, "pid");

    if (given && json_integer_value(given) <= 0)
        return nt_fail(&request->error, -EINVAL, "'pid' must be a whole number above zero");
    if (given)
        *value = (uint64_t)json_integer_value(given);
    return 0;
}

int request_duration(struct request *request, const char *key, int64_t *value) {
    const json_t *given = get(request, key);
    double seconds = json_number_value(given);

    if (!given)
        return 0;
    if (json_is_string(given) &&
        nt_parse_duration(json_string_value(given), value, &request->error) < 0)
        return nt_error_prefix(&request->error, -EINVAL, "%s", key);
    if (!json_is_string(given) && (!json_is_number(given) || seconds < 0))
        return nt_fail(&request->error, -EINVAL, "'%s' must be seconds, or text such as \"10m\"",
                       key);
    if (seconds > (double)DURATION_MAX / NT_SECOND || *value > DURATION_MAX)
        return nt_fail(&request->error, -EINVAL, "'%s' may be at most a year", key);
    if (json_is_number(given))
        *value = (int64_t)(seconds * NT_SECOND);
    return 0;
}

void request_set(struct request *request, json_t *object, const char *key, json_t *value) {
    request->incomplete |= json_object_set_new(object, key, value) < 0;
}

void request_append(struct request *request, json_t *array, json_t *value) {
    request->incomplete |= json_array_append_new(array, value) < 0;
}

json_t *request_set_array(struct request *request, json_t *object, const char *key) {
    request_set(request, object, key, json_array());
    return json_object_get(object, key);
}

int request_answer_for_each(struct request *request) {
    json_t *entry;
    size_t i;

    request_set(request, request->answer, "processes", json_incref(request->notes));
    json_array_foreach (request->notes, i, entry)
        if (json_is_false(json_object_get(entry, "ok")))
            return nt_fail(&request->error, -EIO, "%s (pid %lld): %s",
                           json_string_value(json_object_get(entry, "name")),
                           json_integer_value(json_object_get(entry, "pid")),
                           json_string_value(json_object_get(entry, "message")));
    return 0;
}

bool request_client_has_left(const struct request *request) {
    return poll(&(struct pollfd){.fd = request->connection}, 1, 0) > 0;
}

int request_pass(struct request *request, int fd) {
    int r = wire_write(request->connection, nt_span_of("\n"), fd, 0);

    return r < 0 ? nt_fail_errno(&request->error, r, "cannot pass a descriptor to the client") : 0;
}

void request_log(const struct request *request, const char *format, ...) {
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    log_info("uid %lu asks to %s", (unsigned long)request->uid, text);
}

json_t *request_json_text(const char *text) {
    if (!text)
        return json_null();

    char *clean = nt_text_copy(nt_span_of(text));
    json_t *value = json_string(clean);

    free(clean);
    return value;
}

json_t *request_json_seconds(int64_t duration) {
    int64_t milliseconds = duration / NT_MILLISECOND;
    return json_real((double)milliseconds / 1000);
}

json_t *request_json_time(int64_t utc) {
    char text[NT_RFC3339_SIZE];
    return utc ? json_string(nt_time_rfc3339(utc, text)) : json_null();
}
