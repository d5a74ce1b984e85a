/* [ship NAME]: one destination of nettrace-ship. Text is NULL where it is not set. */
#pragma once

#include "conf/conf.h"

#define CONF_S3_SCHEME "s3://"

/* `nettrace ship` and the program that it runs both answer --help, and share only conf/. */
#define CONF_SHIP_HELP                                                                             \
    "Usage: nettrace ship [--config FILE] [--output DIR] [--once]\n"                               \
    "Deliver the daemon's finished traces and summaries to every [ship NAME] destination.\n\n"     \
    "  -c, --config FILE  the configuration, instead of the system's\n"                            \
    "  --output DIR       the daemon's folder, if the daemon was given this flag\n"                \
    "  --once             deliver what is there and exit, with status 1 if any is left\n"          \
    "  --version          show the version\n\n"                                                    \
    "Example:\n"                                                                                   \
    "  nettrace ship --once\n"

/* Starts a path that names one of the service's systemd credentials. */
#define CONF_CREDENTIAL_PREFIX "credential:"

typedef enum conf_transport {
    CONF_SHIP_S3,
    CONF_SHIP_HTTP,
    CONF_SHIP_COMMAND,
    CONF_SHIP_CLICKHOUSE,
} conf_transport;

typedef enum conf_addressing {
    CONF_ADDRESSING_AUTO,
    CONF_ADDRESSING_PATH,
    CONF_ADDRESSING_VIRTUAL,
} conf_addressing;

typedef struct conf_ship {
    conf_section section;
    conf_transport transport; /* follows from which of the next three is set */
    char *url;
    conf_list command; /* the words, with their placeholders */
    char *clickhouse;
    unsigned send; /* the NT_TAKES_* of lib/store/receipts.h */
    char *endpoint;
    char *region;
    conf_addressing addressing;
    char *credentials_file;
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
