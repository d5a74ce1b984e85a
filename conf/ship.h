/* [ship NAME]: one destination of nettrace-ship. Text is NULL where it is not set. */
#pragma once

#include "conf/conf.h"

#define CONF_S3_SCHEME "s3://"

/* `nettrace ship` and the program that it runs both answer --help, and share only conf/. */
#define CONF_SHIP_HELP                                                                             \
    "Usage: nettrace ship [--config FILE] [--output DIR] [--once | --serve-metrics ADDRESS]\n"     \
    "Deliver the daemon's finished traces and summaries to every [ship NAME] destination,\n"       \
    "and logs and metrics to those that take OTLP.\n\n"                                            \
    "  -c, --config FILE  the configuration, instead of the system's\n"                            \
    "  --output DIR       the daemon's folder, if the daemon was given this flag\n"                \
    "  --once             deliver what is there and exit, with status 1 if any is left\n"          \
    "  --serve-metrics ADDRESS  ship nothing; serve the [metrics] file over HTTP at [HOST]:PORT\n" \
    "  --version          show the version\n\n"                                                    \
    "Example:\n"                                                                                   \
    "  nettrace ship --once\n"

/* Starts a path that names one of the service's systemd credentials. */
#define CONF_CREDENTIAL_PREFIX "credential:"

/* The longest name that STS takes for a role's session. */
#define CONF_SESSION_NAME_MAX 64

typedef enum conf_transport {
    CONF_SHIP_S3,
    CONF_SHIP_HTTP,
    CONF_SHIP_COMMAND,
    CONF_SHIP_CLICKHOUSE,
    CONF_SHIP_OTLP,
} conf_transport;

/* `send` names these for OTLP. They lie above the NT_TAKES_* bits. */
enum {
    CONF_SENDS_LOGS = 1 << 8,
    CONF_SENDS_METRICS = 1 << 9,
    CONF_SENDS_SIGNALS = CONF_SENDS_LOGS | CONF_SENDS_METRICS,
};

typedef enum conf_addressing {
    CONF_ADDRESSING_AUTO,
    CONF_ADDRESSING_PATH,
    CONF_ADDRESSING_VIRTUAL,
} conf_addressing;

typedef enum conf_gzip {
    CONF_GZIP_AUTO,
    CONF_GZIP_ALWAYS,
    CONF_GZIP_NEVER,
} conf_gzip;

typedef struct conf_ship {
    conf_section section;
    conf_transport transport; /* follows from which of the next four is set */
    char *url;
    conf_list command; /* the words, with their placeholders */
    char *clickhouse;
    char *otlp;
    unsigned send;       /* the NT_TAKES_* of lib/store/receipts.h */
    unsigned signals;    /* the CONF_SENDS_* */
    uint64_t exceptions; /* a second, for each process; off sends none */
    char *headers_file;
    conf_gzip compress;
    char *endpoint;
    char *region;
    conf_addressing addressing;
    char *credentials_file;
    char *credential_process; /* a command line, for conf_ship_split_process() */
    char *web_identity_token_file;
    char *role_arn;
    char *role_session_name;
    char *sts_endpoint;
    char *table;
    char *user;
    char *password_file;
    char *token_file;
    char *ca_file;
    char *cert_file;
    char *key_file;
    uint64_t bandwidth; /* bytes a second; can be off */
    int64_t timeout;
    int64_t command_timeout;
    int64_t retry_min;
    int64_t retry_max;
} conf_ship;

extern const conf_kind conf_ship_kind;

/* Also for values from the environment. No message quotes a URL: it may hold a secret. */
int conf_ship_check_url(const char *url, nt_error *error);
int conf_ship_check_region(const char *region, nt_error *error);

/* Splits a credential_process, also one from a profile of AWS's. No message quotes it. */
int conf_ship_split_process(const char *line, conf_list *words, nt_error *error);
