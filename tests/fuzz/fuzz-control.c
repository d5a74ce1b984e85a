/*
 * Any line as a control request, short of running its command: each of its keys is read as every
 * type. A refusal must be one line of JSON.
 */
#include "daemon/control/request.h"
#include "tests/fuzz/fuzz.h"

static void check(const struct request *request, int code) {
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};

    if (code >= 0)
        return;
    request_put_error(&out, code, &request->error);
    REQUIRE(!out.failed && memchr(out.data, '\n', out.size) == out.data + out.size - 1);
    fuzz_require_json(nt_buf_span(&out));
}

FUZZ(control) {
    NT_CLEANUP(request_deinit) struct request request = {0};
    int r = request_parse(&request, input);
    const char *text;
    int64_t duration;
    uint64_t pid;
    bool flag;

    check(&request, r);
    if (r < 0)
        return;
    check(&request, request_pid(&request, &pid));
    for (const char *const *key = request.command->keys; key && *key; key++) {
        check(&request, request_text(&request, *key, &text));
        check(&request, request_flag(&request, *key, &flag));
        check(&request, request_duration(&request, *key, &duration));
    }
}
