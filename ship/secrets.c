#include "ship/secrets.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <strings.h>

#include "lib/base/text.h"
#include "lib/store/file.h"

#define FILE_SIZE_MAX (256 * NT_KIB)
#define SERVICE_CREDENTIALS "/run/credentials/nettrace-ship.service"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* AWS's key ids have 20 characters and mostly a digit, and its secret keys have 40. */
#define LIKELY_SECRET_WITH_DIGIT 16
#define LIKELY_SECRET 40

void ship_secrets_deinit(ship_secrets *secrets) {
    free(secrets->key_id);
    free(secrets->password);
    free(secrets->token);
    *secrets = (ship_secrets){0};
}

const char *ship_getenv(const char *name) {
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

const char *ship_credential_path(const char *name, char out[PATH_MAX]) {
    snprintf(out, PATH_MAX, "%s/%s", ship_getenv("CREDENTIALS_DIRECTORY") ?: SERVICE_CREDENTIALS,
             name);
    return out;
}

const char *ship_secret_path(const char *setting, char out[PATH_MAX]) {
    size_t length = strlen(CONF_CREDENTIAL_PREFIX);

    if (!setting || strncasecmp(setting, CONF_CREDENTIAL_PREFIX, length) != 0)
        return setting;
    return ship_credential_path(setting + length, out);
}

/* A secret ends up in a header, where a line break would start another. */
int ship_secret_set(nt_span value, char **secret, nt_error *error) {
    for (size_t i = 0; i < value.size; i++)
        if (iscntrl(value.data[i]))
            return nt_fail(error, -EBADMSG, "a secret must be one line of UTF-8 text");
    free(*secret);
    *secret = value.size ? strndup((const char *)value.data, value.size) : NULL;
    return *secret || !value.size ? 0 : nt_fail_memory(error);
}

int ship_secret_load(const char *path, nt_buf *text, nt_error *error) {
    NT_CLEANUP(nt_file_close) int fd = nt_file_open(AT_FDCWD, path, 0);
    int r = fd < 0 ? fd : nt_file_read_all(fd, FILE_SIZE_MAX, text);

    if (r == -EINVAL)
        return nt_fail(error, r, "%s is not a regular file", path);
    if (r == -E2BIG)
        return nt_fail(error, r, "%s is too large to be a credential", path);
    if (r < 0)
        return nt_fail_errno(error, r, "cannot read %s", path);
    if (nt_span_starts_with(nt_buf_span(text), BYTE_ORDER_MARK))
        nt_buf_consume(text, strlen(BYTE_ORDER_MARK));
    return 0;
}

int ship_secret_read(const char *setting, char **secret, nt_error *error) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    char buffer[PATH_MAX];
    const char *path = ship_secret_path(setting, buffer);
    int r = ship_secret_load(path, &text, error);

    if (r < 0)
        return r;
    r = ship_secret_set(nt_text_trim(nt_buf_span(&text)), secret, error);
    if (r < 0)
        return nt_error_prefix(error, r, "%s", path);
    return *secret ? 0 : nt_fail(error, -ENODATA, "%s is empty", path);
}

void ship_redact(nt_buf *text, const char *secret) {
    size_t length = secret ? strlen(secret) : 0;

    for (size_t at = 0; length && at + length <= text->size; at++)
        if (memcmp(text->data + at, secret, length) == 0)
            memset(text->data + at, '*', length);
}

void ship_redact_likely(nt_buf *text) {
    for (size_t start = 0, end = 0; start < text->size; start = ++end) {
        bool digit = false;

        for (; end < text->size; end++) {
            uint8_t byte = text->data[end];

            if (!isalnum(byte) && !(byte && strchr("+/=_-", byte)))
                break;
            digit = digit || isdigit(byte);
        }
        if (end - start >= (digit ? LIKELY_SECRET_WITH_DIGIT : LIKELY_SECRET))
            memset(text->data + start, '*', end - start);
    }
}
