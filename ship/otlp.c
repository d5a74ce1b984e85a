#include "ship/otlp.h"

#include <ctype.h>
#include <inttypes.h>

#include "lib/base/gzip.h"
#include "lib/base/text.h"
#include "lib/otlp/http.h"
#include "ship/http.h"
#include "ship/system.h"

/* The specification recommends this limit. */
#define ANSWER_MAX (4 * NT_MIB)

#define QUOTE_MAX 200

/* A shorter part of a header's value is hidden only with the rest. */
#define SECRET_WORD_MIN 8

enum {
    BAD_REQUEST = 400,
    UNAUTHORIZED = 401,
    FORBIDDEN = 403,
    NOT_FOUND = 404,
    UNSUPPORTED_TYPE = 415,
    SERVER_ERROR = 500,
};

static int add_headers(ship_request *request, const conf_ship *settings, nt_strings *headers,
                       nt_error *error) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    char buffer[PATH_MAX];
    const char *path = ship_secret_path(settings->headers_file, buffer);
    int r = ship_request_authorize(request, settings, error);

    if (r >= 0 && path)
        r = ship_secret_load(path, &text, error);
    if (r >= 0 && path && (r = nt_otlp_parse_headers(nt_buf_span(&text), headers, error)) < 0)
        nt_error_prefix(error, r, "%s", path);
    if (r < 0)
        return r;
    for (size_t i = 0; i < headers->count; i += 2) {
        if ((settings->token_file || settings->user) &&
            nt_text_is_caseless(nt_span_of(headers->items[i]), "Authorization"))
            return nt_fail(error, -EINVAL, "%s has Authorization too; remove that, or %s", path,
                           settings->user ? "user" : "token_file");
        ship_request_header(request, headers->items[i], "", headers->items[i + 1]);
    }
    return 0;
}

/* Appends ": " and the start of what the receiver says, without any secret that it repeats. */
static void put_quote(nt_buf *out, nt_span message, const ship_request *request,
                      const nt_strings *headers) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    nt_buf_put_span(&text, nt_text_prefix(message, QUOTE_MAX + NT_OTLP_HEADER_SIZE_MAX));
    ship_redact(&text, request->secrets.token);
    ship_redact(&text, request->secrets.password);
    for (size_t i = 1; i < headers->count; i += 2) {
        const char *last_word = strrchr(headers->items[i], ' ');

        ship_redact(&text, headers->items[i]);
        if (last_word && strlen(last_word + 1) >= SECRET_WORD_MIN)
            ship_redact(&text, last_word + 1);
    }
    ship_redact_likely(&text);
    nt_buf_put_text(out, text.size ? ": " : "");
    nt_text_printable(out, nt_text_prefix(nt_buf_span(&text), QUOTE_MAX));
}

/*
 * Returns the body if it is plain text or JSON, in which gateways and gRPC's ports give their
 * reason. The start of an HTML page is not worth quoting.
 */
static nt_span plain_reason(nt_span body) {
    body = nt_text_trim(body);
    for (size_t i = 0; i < body.size; i++)
        if (iscntrl(body.data[i]) && !isspace(body.data[i]))
            return (nt_span){0};
    return nt_span_starts_with(body, "<") ? (nt_span){0} : body;
}

static const char *advice_for(long status) {
    if (status == UNAUTHORIZED || status == FORBIDDEN)
        return "; check headers_file";
    if (status == NOT_FOUND)
        return "; check the address, and send";
    return status / 100 == 3 ? "; redirects are not followed, so check the address" : "";
}

