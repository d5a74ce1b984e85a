/* One search for the incidents in a selection, for `explain` and for the page. */
#pragma once

#include "cli/digests.h"

/* Zero it, and set the first two members if need be. It must not move. */
typedef struct cli_incidents {
    bool quiet; /* Another reading of the same traces will say what is wrong with them. */
    struct cli_incidents *narrow; /* This earlier search had fewer processes. It is borrowed. */

    nt_explanation explanation;
    bool damaged;
    bool missed_service; /* It has warned that --service or --label names nothing. */

    nt_explain *explain; /* It stays NULL if a quiet search finds no trace to read. */
    nt_reader *reader;
    nt_selection selection; /* Its lists are borrowed. */
    nt_selection in_chosen; /* This is the one by which the chosen traces are read. */
    cli_digests digests;
    nt_paths chosen;
} cli_incidents;

void cli_incidents_deinit(cli_incidents *incidents);

/* Borrows `paths` and `selection`. Explains its failure, and gives an exit status. */
int cli_incidents_find(cli_incidents *incidents, const nt_paths *paths,
                       const nt_selection *selection);
