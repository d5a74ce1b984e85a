#include "conf/ship.h"

#include <ctype.h>
#include <strings.h>

#include "lib/base/clock.h"
#include "lib/store/receipts.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define ALPHANUMERIC LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

#define FOR_S3 (1U << CONF_SHIP_S3)
#define FOR_HTTP (1U << CONF_SHIP_HTTP)
#define FOR_COMMAND (1U << CONF_SHIP_COMMAND)
#define FOR_CLICKHOUSE (1U << CONF_SHIP_CLICKHOUSE)
#define FOR_OTLP (1U << CONF_SHIP_OTLP)
#define FOR_NETWORK (FOR_S3 | FOR_HTTP | FOR_CLICKHOUSE | FOR_OTLP)

#define SEND_ALL (NT_TAKES_ALL | CONF_SENDS_SIGNALS)

static bool starts_with(const char *text, const char *prefix) {
    return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

static bool made_of(const char *text, const char *characters) {
    return *text && !text[strspn(text, characters)];
}

int conf_ship_check_url(const char *url, nt_error *error) {
    if (!starts_with(url, "https://") && !starts_with(url, "http://"))
        return nt_fail(error, -EINVAL, "the address must start with https:// or http://");

    const char *host = strchr(url, '/') + 2;
    if (memchr(host, '@', strcspn(host, "/")))
        return nt_fail(error, -EINVAL, "keep secrets out of the address; use password_file");
    if (strpbrk(host, "?#"))
        return nt_fail(error, -EINVAL, "a path is added to the address, so it takes no ? or #");
    if (strchr("/:", *host))
        return nt_fail(error, -EINVAL, "the address names no host");
    if (!made_of(host, ALPHANUMERIC "-._~:/[]@!$&'()*+,;=%"))
        return nt_fail(error, -EINVAL, "percent-encode the spaces and the like in the address");
    return 0;
}

int conf_ship_check_region(const char *region, nt_error *error) {
    if (!made_of(region, ALPHANUMERIC "-_"))
        return nt_fail(error, -EINVAL, "'%.60s' is not a region, such as eu-west-1", region);
    return 0;
}

static int check_s3_url(const char *url, nt_error *error) {
    const char *bucket = url + strlen(CONF_S3_SCHEME);
    size_t length = strspn(bucket, ALPHANUMERIC "-_.");

    if (!length || (bucket[length] && bucket[length] != '/'))
        return nt_fail(error, -EINVAL, "write s3://BUCKET/PREFIX, and the server as endpoint");
    for (const char *slash = strchr(bucket, '/'); slash; slash = strchr(slash + 1, '/')) {
        size_t dots = strspn(slash + 1, ".");

        if (dots <= 2 && (slash[1 + dots] == '/' || (dots && !slash[1 + dots])))
            return nt_fail(error, -EINVAL, "no part of the prefix may be empty, '.' or '..'");
    }
    return 0;
}

static int parse_send(const conf_value *value, void *field, nt_error *error) {
    static const struct {
        const char *word;
        unsigned takes;
    } choices[] = {
        {"all", SEND_ALL},
        {"summaries", NT_TAKES_SUMMARIES},
        {"snapshots", NT_TAKES_SNAPSHOTS},
        {"traces", NT_TAKES_TRACES},
        {"heaps", NT_TAKES_HEAPS},
        {"logs", CONF_SENDS_LOGS},
        {"metrics", CONF_SENDS_METRICS},
    };
    unsigned takes = 0;

    for (char *rest = value->text; rest;) {
        const char *word = conf_split(&rest, ',');
        size_t i = 0;

        while (i < NT_COUNT(choices) && !conf_same_word(choices[i].word, word))
            i++;
        if (i == NT_COUNT(choices))
            return nt_fail(error, -EINVAL,
                           "'%.60s' is not one of: all, summaries, snapshots, traces, heaps; "
                           "or for otlp: logs, metrics",
                           word);
        takes |= choices[i].takes;
    }
    *(unsigned *)field = takes;
    return 0;
}

/* Outside quotes, what looks like shell syntax or a placeholder is most likely meant as one. */
static int check_bare_text(const char *text, bool starts_word, nt_error *error) {
    size_t name = *text == '{' ? strspn(text + 1, LOWER) : 0;

    if (starts_word && strchr("|&;<>", *text))
        return nt_fail(error, -EINVAL, "no shell runs this, so '%c' will not work; call a script",
                       *text);
    if (name && text[1 + name] == '}' && !starts_with(text, "{file}") &&
        !starts_with(text, "{key}") && !starts_with(text, "{name}"))
        return nt_fail(error, -EINVAL, "%.*s is not one of: {file}, {key}, {name}", (int)name + 2,
                       text);
    return 0;
}

/* Reads one word at `*at`, in which either kind of quote protects blanks and the other kind. */
static int take_word(const char **at, nt_buf *word, nt_error *error) {
    const char *start = *at;
    char quote = 0;

    for (; **at && (quote || !isblank((unsigned char)**at)); ++*at) {
        int r = quote ? 0 : check_bare_text(*at, *at == start, error);

        if (r < 0)
            return r;
        if (quote && **at == quote)
            quote = 0;
        else if (!quote && strchr("'\"", **at))
            quote = **at;
        else
            nt_buf_put(word, *at, 1);
    }
    return quote ? nt_fail(error, -EINVAL, "a %c is not closed", quote) : 0;
}

static int parse_command(const conf_value *value, void *field, nt_error *error) {
    NT_CLEANUP(nt_buf_deinit) nt_buf word = {0};

    for (const char *at = value->text; *(at += strspn(at, CONF_BLANKS));) {
        int r = take_word(&at, &word, error);

        if (r < 0)
            return r;
        if (nt_strings_take(field, &word) < 0)
            return nt_fail_memory(error);
    }
    if (!strstr(value->text, "{file}") && !strstr(value->text, "{key}") &&
        !strstr(value->text, "{name}"))
        return nt_fail(error, -EINVAL, "tell the program which file: add {file}, {key} or {name}");
    return 0;
}

static void clear_command(void *field) {
    nt_strings_deinit(field);
}

static int parse_secret(const conf_value *value, void *field, nt_error *error) {
    bool credential = starts_with(value->text, CONF_CREDENTIAL_PREFIX);

    return (credential ? conf_type_text : conf_type_path).parse(value, field, error);
}

/* A header that was taken for a path would be logged, with its key, as a file that is missing. */
static int parse_headers(const conf_value *value, void *field, nt_error *error) {
    char sign = value->text[strcspn(value->text, "/:=")];

    if ((sign == ':' || sign == '=') && !starts_with(value->text, CONF_CREDENTIAL_PREFIX))
        return nt_fail(error, -EINVAL, "put the header in a file, and name that or credential:ID");
    return parse_secret(value, field, error);
}

int conf_ship_split_process(const char *line, conf_list *words, nt_error *error) {
    int r = conf_list_add_words(words, line);

    if (r == -ENOMEM)
        return nt_fail_memory(error);
    if (r < 0)
        return nt_fail(error, r, "a quote is not closed, or a backslash ends the line");
    if (!words->count || !*words->items[0])
        return nt_fail(error, -EINVAL, "the line names no program");
    if (strchr("~$", *words->items[0]))
        return nt_fail(error, -EINVAL, "no shell runs this, so write the program's whole path");
    return 0;
}

/* As for AWS's tools, quotes around the whole value make it one word: a path with blanks. */
static int parse_process(const conf_value *value, void *field, nt_error *error) {
    NT_CLEANUP(nt_strings_deinit) conf_list words = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf line = {0};
    const char *quote = !value->quoted ? "" : strchr(value->text, '"') ? "'" : "\"";

    nt_buf_printf(&line, "%s%s%s", quote, value->text, quote);

    int r = conf_ship_split_process(nt_buf_text(&line), &words, error);
    if (r >= 0)
        *(char **)field = nt_buf_steal_text(&line);
    return line.failed || (r >= 0 && !*(char **)field) ? nt_fail_memory(error) : r;
}

static void clear_text(void *field) {
    conf_type_text.clear(field);
}

static const conf_type conf_type_send = {parse_send, NULL, false};
static const conf_type conf_type_command = {parse_command, clear_command, false};
static const conf_type conf_type_secret = {parse_secret, clear_text, false};
static const conf_type conf_type_headers = {parse_headers, clear_text, false};
static const conf_type conf_type_process = {parse_process, clear_text, false};

static const char *const addressings[] = {"auto", "path", "virtual", NULL};
static const char *const compressions[] = {"auto", "gzip", "none", NULL};

static const conf_key keys[] = {
    {CONF_KEY(conf_ship, url, text, NULL)},
    {CONF_KEY(conf_ship, command, command, NULL)},
    {CONF_KEY(conf_ship, clickhouse, text, NULL)},
    {CONF_KEY(conf_ship, otlp, text, NULL)},
    {CONF_KEY(conf_ship, send, send, "all")},
    {CONF_KEY(conf_ship, endpoint, text, NULL)},
    {CONF_KEY(conf_ship, region, text, NULL)},
    {CONF_KEY(conf_ship, addressing, choice, "auto"), .choices = addressings},
    {CONF_KEY(conf_ship, credentials_file, secret, NULL)},
    {CONF_KEY(conf_ship, credential_process, process, NULL)},
    {CONF_KEY(conf_ship, web_identity_token_file, secret, NULL)},
    {CONF_KEY(conf_ship, role_arn, text, NULL)},
    {CONF_KEY(conf_ship, role_session_name, text, NULL)},
    {CONF_KEY(conf_ship, sts_endpoint, text, NULL)},
    {CONF_KEY(conf_ship, table, text, "nettrace.summary_rows")},
    {CONF_KEY(conf_ship, headers_file, headers, NULL)},
    {CONF_KEY(conf_ship, compress, choice, "auto"), .choices = compressions},
    {CONF_KEY(conf_ship, exceptions, frequency, "10"), .min = 1, .max = 100000, .can_be_off = true},
    {CONF_KEY(conf_ship, user, text, NULL)},
    {CONF_KEY(conf_ship, password_file, secret, NULL)},
    {CONF_KEY(conf_ship, token_file, secret, NULL)},
    {CONF_KEY(conf_ship, ca_file, secret, NULL)},
    {CONF_KEY(conf_ship, cert_file, secret, NULL)},
    {CONF_KEY(conf_ship, key_file, secret, NULL)},
    {CONF_KEY(conf_ship, bandwidth, rate, "off"), .min = NT_KIB, .can_be_off = true},
    {CONF_KEY(conf_ship, timeout, duration, "1m"), .min = 100 * NT_MILLISECOND, .max = NT_DAY},
    {CONF_KEY(conf_ship, command_timeout, duration, "15m"), .min = 100 * NT_MILLISECOND,
     .max = NT_DAY},
    {CONF_KEY(conf_ship, retry_min, duration, "1s"), .min = NT_MILLISECOND, .max = NT_DAY},
    {CONF_KEY(conf_ship, retry_max, duration, "5m"), .min = NT_MILLISECOND, .max = NT_DAY},
};

static const char *const transport_names[] = {
    [CONF_SHIP_S3] = "an s3:// url",   [CONF_SHIP_HTTP] = "an http(s):// url",
    [CONF_SHIP_COMMAND] = "a command", [CONF_SHIP_CLICKHOUSE] = "clickhouse",
    [CONF_SHIP_OTLP] = "otlp",
};

/* The keys that only some transports use. */
static const struct {
    const char *key;
    unsigned transports;
} uses[] = {
    {"endpoint", FOR_S3},
    {"region", FOR_S3},
    {"addressing", FOR_S3},
    {"credentials_file", FOR_S3},
    {"credential_process", FOR_S3},
    {"web_identity_token_file", FOR_S3},
    {"role_arn", FOR_S3},
    {"role_session_name", FOR_S3},
    {"sts_endpoint", FOR_S3},
    {"table", FOR_CLICKHOUSE},
    {"headers_file", FOR_OTLP},
    {"compress", FOR_OTLP},
    {"exceptions", FOR_OTLP},
    {"user", FOR_HTTP | FOR_CLICKHOUSE | FOR_OTLP},
    {"password_file", FOR_HTTP | FOR_CLICKHOUSE | FOR_OTLP},
    {"token_file", FOR_HTTP | FOR_OTLP},
    {"ca_file", FOR_NETWORK},
    {"cert_file", FOR_NETWORK},
    {"key_file", FOR_NETWORK},
    {"timeout", FOR_NETWORK},
    {"command_timeout", FOR_COMMAND},
};

static bool is_set(const conf_ship *ship, const char *key) {
    return conf_section_layer(&ship->section, key) != CONF_LAYER_DEFAULT;
}

static int choose_transport(conf_ship *ship, nt_error *error) {
    if (!!ship->url + !!ship->command.count + !!ship->clickhouse + !!ship->otlp != 1)
        return conf_section_fail(&ship->section, NULL, error,
                                 "[ship %s] needs exactly one of url, command, clickhouse and otlp",
                                 ship->section.name);
    if (ship->url)
        ship->transport = starts_with(ship->url, CONF_S3_SCHEME) ? CONF_SHIP_S3 : CONF_SHIP_HTTP;
    else if (ship->otlp)
        ship->transport = CONF_SHIP_OTLP;
    else
        ship->transport = ship->clickhouse ? CONF_SHIP_CLICKHOUSE : CONF_SHIP_COMMAND;
    for (size_t i = 0; i < NT_COUNT(uses); i++)
        if (is_set(ship, uses[i].key) && !(uses[i].transports & 1U << ship->transport))
            return conf_section_fail(&ship->section, uses[i].key, error,
                                     "%s does not go with %s; remove it", uses[i].key,
                                     transport_names[ship->transport]);
    return 0;
}

static int check_url(const char *url, nt_error *error) {
    if (starts_with(url, CONF_S3_SCHEME))
        return check_s3_url(url, error);
    if (!starts_with(url, "http"))
        return nt_fail(error, -EINVAL,
                       "url must start with s3://, https:// or http://; command reaches the rest");
    return conf_ship_check_url(url, error);
}

static int check_otlp(const char *url, nt_error *error) {
    static const char *const paths[] = {"/v1/logs", "/v1/metrics", "/v1/traces", "/v1"};
    nt_span text = nt_span_of(url);

    while (nt_span_ends_with(text, "/"))
        text.size--;
    for (size_t i = 0; i < NT_COUNT(paths); i++)
        if (nt_span_ends_with(text, paths[i]))
            return nt_fail(error, -EINVAL, "otlp is the receiver's base address; leave out %s",
                           paths[i]);
    return conf_ship_check_url(url, error);
}

static int check_table(const char *table, nt_error *error) {
    if (!made_of(table, ALPHANUMERIC "_."))
        return nt_fail(error, -EINVAL, "write DATABASE.TABLE, in letters, digits and '_'");
    return 0;
}

static int check_role(const char *role, nt_error *error) {
    if (strncmp(role, "arn:", strlen("arn:")) != 0 || strpbrk(role, CONF_BLANKS))
        return nt_fail(error, -EINVAL, "write the whole ARN, as in arn:aws:iam::ACCOUNT:role/NAME");
    return 0;
}

static int check_session_name(const char *name, nt_error *error) {
    if (!made_of(name, ALPHANUMERIC "_+=,.@-") || strlen(name) < 2 ||
        strlen(name) > CONF_SESSION_NAME_MAX)
        return nt_fail(error, -EINVAL, "STS takes 2 to %d letters, digits and any of _+=,.@-",
                       CONF_SESSION_NAME_MAX);
    return 0;
}

static int check_addresses(const conf_ship *ship, nt_error *error) {
    const struct {
        const char *key;
        const char *value;
        int (*check)(const char *value, nt_error *error);
    } values[] = {
        {"url", ship->url, check_url},
        {"clickhouse", ship->clickhouse, conf_ship_check_url},
        {"otlp", ship->otlp, check_otlp},
        {"endpoint", ship->endpoint, conf_ship_check_url},
        {"region", ship->region, conf_ship_check_region},
        {"sts_endpoint", ship->sts_endpoint, conf_ship_check_url},
        {"role_arn", ship->role_arn, check_role},
        {"role_session_name", ship->role_session_name, check_session_name},
        {"table", ship->table ?: "", check_table},
    };

    for (size_t i = 0; i < NT_COUNT(values); i++)
        if (values[i].value && values[i].check(values[i].value, error) < 0)
            return conf_error_at_key(&ship->section, values[i].key, -EINVAL, error);
    return 0;
}

static int check_together(const conf_ship *ship, nt_error *error) {
    const struct {
        bool wrong;
        const char *key;
        const char *message;
    } rules[] = {
        {ship->password_file && !ship->user, "password_file", "password_file needs a user"},
        {ship->token_file && ship->user, "token_file", "keep either token_file or user"},
        {ship->credential_process && ship->credentials_file, "credential_process",
         "keep either credential_process or credentials_file"},
        {ship->web_identity_token_file && (ship->credentials_file || ship->credential_process),
         "web_identity_token_file",
         "keep one of web_identity_token_file, credentials_file and credential_process"},
        {ship->role_arn && (ship->credentials_file || ship->credential_process), "role_arn",
         "role_arn goes with a web identity token, not credentials_file or credential_process"},
        {ship->key_file && !ship->cert_file, "key_file", "key_file needs a cert_file"},
        {ship->clickhouse && !(ship->send & NT_TAKES_SUMMARIES), "send",
         "clickhouse takes only summaries; remove send"},
        {ship->otlp && ship->send != SEND_ALL && (ship->send & NT_TAKES_ALL), "send",
         "otlp takes only logs and metrics"},
        {!ship->otlp && ship->send != SEND_ALL && (ship->send & CONF_SENDS_SIGNALS), "send",
         "logs and metrics go only to otlp"},
        {ship->retry_min > ship->retry_max && is_set(ship, "retry_min"), "retry_min",
         "retry_min is longer than retry_max"},
    };

    for (size_t i = 0; i < NT_COUNT(rules); i++)
        if (rules[i].wrong)
            return conf_section_fail(&ship->section, rules[i].key, error, "%s", rules[i].message);
    return 0;
}

static int finish(conf *config NT_UNUSED, conf_section *section, nt_error *error) {
    conf_ship *ship = (conf_ship *)section;
    int r = choose_transport(ship, error);

    if (r >= 0)
        r = check_addresses(ship, error);
    if (r >= 0)
        r = check_together(ship, error);
    ship->signals = ship->send & CONF_SENDS_SIGNALS;
    ship->send &= NT_TAKES_ALL;
    if (ship->clickhouse)
        ship->send = NT_TAKES_SUMMARIES;

    /* To retention and the status, a trace is shipped once all that came of it has been. */
    if (ship->otlp)
        ship->send = NT_TAKES_TRACES;
    return r;
}

const conf_kind conf_ship_kind = {
    .name = "ship",
    .size = sizeof(conf_ship),
    .named = true,
    .keys = keys,
    .key_count = NT_COUNT(keys),
    .finish = finish,
};