/* Takes a request that has been answered. */
static void judge_answer(ship_otlp_result *result, const nt_otlp_batch *batch,
                         const ship_request *request, const nt_strings *headers, nt_error *error) {
    NT_CLEANUP(nt_buf_deinit) nt_buf quote = {0};
    const char *items = batch->signal == NT_OTLP_LOGS ? "log records" : "data points";
    bool success = request->status / 100 == 2;
    nt_otlp_answer answer = {0};
    bool readable = !request->answer_too_long &&
                    nt_otlp_parse_answer(nt_buf_span(&request->answer), success, &answer);

    if (!success && !answer.message.size)
        answer.message = plain_reason(nt_buf_span(&request->answer));
    put_quote(&quote, answer.message, request, headers);
    result->remark = !success || !readable || answer.rejected || answer.message.size;
    if (success && readable) {
        result->outcome = SHIP_OK;
        result->dropped = NT_MIN(answer.rejected, batch->count);
        result->reason = "rejected";
        nt_fail(error, 0, "the receiver rejected %" PRIu64 " of %" PRIu64 " %s%s%s",
                result->dropped, batch->count, items, result->dropped ? "" : ", but warns",
                nt_buf_text(&quote));
    } else if (nt_otlp_is_retryable(request->status) && !request->answer_too_long) {
        result->outcome = SHIP_FAILED;
        nt_fail(error, 0, "HTTP %ld%s", request->status, nt_buf_text(&quote));
    } else {
        result->outcome = SHIP_REJECTED;
        result->dropped = batch->count;
        result->denied = request->status == UNAUTHORIZED || request->status == FORBIDDEN ||
                         request->status / 100 == 3;
        result->reason = success ? "unconfirmed" : "refused";
        nt_fail(error, 0, "HTTP %ld%s%s; %" PRIu64 " %s %s%s", request->status,
                success ? " with an answer that is not OTLP's" : "", nt_buf_text(&quote),
                batch->count, items, success ? "may be lost" : "are dropped",
                advice_for(request->status));
    }
}

static ship_otlp_result post(ship_destination *destination, const nt_otlp_batch *batch,
                             bool compressed) {
    const conf_ship *settings = destination->settings;
    NT_CLEANUP(ship_request_deinit)
    ship_request request = {.answer_max = ANSWER_MAX};
    NT_CLEANUP(nt_strings_deinit) nt_strings headers = {0};
    ship_otlp_result result = {.outcome = SHIP_FAILED, .remark = true};
    nt_error *error = &destination->error;

    destination->retry_after = 0;
    if (add_headers(&request, settings, &headers, error) < 0)
        return result;

    NT_CLEANUP(nt_gzip_deinit) nt_gzip gzip = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf packed = {0};
    const nt_buf *body = compressed ? &packed : &batch->body;
    if (compressed && nt_gzip_put(&gzip, nt_buf_span(&batch->body), true, &packed) < 0) {
        nt_fail_memory(error);
        return result;
    }
    if (compressed)
        ship_request_header(&request, "Content-Encoding", "", "gzip");
    ship_url_base(&request.url, settings->otlp);
    nt_buf_printf(&request.url, "/v1/%s", nt_otlp_signal_name(batch->signal));

    ship_outcome sent = ship_request_post(&request, destination, "application/x-protobuf", body);
    result.bytes = body->size;
    result.status = request.status;
    if (sent == SHIP_OK || request.status / 100 > 2 || request.answer_too_long)
        judge_answer(&result, batch, &request, &headers, error);
    else if (nt_otlp_has_grpc_port(settings->otlp))
        nt_error_prefix(error, 0, "port 4317 is usually gRPC's, and 4318 that of OTLP/HTTP");
    return result;
}

static bool may_be_for_gzip(long status) {
    return status == BAD_REQUEST || status == UNSUPPORTED_TYPE || status == SERVER_ERROR;
}

/*
 * Some receivers, the Aspire dashboard among them, take no gzip, and do not say so. A refused batch
 * must not be sent again just to find out, but a receiver is to accept an empty request.
 */
static conf_gzip probe_gzip(ship_destination *destination, nt_otlp_signal signal) {
    const nt_otlp_batch empty = {.signal = signal};
    const nt_error error = destination->error;
    ship_otlp_result packed = post(destination, &empty, true);
    conf_gzip found = packed.outcome == SHIP_OK ? CONF_GZIP_ALWAYS : CONF_GZIP_AUTO;

    if (may_be_for_gzip(packed.status) && post(destination, &empty, false).outcome == SHIP_OK)
        found = CONF_GZIP_NEVER;
    destination->error = error;
    return found;
}

ship_otlp_result ship_otlp_send(ship_destination *destination, const nt_otlp_batch *batch) {
    conf_gzip gzip = destination->settings->compress ?: destination->gzip;
    ship_otlp_result result = post(destination, batch, gzip != CONF_GZIP_NEVER);

    if (gzip != CONF_GZIP_AUTO)
        return result;
    if (result.outcome == SHIP_OK)
        destination->gzip = CONF_GZIP_ALWAYS;
    else if (may_be_for_gzip(result.status))
        destination->gzip = probe_gzip(destination, batch->signal);
    if (destination->gzip != CONF_GZIP_NEVER)
        return result;
    ship_log(LOG_NOTICE, "%s: the receiver takes no gzip; sending without",
             destination->settings->section.name);
    return post(destination, batch, false);
}
