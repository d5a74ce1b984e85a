#include "ship/aws-source.h"

#include <stdio.h>
#include <unistd.h>

#include "lib/base/text.h"

/* A file can use either name of a setting, in either letter case. */
static const struct setting {
    const char *variable;
    const char *profile_key;
    size_t offset;
    bool is_key;
} known_settings[] = {
    {"AWS_ACCESS_KEY_ID", "aws_access_key_id", offsetof(ship_aws_source, keys.key_id), true},
    {"AWS_SECRET_ACCESS_KEY", "aws_secret_access_key", offsetof(ship_aws_source, keys.password),
     true},
    {"AWS_SESSION_TOKEN", "aws_session_token", offsetof(ship_aws_source, keys.token), true},
    {"AWS_WEB_IDENTITY_TOKEN_FILE", "web_identity_token_file",
     offsetof(ship_aws_source, token_file), false},
    {"AWS_ROLE_ARN", "role_arn", offsetof(ship_aws_source, role_arn), false},
    {"AWS_ROLE_SESSION_NAME", "role_session_name", offsetof(ship_aws_source, session_name), false},
};

static char **field_of(ship_aws_source *source, const struct setting *setting) {
    return (char **)(void *)((char *)source + setting->offset);
}

void ship_aws_source_deinit(ship_aws_source *source) {
    ship_secrets_deinit(&source->keys);
    free(source->token_file);
    free(source->role_arn);
    free(source->session_name);
    free(source->process);
    *source = (ship_aws_source){0};
}

static const char *profile_name(void) {
    return ship_getenv("AWS_PROFILE") ?: "default";
}

static bool has_keys(const ship_aws_source *source) {
    return source->keys.key_id && source->keys.password;
}

static nt_span unquote(nt_span text, uint8_t quote) {
    if (text.size < 2 || text.data[0] != quote || text.data[text.size - 1] != quote)
        return text;
    return (nt_span){text.data + 1, text.size - 2};
}

static int parse_assignment(nt_span line, ship_aws_source *source, nt_error *error) {
    nt_cursor cursor = nt_cursor_over(line.data, line.size);
    nt_span name = nt_text_trim(nt_cursor_until(&cursor, '='));
    nt_span value = nt_text_trim(nt_cursor_until(&cursor, '\n'));

    if (nt_span_skip(&name, "export "))
        name = nt_text_trim(name);
    if (nt_text_is_caseless(name, "credential_process")) {
        free(source->process);
        source->process = value.size ? strndup((const char *)value.data, value.size) : NULL;
        return source->process || !value.size ? 0 : nt_fail_memory(error);
    }
    for (size_t i = 0; i < NT_COUNT(known_settings); i++) {
        const struct setting *setting = &known_settings[i];

        if (nt_text_is_caseless(name, setting->variable) ||
            nt_text_is_caseless(name, setting->profile_key))
            return ship_secret_set(unquote(unquote(value, '"'), '\''), field_of(source, setting),
                                   error);
    }
    return 0;
}

int ship_aws_parse_profile(nt_span text, const char *profile, ship_aws_source *source,
                           nt_error *error) {
    nt_cursor cursor = nt_cursor_over(text.data, text.size);
    bool wanted = true;

    while (nt_cursor_left(&cursor)) {
        nt_span line = nt_text_trim(nt_cursor_until(&cursor, '\n'));
        int r = 0;

        if (nt_span_skip(&line, "[")) {
            nt_cursor header = nt_cursor_over(line.data, line.size);
            nt_span name = nt_text_trim(nt_cursor_until(&header, ']'));

            nt_span_skip(&name, "profile ");
            wanted = nt_span_is(unquote(nt_text_trim(name), '"'), profile);
        } else if (wanted) {
            r = parse_assignment(line, source, error);
        }
        if (r < 0)
            return r;
    }
    return 0;
}

static int add_text(const char *path, const nt_buf *text, ship_aws_source *source,
                    nt_error *error) {
    int r = ship_aws_parse_profile(nt_buf_span(text), profile_name(), source, error);

    return r < 0 ? nt_error_prefix(error, r, "%s", path) : 0;
}

/* Leaves the file's contents in an empty `text`. */
static int add_file(const char *path, nt_buf *text, ship_aws_source *source, nt_error *error) {
    int r = ship_secret_load(path, text, error);

    return r < 0 ? r : add_text(path, text, source, error);
}

/* Adds either the keys or the settings of a web identity, where the environment has them. */
static int add_environment(bool keys, ship_aws_source *source, nt_error *error) {
    for (size_t i = 0; i < NT_COUNT(known_settings); i++) {
        const struct setting *setting = &known_settings[i];
        const char *value = ship_getenv(setting->variable);
        int r = 0;

        if (value && setting->is_key == keys)
            r = ship_secret_set(nt_text_trim(nt_span_of(value)), field_of(source, setting), error);
        if (r < 0)
            return nt_error_prefix(error, r, "%s", setting->variable);
    }
    return 0;
}

