#include "ship/http.h"

#include <ctype.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/base/text.h"
#include "lib/store/file.h"
#include "ship/system.h"

#define ANSWER_MAX (64 * NT_KIB)
#define RETRY_AFTER_SECONDS_MAX 3600

/* Under a bandwidth limit, data is sent in this many pieces a second. */
#define PIECES_PER_SECOND 20

typedef struct transfer {
    ship_destination *destination;
    int fd;
    uint64_t size;
    uint64_t offset;
    curl_off_t sent;
    int64_t deadline; /* moves on with every byte sent */
    bool stalled;
    char detail[CURL_ERROR_SIZE];
} transfer;

void ship_request_deinit(ship_request *request) {
    nt_buf_deinit(&request->url);
    nt_buf_deinit(&request->sigv4);
    nt_buf_deinit(&request->answer);
    nt_buf_deinit(&request->wanted_value);
    ship_secrets_deinit(&request->secrets);
    curl_slist_free_all(request->headers);
}

void ship_request_header(ship_request *request, const char *name, const char *prefix,
                         const char *value) {
    NT_CLEANUP(nt_buf_deinit) nt_buf line = {0};

    nt_buf_printf(&line, "%s: %s%s", name, prefix, value);

    struct curl_slist *headers = curl_slist_append(request->headers, nt_buf_text(&line));
    if (headers)
        request->headers = headers;
    request->out_of_memory |= !headers || line.failed;
}

int ship_request_authorize(ship_request *request, const conf_ship *settings, nt_error *error) {
    int r = 0;

    request->user = settings->user;
    if (settings->token_file)
        r = ship_secret_read(settings->token_file, &request->secrets.token, error);
    else if (settings->password_file)
        r = ship_secret_read(settings->password_file, &request->secrets.password, error);
    if (r >= 0 && request->secrets.token)
        ship_request_header(request, "Authorization", "Bearer ", request->secrets.token);
    return r;
}

int ship_request_describe(ship_request *request, const ship_upload *upload,
                          char sha256[SHIP_SHA256_HEX_SIZE], nt_error *error) {
    char md5[SHIP_MD5_BASE64_SIZE];
    int r = ship_digest(upload->fd, md5, sha256);

    if (r < 0)
        return nt_fail_errno(error, r, "cannot read %s", upload->path);
    ship_request_header(request, "Content-Type", "", "application/zstd");
    ship_request_header(request, "Content-MD5", "", md5);
    return 0;
}

void ship_url_escape(nt_buf *url, const char *text) {
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (isalnum(*at) || strchr("-._~/", *at))
            nt_buf_put_u8(url, *at);
        else
            nt_buf_printf(url, "%%%02X", *at);
    }
}

void ship_url_base(nt_buf *url, const char *base) {
    size_t length = strlen(base);

    while (length && base[length - 1] == '/')
        length--;
    nt_buf_put(url, base, length);
}

/*
 * This limits the bandwidth. libcurl's own limit begins anew with each file, and so lets small
 * files through at full speed.
 */
static size_t on_read(char *buffer, size_t one NT_UNUSED, size_t room, void *context) {
    transfer *state = context;
    ship_destination *destination = state->destination;
    uint64_t bandwidth = destination->settings->bandwidth;
    size_t wanted = (size_t)NT_MIN((uint64_t)room, state->size - state->offset);

    if (bandwidth && wanted) {
        wanted = (size_t)NT_MIN((uint64_t)wanted, bandwidth / PIECES_PER_SECOND + 1);
        destination->next_byte_at =
            NT_MAX(destination->next_byte_at, now() - NT_SECOND / PIECES_PER_SECOND);
        destination->next_byte_at += (int64_t)(wanted * (uint64_t)NT_SECOND / bandwidth);
        if (!destination->wait(destination, destination->next_byte_at))
            return CURL_READFUNC_ABORT;
        state->deadline = now() + destination->settings->timeout;
    }

    ssize_t got = pread(state->fd, buffer, wanted, (off_t)state->offset);
    if (got < 0 || (got == 0 && wanted))
        return CURL_READFUNC_ABORT;
    state->offset += (uint64_t)got;
    return (size_t)got;
}

