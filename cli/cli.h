/* What the subcommands of nettrace share: their entry points, exit statuses and messages. */
#pragma once

#include <getopt.h>
#include <stdbool.h>
#include <stdio.h>

#include "lib/base/buf.h"
#include "lib/base/error.h"

enum {
    CLI_DONE = 0,
    CLI_FAILED = 1, /* or damaged input */
    CLI_USAGE = 2,
};

/* Follows "the provider 'NAME' has sent nothing". */
#define CLI_SILENT_PROVIDER_ADVICE "Check its spelling, letter case, keywords and level."

/* Options that come before the subcommand. */
typedef struct cli_globals {
    const char *control; /* NULL for the configured socket */
} cli_globals;

typedef struct cli_command {
    const char *name;
    const char *summary;
    const char *help; /* for NAME --help: usage, options and examples */
    /* argv[0] is the subcommand's name. Returns the exit status. */
    int (*run)(const cli_globals *globals, int argc, char **argv);
} cli_command;

extern const cli_command cli_attach;
extern const cli_command cli_convert;
extern const cli_command cli_detach;
extern const cli_command cli_diff;
extern const cli_command cli_doctor;
extern const cli_command cli_explain;
extern const cli_command cli_heap;
extern const cli_command cli_info;
extern const cli_command cli_merge;
extern const cli_command cli_print_events;
extern const cli_command cli_ps;
extern const cli_command cli_record;
extern const cli_command cli_reload;
extern const cli_command cli_repair;
extern const cli_command cli_report;
extern const cli_command cli_rotate;
extern const cli_command cli_ship;
extern const cli_command cli_snapshot;
extern const cli_command cli_stacks;
extern const cli_command cli_status;
extern const cli_command cli_verify;

/* Each writes one line to stderr, with control characters escaped. The int is an exit status. */
void cli_warn(const char *format, ...) NT_PRINTF(1, 2);
int cli_fail(const char *format, ...) NT_PRINTF(1, 2);
int cli_usage(const char *command, const char *format, ...) NT_PRINTF(2, 3);

/* getopt_long() that explains a bad option itself, and then returns '?'. */
int cli_option(int argc, char **argv, const char *short_options, const struct option *options);

/* The same where argv[0] is not the command. NULL stands for nettrace itself. */
int cli_option_of(const char *command, int argc, char **argv, const char *short_options,
                  const struct option *options);

/* Reads an option's number from 1, or "all" as SIZE_MAX. Returns an exit status. */
int cli_amount(const char *command, const char *option, const char *text, size_t *amount);

/* Writes `out` to stdout and clears it. Returns `status`, or CLI_FAILED if that did not work. */
int cli_print(nt_buf *out, int status);

/*
 * Blocks SIGINT, SIGTERM and SIGHUP, and returns a signalfd for them, so that a command can clean
 * up before it ends. If that fails, it returns -1 and leaves them as they were.
 */
int cli_catch_stop_signals(void);

/* The path of a program that was installed with this one, to free(). NULL if out of memory. */
char *cli_sibling(const char *program);