static int refuse_profile(const char *path, nt_error *error) {
    return nt_fail(
        error, -ENODATA,
        "%s: it needs aws_access_key_id and aws_secret_access_key, "
        "web_identity_token_file or credential_process, under [%s] or before any section",
        path, profile_name());
}

static int from_named_file(const char *path, ship_aws_source *source, nt_error *error) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    int r = add_file(path, &text, source, error);

    if (r < 0 || has_keys(source) || source->token_file || source->process)
        return r;
    return refuse_profile(path, error);
}

/* Returns NULL if no variable names the file, and the home folder does not have it. */
static const char *shared_file(const char *variable, const char *name, char out[PATH_MAX]) {
    const char *home = ship_getenv("HOME");

    if (ship_getenv(variable))
        return ship_getenv(variable);
    snprintf(out, PATH_MAX, "%s/.aws/%s", home ?: "", name);
    return home && access(out, F_OK) == 0 ? out : NULL;
}

/*
 * AWS's own tools try a web identity before the keys in the credentials file. Here those keys come
 * first, so that a host that ships with them does not change its identity when it is given a token.
 */
static int from_shared_files(const char *section, ship_aws_source *source, nt_error *error) {
    char buffers[2][PATH_MAX];
    const char *credentials = shared_file("AWS_SHARED_CREDENTIALS_FILE", "credentials", buffers[0]);
    const char *config = shared_file("AWS_CONFIG_FILE", "config", buffers[1]);

    NT_CLEANUP(nt_buf_deinit) nt_buf credentials_text = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf config_text = {0};

    int credentials_status =
        credentials ? add_file(credentials, &credentials_text, source, error) : 0;
    if (credentials_status < 0 && credentials_status != -ENOENT)
        return credentials_status;
    if (has_keys(source))
        return 0;

    int config_status = config ? add_file(config, &config_text, source, error) : 0;
    if (config_status < 0 && config_status != -ENOENT)
        return config_status;

    /* A profile can be spread over both files. Where they differ, the credentials file wins. */
    int r = credentials ? add_text(credentials, &credentials_text, source, error) : 0;
    if (r >= 0)
        r = add_environment(false, source, error);
    if (r < 0)
        return r;
    if (source->token_file || source->role_arn || source->process) {
        /* Keys in the config file are the last choice. */
        ship_secrets_deinit(&source->keys);
        return 0;
    }
    if (has_keys(source))
        return 0;

    const char *first = credentials ?: config;
    if ((credentials ? credentials_status : config_status) == -ENOENT)
        return nt_fail_errno(error, -ENOENT, "cannot read %s", first);
    if (first)
        return refuse_profile(first, error);
    return nt_fail(error, -ENODATA,
                   "no S3 credentials: set credentials_file, credential_process or "
                   "web_identity_token_file, load a systemd credential named %s, or set "
                   "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
                   section);
}

static int find(const conf_ship *settings, ship_aws_source *source, nt_error *error) {
    char path[PATH_MAX];

    if (settings->credential_process) {
        source->process = strdup(settings->credential_process);
        return source->process ? 0 : nt_fail_memory(error);
    }
    if (settings->credentials_file) {
        const char *file = ship_secret_path(settings->credentials_file, path);

        source->keys.from_systemd = file == path;
        return from_named_file(file, source, error);
    }
    if (settings->web_identity_token_file || settings->role_arn)
        return add_environment(false, source, error);
    if (access(ship_credential_path(settings->section.name, path), F_OK) == 0) {
        source->keys.from_systemd = true;
        return from_named_file(path, source, error);
    }
    if (!ship_getenv("AWS_ACCESS_KEY_ID"))
        return from_shared_files(settings->section.name, source, error);

    int r = add_environment(true, source, error);
    if (r >= 0 && !has_keys(source))
        return nt_fail(error, -ENODATA, "AWS_ACCESS_KEY_ID needs AWS_SECRET_ACCESS_KEY as well");
    return r;
}

int ship_aws_find(const conf_ship *settings, ship_aws_source *source, nt_error *error) {
    const struct {
        const char *value;
        char **field;
    } overrides[] = {
        {settings->web_identity_token_file, &source->token_file},
        {settings->role_arn, &source->role_arn},
        {settings->role_session_name, &source->session_name},
    };
    int r = find(settings, source, error);

    if (r < 0 || has_keys(source))
        return r;
    ship_secrets_deinit(&source->keys);
    for (size_t i = 0; r >= 0 && i < NT_COUNT(overrides); i++)
        if (overrides[i].value)
            r = ship_secret_set(nt_span_of(overrides[i].value), overrides[i].field, error);

    /* The keys of a process are not used in place of the role that the profile asks for. */
    if (r >= 0 && source->role_arn && !source->token_file)
        return nt_fail(error, -ENODATA,
                       "a role needs web_identity_token_file or AWS_WEB_IDENTITY_TOKEN_FILE; "
                       "a credential_process can assume one in other ways");
    return r;
}
