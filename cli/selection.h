/*
 * The options by which every command that reads traces selects from them. A command declares
 *
 *     NT_CLEANUP(cli_selection_deinit) cli_selection selection = {0};
 *
 * calls cli_selection_option() in place of cli_option(), has CLI_SELECTION_HELP in its help, and
 * gives `&selection.chosen` to cli_inputs_open(). One that tells "none happened" from "not
 * recorded" starts from `{.chosen.with_context = true}` instead.
 */
#pragma once

#include "cli/cli.h"
#include "lib/merge/selection.h"

#define CLI_SELECTION_HELP                                                                         \
    "Selecting (lists are separated by commas, and names may hold * and ?):\n"                     \
    "  --since TIME      from 03:10, \"2026-12-25 03:10\", RFC 3339, yesterday or -15m\n"          \
    "  --until TIME      up to but not including; both are local unless they name a zone\n"        \
    "  --pid PIDS        these processes\n"                                                        \
    "  --service NAMES   processes with these names or systemd units\n"                            \
    "  --label KEY=VALUES\n"                                                                       \
    "                    processes with such a label, as pod=shop-*; the keys are those of\n"      \
    "                    'nettrace ps --json', such as container_name, namespace and workload\n"   \
    "  --provider NAMES  events of these providers\n"                                              \
    "  --event NAMES     events with these names or ids, such as GC/Start\n\n"

typedef struct cli_selection {
    nt_selection chosen;
    const char *since, *until; /* as typed */
} cli_selection;

void cli_selection_deinit(cli_selection *selection);

/* Takes the value of --label, for a command without the other options. Returns an exit status. */
int cli_selection_add_label(nt_selection *chosen, const char *command, const char *text);

/* Returns only the command's own options. `chosen` is complete once this has returned -1. */
int cli_selection_option(cli_selection *selection, int argc, char **argv, const char *short_options,
                         const struct option *options);