/* libcurl starts over when a connection that it had kept turns out to be closed. */
static int on_seek(void *context, curl_off_t offset, int from_the_start NT_UNUSED) {
    ((transfer *)context)->offset = (uint64_t)offset;
    return CURL_SEEKFUNC_OK;
}

static size_t on_answer(const char *data, size_t one NT_UNUSED, size_t size, void *context) {
    ship_request *request = context;
    size_t room = (request->answer_max ?: ANSWER_MAX) - request->answer.size;

    nt_buf_put(&request->answer, data, NT_MIN(size, room));
    request->answer_too_long = request->answer_max && size > room;
    return request->answer_too_long ? 0 : size;
}

static size_t on_header(const char *line, size_t one NT_UNUSED, size_t size, void *context) {
    ship_request *request = context;
    nt_cursor cursor = nt_cursor_over(line, size);

    if (request->wanted_header &&
        nt_text_is_caseless(nt_cursor_until(&cursor, ':'), request->wanted_header)) {
        request->wanted_value.size = 0;
        nt_buf_put_span(&request->wanted_value, nt_cursor_until(&cursor, '\n'));
    }
    return size;
}

/* Only sent bytes count as progress. Otherwise a server could draw out its answer for ever. */
static int on_progress(void *context, curl_off_t to_receive NT_UNUSED,
                       curl_off_t received NT_UNUSED, curl_off_t to_send NT_UNUSED,
                       curl_off_t sent) {
    transfer *state = context;
    int64_t time = now();

    if (sent != state->sent)
        state->deadline = time + state->destination->settings->timeout;
    state->sent = sent;
    state->stalled = time > state->deadline;
    return state->stalled || !state->destination->wait(state->destination, 0);
}

static void set_transfer(CURL *curl, ship_request *request, transfer *state) {
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "nettrace-ship/" PACKAGE_VERSION);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, state->detail);
    curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)state->size);
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_read);
    curl_easy_setopt(curl, CURLOPT_READDATA, state);
    curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, on_seek);
    curl_easy_setopt(curl, CURLOPT_SEEKDATA, state);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_answer);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, request);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, request);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, state);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
}

/* Setting a string option allocates and so can fail. The request must not be sent without it. */
static CURLcode set_request(CURL *curl, ship_request *request, const conf_ship *settings) {
    char ca[PATH_MAX];
    char cert[PATH_MAX];
    char key[PATH_MAX];
    const struct {
        CURLoption option;
        const char *value;
    } texts[] = {
        {CURLOPT_URL, nt_buf_text(&request->url)},
        {CURLOPT_CUSTOMREQUEST, request->method},
        {CURLOPT_USERNAME, request->secrets.key_id ?: request->user},
        {CURLOPT_PASSWORD, request->secrets.password},
        {CURLOPT_AWS_SIGV4, request->sigv4.size ? nt_buf_text(&request->sigv4) : NULL},
        {CURLOPT_CAINFO, ship_secret_path(settings->ca_file, ca) ?: request->ca_file},
        {CURLOPT_SSLCERT, ship_secret_path(settings->cert_file, cert)},
        {CURLOPT_SSLKEY, ship_secret_path(settings->key_file, key)},
    };
    CURLcode code = curl_easy_setopt(curl, CURLOPT_HTTPHEADER, request->headers);

    if (request->out_of_memory || request->url.failed || request->sigv4.failed)
        return CURLE_OUT_OF_MEMORY;
    for (size_t i = 0; i < NT_COUNT(texts) && code == CURLE_OK; i++)
        if (texts[i].value)
            code = curl_easy_setopt(curl, texts[i].option, texts[i].value);

    /* A custom CA replaces the system's, which libcurl would otherwise go on trusting. */
    if (settings->ca_file || request->ca_file)
        curl_easy_setopt(curl, CURLOPT_CAPATH, (const char *)NULL);
    return code;
}

/*
 * A 400 does not blame the file: S3 answers it to an expired token, and nginx to a missing
 * certificate.
 */
static bool blames_the_file(long status) {
    enum {
        CONFLICT = 409,
        TOO_LARGE = 413,
        UNSUPPORTED_TYPE = 415,
        UNPROCESSABLE = 422
    };

    return status == CONFLICT || status == TOO_LARGE || status == UNSUPPORTED_TYPE ||
           status == UNPROCESSABLE;
}

