/* Asking the daemon over its control socket. docs/control.md describes what is said. */
#pragma once

#include <jansson.h>

#include "cli/cli.h"

/* The daemon gives up on a request after a minute, and says so. */
#define CLI_REMOTE_TIMEOUT_SECONDS 75

/* The options that every such command takes. --control may also come after the command's name. */
enum {
    CLI_REMOTE_JSON = 0x100,
    CLI_REMOTE_CONTROL,
    CLI_REMOTE_FIRST_FREE,
};
#define CLI_REMOTE_OPTIONS                                                                         \
    {"json", no_argument, NULL, CLI_REMOTE_JSON}, {                                                \
        "control", required_argument, NULL, CLI_REMOTE_CONTROL                                     \
    }

typedef struct cli_remote {
    const char *command;
    const char *socket; /* NULL for the configured one */
    bool json;
    int extra_timeout; /* seconds, for a request that waits on purpose */
    json_t *request;
    bool incomplete; /* a key could not be added */
    json_t *answer;
    nt_error error;
} cli_remote;

/* Writes an answer for people into `out`. NULL stands for saying nothing. */
typedef void cli_remote_show_fn(nt_buf *out, const json_t *answer);

typedef enum cli_remote_argument {
    CLI_REMOTE_NO_PROCESS,
    CLI_REMOTE_ONE_PROCESS, /* by pid or by name */
    CLI_REMOTE_OPTIONAL_PROCESS,
} cli_remote_argument;

/* What may follow a command's name. Zeroed, that is CLI_REMOTE_OPTIONS alone. */
typedef struct cli_remote_syntax {
    const struct option *options;                       /* CLI_REMOTE_OPTIONS, then its own */
    int (*take_option)(cli_remote *remote, int option); /* gets its own; returns an exit status */
    cli_remote_argument argument;
} cli_remote_syntax;

cli_remote cli_remote_make(const cli_globals *globals, const char *command);
void cli_remote_deinit(cli_remote *remote);

/* Fills in the request from the command line. Returns an exit status. */
int cli_remote_parse(cli_remote *remote, int argc, char **argv, cli_remote_syntax syntax);

/* The whole of a command that only parses, asks and shows. Returns the exit status. */
int cli_remote_main(const cli_globals *globals, int argc, char **argv, cli_remote_syntax syntax,
                    cli_remote_show_fn *show);

/* Takes over `value`. */
void cli_remote_set(cli_remote *remote, const char *key, json_t *value);

/* Checks what was typed, and returns an exit status. */
int cli_remote_set_duration(cli_remote *remote, const char *key, const char *text);

/*
 * Fills in `answer`, which may be a refusal, or else `error`. -ECONNREFUSED means that no daemon
 * is there.
 */
int cli_remote_ask(cli_remote *remote);

/* These are its two halves. The first returns the connection, which the caller closes. */
int cli_remote_send(cli_remote *remote);
int cli_remote_receive(cli_remote *remote, int connection);

/* Appends a value as a line, as --json prints it. */
void cli_remote_put_json(nt_buf *out, const json_t *value);

/* Prints the answer, and returns the exit status. */
int cli_remote_show(cli_remote *remote, cli_remote_show_fn *show);

/* Asks, and then shows the answer. */
int cli_remote_run(cli_remote *remote, cli_remote_show_fn *show);

/* Members of an answer. One that is missing or null is "" or zero. */
const char *cli_remote_text(const json_t *object, const char *key);
unsigned long long cli_remote_count(const json_t *object, const char *key);
int64_t cli_remote_seconds(const json_t *object, const char *key);

typedef struct cli_remote_name {
    char text[512];
} cli_remote_name;

/* What people call the process that an object describes: "Shop in shop.service (pid 42)". */
cli_remote_name cli_remote_process(const json_t *process);

/* Appends a line, with control characters escaped. */
void cli_remote_line(nt_buf *out, const char *format, ...) NT_PRINTF(2, 3);
