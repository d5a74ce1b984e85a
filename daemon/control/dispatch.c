#include "daemon/control/dispatch.h"

#include "lib/base/json.h"
#include "os/now.h"

#define WAIT_MAX NT_MINUTE

static const struct command *const commands[] = {
    &command_ps,       &command_status, &command_metrics, &command_doctor,
    &command_snapshot, &command_rotate, &command_reload,  &command_attach,
    &command_detach,   &command_stacks, &command_heap,
};

static const char *const common_keys[] = {"command", "version", "id", NULL};

/* Scripts tell errors apart by these words. Any other error is "failed". */
static const struct {
    int code;
    const char *word;
} error_words[] = {
    {-EINVAL, "invalid"},    {-E2BIG, "invalid"},      {-EPROTONOSUPPORT, "unsupported"},
    {-EACCES, "denied"},     {-ESRCH, "not_found"},    {-EBUSY, "busy"},
    {-ETIMEDOUT, "timeout"}, {-ESHUTDOWN, "stopping"}, {-ENOSPC, "no_room"},
};

static void put_answer(nt_buf *out, json_t *id, int code, const nt_error *error, json_t *rest) {
    json_t *line = json_pack("{s:i, s:O*, s:b}", "version", REQUEST_PROTOCOL_VERSION, "id", id,
                             "ok", code == 0);
    const char *word = "failed";

    for (size_t i = 0; i < NT_COUNT(error_words); i++)
        if (error_words[i].code == code)
            word = error_words[i].word;

    bool failed =
        code < 0 && (json_object_set_new(line, "error", json_string(word)) ||
                     json_object_set_new(line, "message", request_json_text(error->message)));
    if (failed || (rest && json_object_update(line, rest) < 0))
        out->failed = true;
    nt_json_tree(&(nt_json){.out = out}, NULL, line, true);
    nt_buf_put_u8(out, '\n');
    json_decref(line);
}

void dispatch_put_error(nt_buf *out, int code, const nt_error *error) {
    put_answer(out, NULL, code, error, NULL);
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

int dispatch_parse(struct request *request, nt_span line) {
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

void dispatch_begin(struct request *request, struct control_state *control,
                    const struct access_claim *claim, nt_span line, nt_buf *out) {
    if (is_blank(line))
        return;
    *request = (struct request){
        .control = control,
        .core = control->core,
        .connection = claim->fd,
        .uid = claim->peer.uid,
        .began = now(),
        .deadline = now() + WAIT_MAX,
        .answer = json_object(),
    };

    int r = dispatch_parse(request, line);
    conclude(request, r < 0 ? r : request_then(request, request->command->run), out);
}

void dispatch_resume(struct request *request, nt_buf *out) {
    int r = request->step(request);

    if (r == REQUEST_WAIT && now() > request->deadline)
        r = nt_fail(&request->error, -ETIMEDOUT,
                    "'%s' is not done in time, and may still take effect; see the daemon's log",
                    request->command->name);
    conclude(request, r, out);
}

void dispatch_abandon(struct request *request, nt_buf *out) {
    conclude(request, nt_fail(&request->error, -ESHUTDOWN, "the daemon is stopping"), out);
}