static ship_outcome explain_status(ship_request *request, ship_destination *destination,
                                   long status) {
    NT_CLEANUP(nt_buf_deinit) nt_buf reason = {0};
    const char *secrets[] = {request->secrets.key_id, request->secrets.password,
                             request->secrets.token};
    curl_off_t seconds = 0;

    curl_easy_getinfo(destination->curl, CURLINFO_RETRY_AFTER, &seconds);
    destination->retry_after = NT_MIN(NT_MAX(seconds, 0), RETRY_AFTER_SECONDS_MAX) * NT_SECOND;
    for (size_t i = 0; i < NT_COUNT(secrets); i++) {
        ship_redact(&request->answer, secrets[i]);
        ship_redact(&request->wanted_value, secrets[i]);
    }
    if (request->explain)
        request->explain(request, &reason);

    /* The answer may have held a secret in an escaped form. */
    for (size_t i = 0; i < NT_COUNT(secrets); i++)
        ship_redact(&reason, secrets[i]);
    if (status / 100 == 3 && !reason.size)
        nt_buf_put_text(&reason, "redirects are not followed; check the address and the region");
    nt_fail(&destination->error, -EIO, "HTTP %ld%s%.250s", status, reason.size ? ": " : "",
            nt_buf_text(&reason));
    return blames_the_file(status) && !destination->retry_after ? SHIP_REJECTED : SHIP_FAILED;
}

static ship_outcome judge_transfer(ship_request *request, transfer *state, CURLcode code) {
    ship_destination *destination = state->destination;
    long status = 0;

    /* A server that refuses early and hangs up makes sending fail, but its answer says more. */
    curl_easy_getinfo(destination->curl, CURLINFO_RESPONSE_CODE, &status);
    request->status = status;
    if (status / 100 > 2)
        return explain_status(request, destination, status);
    if (code == CURLE_OK && status / 100 == 2 && state->offset == state->size)
        return SHIP_OK;
    if (state->stalled)
        nt_fail(&destination->error, -ETIMEDOUT, "timed out after %g s without progress",
                (double)destination->settings->timeout / NT_SECOND);
    else if (code == CURLE_OK)
        nt_fail(&destination->error, -EIO, "HTTP %ld before the whole file was sent", status);
    else
        nt_fail(&destination->error, -EIO, "%s%s",
                *state->detail ? state->detail : curl_easy_strerror(code),
                code == CURLE_PEER_FAILED_VERIFICATION ? "; check the address, and ca_file" : "");
    return SHIP_FAILED;
}

ship_outcome ship_request_send(ship_request *request, ship_destination *destination, int fd,
                               uint64_t size) {
    transfer state = {destination, fd, size, .deadline = now() + destination->settings->timeout};

    if (!destination->curl && !(destination->curl = curl_easy_init())) {
        nt_fail_memory(&destination->error);
        return SHIP_FAILED;
    }
    set_transfer(destination->curl, request, &state);

    CURLcode code = set_request(destination->curl, request, destination->settings);
    if (code == CURLE_OK)
        code = curl_easy_perform(destination->curl);

    ship_outcome outcome = judge_transfer(request, &state, code);
    curl_easy_reset(destination->curl);

    /* Connect anew next time, since a load balancer may then choose a server that works. */
    if (outcome == SHIP_FAILED) {
        curl_easy_cleanup(destination->curl);
        destination->curl = NULL;
    }
    return outcome;
}

ship_outcome ship_request_post(ship_request *request, ship_destination *destination,
                               const char *type, const nt_buf *body) {
    NT_CLEANUP(nt_file_close) int fd = memfd_create("body", MFD_CLOEXEC);
    int r = fd < 0 ? -errno : nt_buf_status(body) ?: nt_file_write(fd, body->data, body->size);

    if (r < 0) {
        nt_fail_errno(&destination->error, r, "cannot prepare the request");
        return SHIP_FAILED;
    }
    request->method = "POST";
    ship_request_header(request, "Content-Type", "", type);

    /* Without this, libcurl would wait for leave to send, which some servers never give. */
    ship_request_header(request, "Expect", "", "");
    return ship_request_send(request, destination, fd, body->size);
}
