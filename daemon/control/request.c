#include "daemon/control/request.h"

#include <stdarg.h>

#include "daemon/base/log.h"
#include "daemon/base/now.h"
#include "daemon/daemon.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#define WAIT_MAX NT_MINUTE
#define DURATION_MAX (365 * NT_DAY)
#define DUMP_FLAGS (JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15))

static const struct command *const commands[] = {
    &command_ps,     &command_status, &command_metrics, &command_doctor, &command_snapshot,
    &command_rotate, &command_reload, &command_attach,  &command_detach,
};

static const char *const common_keys[] = {"command", "version", "id", NULL};

/* What scripts tell errors apart by. Any other is "failed". */
static const struct {
    int code;
    const char *word;
} error_words[] = {
    {-EINVAL, "invalid"},    {-E2BIG, "invalid"},      {-EPROTONOSUPPORT, "unsupported"},
    {-EACCES, "denied"},     {-ESRCH, "not_found"},    {-EBUSY, "busy"},
    {-ETIMEDOUT, "timeout"}, {-ESHUTDOWN, "stopping"},
};

static const char *error_word(int code) {
    for (size_t i = 0; i < NT_COUNT(error_words); i++)
        if (error_words[i].code == code)
            return error_words[i].word;
    return "failed";
}

static void put_answer(nt_buf *out, json_t *id, int code, const nt_error *error, json_t *rest) {
    json_t *line = json_pack("{s:i, s:O*, s:b}", "version", REQUEST_PROTOCOL_VERSION, "id", id,
                             "ok", code == 0);
    bool failed =
        code < 0 && (json_object_set_new(line, "error", json_string(error_word(code))) ||
                     json_object_set_new(line, "message", request_json_text(error->message)));

    if (failed || (rest && json_object_update(line, rest) < 0) ||
        json_dump_callback(line, nt_buf_put_chunk, out, DUMP_FLAGS) < 0)
        out->failed = true;
    nt_buf_put_u8(out, '\n');
    json_decref(line);
}

void request_put_error(nt_buf *out, int code, const nt_error *error) {
    put_answer(out, NULL, code, error, NULL);
}

void request_deinit(struct request *request) {
    json_decref(request->body);
    json_decref(request->answer);
    json_decref(request->notes);
    *request = (struct request){0};
}

static void conclude(struct request *request, int r, nt_buf *out) {
    if (r == REQUEST_WAIT)
        return;
    if (request->incomplete)
        r = nt_fail_memory(&request->error);
    put_answer(out, json_object_get(request->body, "id"), r, &request->error,
               request->incomplete ? NULL : request->answer);
    request_deinit(request);
}

static bool offer_keys(conf_guess *guess, const char *const *keys) {
    for (; keys && *keys; keys++) {
        if (strcmp(*keys, guess->word) == 0)
            return true;
        conf_guess_offer(guess, *keys);
    }
    return false;
}

static int fail_unknown(struct request *request, int code, const char *what, conf_guess guess) {
    if (guess.best)
        return nt_fail(&request->error, code, "unknown %s '%.60s'; did you mean '%s'?", what,
                       guess.word, guess.best);
    return nt_fail(&request->error, code, "unknown %s '%.60s'", what, guess.word);
}

/* A mistyped "duration" must not quietly mean ten minutes. */
static int check_keys(struct request *request) {
    for (void *at = json_object_iter(request->body); at;
         at = json_object_iter_next(request->body, at)) {
        conf_guess guess = {.word = json_object_iter_key(at)};

        if (!offer_keys(&guess, common_keys) && !offer_keys(&guess, request->command->keys))
            return fail_unknown(request, -EINVAL, "key", guess);
    }
    return 0;
}

static int find_command(struct request *request) {
    conf_guess guess = {.word = json_string_value(json_object_get(request->body, "command"))};

    if (!guess.word)
        return nt_fail(&request->error, -EINVAL,
                       "a request is an object with a command, such as {\"command\": \"status\"}");
    for (size_t i = 0; i < NT_COUNT(commands); i++) {
        if (strcmp(commands[i]->name, guess.word) == 0) {
            request->command = commands[i];
            return check_keys(request);
        }
        conf_guess_offer(&guess, commands[i]->name);
    }
    return fail_unknown(request, -EPROTONOSUPPORT, "command", guess);
}

int request_parse(struct request *request, nt_span line) {
    json_error_t problem;

    request->body = json_loadb((const char *)line.data, line.size,
                               JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &problem);
    if (!request->body)
        return nt_fail(&request->error, -EINVAL,
                       "a request is one line of JSON, such as {\"command\": \"status\"}: %s",
                       problem.text);

    const json_t *version = json_object_get(request->body, "version");
    if (version && json_number_value(version) != REQUEST_PROTOCOL_VERSION)
        return nt_fail(&request->error, -EPROTONOSUPPORT,
                       "this daemon speaks only version %d of the protocol",
                       REQUEST_PROTOCOL_VERSION);
    return find_command(request);
}

static bool is_blank(nt_span line) {
    for (size_t i = 0; i < line.size; i++)
        if (!line.data[i] || !strchr(" \t\r\n", line.data[i]))
            return false;
    return true;
}

void request_begin(struct request *request, struct control *control, uid_t uid, nt_span line,
                   nt_buf *out) {
    if (is_blank(line))
        return;
    *request = (struct request){
        .control = control,
        .daemon = control->daemon,
        .uid = uid,
        .began = now(),
        .deadline = now() + WAIT_MAX,
        .answer = json_object(),
    };

    int r = request_parse(request, line);
    conclude(request, r < 0 ? r : request_then(request, request->command->run), out);
}

void request_resume(struct request *request, nt_buf *out) {
    int r = request->step(request);

    if (r == REQUEST_WAIT && now() > request->deadline)
        r = nt_fail(&request->error, -ETIMEDOUT,
                    "'%s' is not done in time, and may still take effect; see the daemon's log",
                    request->command->name);
    conclude(request, r, out);
}

void request_abandon(struct request *request, nt_buf *out) {
    conclude(request, nt_fail(&request->error, -ESHUTDOWN, "the daemon is stopping"), out);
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
