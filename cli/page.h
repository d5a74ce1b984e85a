/*
 * The HTML page of `report` and `explain`. Each function explains its failure and gives an exit
 * status.
 */
#pragma once

#include "cli/output.h"
#include "cli/selection.h"
#include "lib/report/page.h"

/* Zeroed, it has no incidents, and says that none were looked for. */
typedef struct cli_page {
    nt_page page;
    NT_ARRAY(nt_page_incident) incidents;
    nt_strings texts; /* It owns all that the incidents point to. */
} cli_page;

void cli_page_deinit(cli_page *page);

/*
 * Finds the incidents, in a reading of its own: that takes in the time before the range, and lets
 * the report keep exact figures for each. Does nothing if an input can be read only once. `named`
 * says that the user gave the paths.
 */
int cli_page_explain(cli_page *page, const nt_paths *paths, bool named,
                     const nt_selection *selection);

int cli_page_write(const cli_page *page, const nt_report *report, cli_output *output);

/* Does what `nettrace report overview --html` does. It is in report.c. */
int cli_report_page(const cli_globals *globals, const cli_selection *selection, const char *file,
                    int count, char **arguments);
