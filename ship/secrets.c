#include "ship/secrets.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "lib/base/text.h"
#include "lib/store/file.h"

#define FILE_SIZE_MAX (256 * NT_KIB)
#define SERVICE_CREDENTIALS "/run/credentials/nettrace-ship.service"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static const struct variable {
    const char *name;
    size_t offset;
} variables[] = {
    {"AWS_ACCESS_KEY_ID", offsetof(ship_secrets, key_id)},
    {"AWS_SECRET_ACCESS_KEY", offsetof(ship_secrets, password)},
    {"AWS_SESSION_TOKEN", offsetof(ship_secrets, token)},
};

static char **slot(ship_secrets *secrets, const struct variable *variable) {
    return (char **)(void *)((char *)secrets + variable->offset);
}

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

static const char *credential_path(const char *name, char out[PATH_MAX]) {
    snprintf(out, PATH_MAX, "%s/%s", ship_getenv("CREDENTIALS_DIRECTORY") ?: SERVICE_CREDENTIALS,
             name);
    return out;
}

const char *ship_secret_path(const char *setting, char out[PATH_MAX]) {
    size_t length = strlen(CONF_CREDENTIAL_PREFIX);

    if (!setting || strncasecmp(setting, CONF_CREDENTIAL_PREFIX, length) != 0)
        return setting;
    return credential_path(setting + length, out);
}

static nt_span trim(nt_span text) {
    while (text.size && isspace(text.data[0]))
        text = (nt_span){text.data + 1, text.size - 1};
    while (text.size && isspace(text.data[text.size - 1]))
        text.size--;
    return text;
}

static nt_span without_prefix(nt_span text, const char *prefix) {
    size_t length = strlen(prefix);

    if (!nt_span_starts_with(text, prefix))
        return text;
    return (nt_span){text.data + length, text.size - length};
}

static nt_span unwrap(nt_span text, uint8_t open, uint8_t close) {
    if (text.size < 2 || text.data[0] != open || text.data[text.size - 1] != close)
        return text;
    return (nt_span){text.data + 1, text.size - 2};
}

/* A secret ends up in a header, where a line break would start another. */
static int keep(nt_span value, char **secret, nt_error *error) {
    for (size_t i = 0; i < value.size; i++)
        if (iscntrl(value.data[i]))
            return nt_fail(error, -EBADMSG, "a secret must be one line of UTF-8 text");
    free(*secret);
    *secret = value.size ? strndup((const char *)value.data, value.size) : NULL;
    return *secret || !value.size ? 0 : nt_fail_memory(error);
}

static int read_file(const char *path, nt_buf *text, nt_error *error) {
    NT_CLEANUP(nt_file_close) int fd = nt_file_open(AT_FDCWD, path, 0);
    int r = fd < 0 ? fd : nt_file_read_all(fd, FILE_SIZE_MAX, text);

    if (r == -EINVAL)
        return nt_fail(error, r, "%s is not a regular file", path);
    if (r == -E2BIG)
        return nt_fail(error, r, "%s is too large to be a credential", path);
    return r < 0 ? nt_fail_errno(error, r, "cannot read %s", path) : 0;
}

int ship_secret_read(const char *setting, char **secret, nt_error *error) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    char buffer[PATH_MAX];
    const char *path = ship_secret_path(setting, buffer);
    int r = read_file(path, &text, error);

    if (r < 0)
        return r;
    r = keep(trim(without_prefix(nt_buf_span(&text), BYTE_ORDER_MARK)), secret, error);
    if (r < 0)
        return nt_error_prefix(error, r, "%s", path);
    return *secret ? 0 : nt_fail(error, -ENODATA, "%s is empty", path);
}

static int parse_assignment(nt_span line, ship_secrets *secrets, nt_error *error) {
    nt_cursor cursor = nt_cursor_over(line.data, line.size);
    nt_span name = trim(without_prefix(trim(nt_cursor_until(&cursor, '=')), "export "));
    nt_span value = unwrap(unwrap(trim(nt_cursor_until(&cursor, '\n')), '"', '"'), '\'', '\'');

    for (size_t i = 0; i < NT_COUNT(variables); i++)
        if (nt_text_is_caseless(name, variables[i].name))
            return keep(value, slot(secrets, &variables[i]), error);
    return 0;
}

int ship_secrets_parse_aws(nt_span text, const char *profile, ship_secrets *secrets,
                           nt_error *error) {
    nt_span body = without_prefix(text, BYTE_ORDER_MARK);
    nt_cursor cursor = nt_cursor_over(body.data, body.size);
    bool wanted = true;

    while (nt_cursor_left(&cursor)) {
        nt_span line = trim(nt_cursor_until(&cursor, '\n'));
        nt_span section = unwrap(line, '[', ']');
        int r = 0;

        if (section.size != line.size)
            wanted = nt_span_is(without_prefix(trim(section), "profile "), profile);
        else if (wanted)
            r = parse_assignment(line, secrets, error);
        if (r < 0)
            return r;
    }
    if (!secrets->key_id || !secrets->password)
        return nt_fail(error, -ENODATA,
                       "it needs aws_access_key_id and aws_secret_access_key, "
                       "under [%s] or before any section",
                       profile);
    return 0;
}

static int aws_from_file(const char *path, ship_secrets *secrets, nt_error *error) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    const char *profile = ship_getenv("AWS_PROFILE") ?: "default";
    int r = read_file(path, &text, error);

    if (r < 0)
        return r;
    r = ship_secrets_parse_aws(nt_buf_span(&text), profile, secrets, error);
    return r < 0 ? nt_error_prefix(error, r, "%s", path) : 0;
}

static int aws_from_environment(ship_secrets *secrets, nt_error *error) {
    for (size_t i = 0; i < NT_COUNT(variables); i++) {
        nt_span value = trim(nt_span_of(ship_getenv(variables[i].name) ?: ""));
        int r = keep(value, slot(secrets, &variables[i]), error);

        if (r < 0)
            return nt_error_prefix(error, r, "%s", variables[i].name);
    }
    if (!secrets->key_id || !secrets->password)
        return nt_fail(error, -ENODATA, "AWS_ACCESS_KEY_ID needs AWS_SECRET_ACCESS_KEY as well");
    return 0;
}

int ship_secrets_find_aws(const conf_ship *settings, ship_secrets *secrets, nt_error *error) {
    const char *shared = ship_getenv("AWS_SHARED_CREDENTIALS_FILE");
    const char *home = ship_getenv("HOME");
    char path[PATH_MAX];

    if (settings->credentials_file)
        return aws_from_file(ship_secret_path(settings->credentials_file, path), secrets, error);
    if (access(credential_path(settings->section.name, path), F_OK) == 0)
        return aws_from_file(path, secrets, error);
    if (ship_getenv("AWS_ACCESS_KEY_ID"))
        return aws_from_environment(secrets, error);
    if (shared)
        return aws_from_file(shared, secrets, error);
    if (home && snprintf(path, sizeof(path), "%s/.aws/credentials", home) > 0 &&
        access(path, F_OK) == 0)
        return aws_from_file(path, secrets, error);
    return nt_fail(error, -ENODATA,
                   "no S3 credentials: set credentials_file, load a systemd credential named %s, "
                   "or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
                   settings->section.name);
}

void ship_redact(nt_buf *text, const char *secret) {
    size_t length = secret ? strlen(secret) : 0;

    for (size_t at = 0; length && at + length <= text->size; at++)
        if (memcmp(text->data + at, secret, length) == 0)
            memset(text->data + at, '*', length);
}
