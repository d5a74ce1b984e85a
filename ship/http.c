#include "ship/http.h"

#include <ctype.h>
#include <unistd.h>

#include "ship/system.h"

#define ANSWER_MAX (64 * NT_KIB)
#define RETRY_AFTER_SECONDS_MAX 3600

/* Under a cap, data leaves in this many pieces a second. */
#define PIECES_PER_SECOND 20

typedef struct transfer {
    ship_link *link;
    int fd;
    uint64_t size;
    uint64_t offset;
    curl_off_t sent;
    int64_t deadline; /* moves on with every byte sent */
    bool stalled;
    nt_buf answer;
    char detail[CURL_ERROR_SIZE];
} transfer;

void ship_request_deinit(ship_request *request) {
    nt_buf_deinit(&request->url);
    nt_buf_deinit(&request->sigv4);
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

int ship_request_describe(ship_request *request, const ship_parcel *parcel,
                          char sha256[SHIP_SHA256_HEX_SIZE], nt_error *error) {
    char md5[SHIP_MD5_BASE64_SIZE];
    int r = ship_digest(parcel->fd, md5, sha256);

    if (r < 0)
        return nt_fail_errno(error, r, "cannot read %s", parcel->path);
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

/* libcurl's own cap starts afresh with each file, which lets a run of small ones through. */
static size_t on_read(char *buffer, size_t one NT_UNUSED, size_t room, void *context) {
    transfer *state = context;
    ship_link *link = state->link;
    uint64_t bandwidth = link->settings->bandwidth;
    size_t wanted = (size_t)NT_MIN((uint64_t)room, state->size - state->offset);

    if (bandwidth && wanted) {
        wanted = (size_t)NT_MIN((uint64_t)wanted, bandwidth / PIECES_PER_SECOND + 1);
        link->paced_to = NT_MAX(link->paced_to, ship_monotonic() - NT_SECOND / PIECES_PER_SECOND);
        link->paced_to += (int64_t)(wanted * (uint64_t)NT_SECOND / bandwidth);
        if (!link->wait(link, link->paced_to))
            return CURL_READFUNC_ABORT;
        state->deadline = ship_monotonic() + link->settings->timeout;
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
    nt_buf *answer = &((transfer *)context)->answer;

    nt_buf_put(answer, data, NT_MIN(size, ANSWER_MAX - answer->size));
    return size;
}

/* What is received is no progress, or a server could drip an answer for ever. */
static int on_progress(void *context, curl_off_t to_receive NT_UNUSED,
                       curl_off_t received NT_UNUSED, curl_off_t to_send NT_UNUSED,
                       curl_off_t sent) {
    transfer *state = context;
    int64_t now = ship_monotonic();

    if (sent != state->sent)
        state->deadline = now + state->link->settings->timeout;
    state->sent = sent;
    state->stalled = now > state->deadline;
    return state->stalled || !state->link->wait(state->link, 0);
}

static void set_transfer(CURL *curl, transfer *state) {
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
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, state);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, state);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
}

/* libcurl copies strings, so these can fail; going on would send without one of them. */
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

/* 400 is not among these: S3 answers it to an expired token, and nginx to a missing certificate. */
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

static ship_outcome report_status(const ship_request *request, transfer *state, long status) {
    NT_CLEANUP(nt_buf_deinit) nt_buf reason = {0};
    ship_link *link = state->link;
    curl_off_t seconds = 0;

    curl_easy_getinfo(link->curl, CURLINFO_RETRY_AFTER, &seconds);
    link->retry_after = NT_MIN(NT_MAX(seconds, 0), RETRY_AFTER_SECONDS_MAX) * NT_SECOND;
    ship_redact(&state->answer, request->secrets.key_id);
    ship_redact(&state->answer, request->secrets.password);
    ship_redact(&state->answer, request->secrets.token);
    if (status / 100 == 3)
        nt_buf_put_text(&reason, "redirects are not followed; check the address and the region");
    else if (request->explain)
        request->explain(nt_buf_text(&state->answer), &reason);
    nt_fail(&link->error, -EIO, "HTTP %ld%s%.250s", status, reason.size ? ": " : "",
            nt_buf_text(&reason));
    return blames_the_file(status) && !link->retry_after ? SHIP_REJECTED : SHIP_FAILED;
}

static ship_outcome report(const ship_request *request, transfer *state, CURLcode code) {
    ship_link *link = state->link;
    long status = 0;

    /* A server that refuses early and hangs up makes sending fail, but its answer says more. */
    curl_easy_getinfo(link->curl, CURLINFO_RESPONSE_CODE, &status);
    if (status / 100 > 2)
        return report_status(request, state, status);
    if (code == CURLE_OK && status / 100 == 2 && state->offset == state->size)
        return SHIP_DELIVERED;
    if (state->stalled)
        nt_fail(&link->error, -ETIMEDOUT, "timed out after %g s without progress",
                (double)link->settings->timeout / NT_SECOND);
    else if (code == CURLE_OK)
        nt_fail(&link->error, -EIO, "HTTP %ld before the whole file was sent", status);
    else
        nt_fail(&link->error, -EIO, "%s%s",
                *state->detail ? state->detail : curl_easy_strerror(code),
                code == CURLE_PEER_FAILED_VERIFICATION ? "; check the address, and ca_file" : "");
    return SHIP_FAILED;
}

ship_outcome ship_request_send(ship_request *request, ship_link *link, int fd, uint64_t size) {
    transfer state = {link, fd, size, .deadline = ship_monotonic() + link->settings->timeout};

    if (!link->curl && !(link->curl = curl_easy_init())) {
        nt_fail_memory(&link->error);
        return SHIP_FAILED;
    }
    set_transfer(link->curl, &state);

    CURLcode code = set_request(link->curl, request, link->settings);
    if (code == CURLE_OK)
        code = curl_easy_perform(link->curl);

    ship_outcome outcome = report(request, &state, code);
    curl_easy_reset(link->curl);
    nt_buf_deinit(&state.answer);

    /* A kept connection may lead to the one sick server behind a balancer. */
    if (outcome == SHIP_FAILED) {
        curl_easy_cleanup(link->curl);
        link->curl = NULL;
    }
    return outcome;
}
