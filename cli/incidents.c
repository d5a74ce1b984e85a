#include "cli/incidents.h"

#include "cli/inputs.h"
#include "lib/base/text.h"

void cli_incidents_deinit(cli_incidents *incidents) {
    nt_explanation_deinit(&incidents->explanation);
    nt_explain_free(incidents->explain);
    nt_reader_free(incidents->reader);
    cli_digests_deinit(&incidents->digests);
    nt_strings_deinit(&incidents->chosen);
}

static nt_reader_options options_of(cli_incidents *incidents, const nt_paths *paths) {
    if (incidents->quiet)
        return (nt_reader_options){.selection = &incidents->selection};
    return cli_inputs_options(paths, &incidents->selection, &incidents->missed_service);
}

static int read_traces(cli_incidents *incidents) {
    nt_error error;

    if (nt_explain_read(incidents->explain, incidents->reader, NULL, &error) < 0)
        return cli_fail("%s", error.message);
    incidents->damaged = nt_reader_damaged(incidents->reader);
    return CLI_DONE;
}

static int read_all(cli_incidents *incidents, const nt_paths *paths, nt_interval range) {
    const nt_reader_options options = options_of(incidents, paths);
    nt_error error;

    if (incidents->quiet && nt_reader_open(&incidents->reader, paths, &options, &error) < 0)
        return CLI_DONE;
    if (!incidents->quiet && cli_inputs_open_with(&incidents->reader, paths, &options) != CLI_DONE)
        return CLI_FAILED;

    const nt_header *header = nt_reader_header(incidents->reader);
    incidents->explain =
        nt_explain_new(range, cli_inputs_are_filtered(&incidents->selection, header));
    return incidents->explain ? read_traces(incidents) : cli_fail("out of memory");
}

static void warn_of_refused(const cli_digests *digests) {
    const char *first = NULL;
    size_t count = 0;

    for (size_t i = digests->count; i--;) {
        count += digests->items[i].was_refused;
        first = digests->items[i].was_refused ? digests->items[i].path : first;
    }
    if (count == 1)
        cli_warn("%s: its digest is stale or damaged, so the trace itself was read", first);
    else if (count)
        cli_warn("%s and %zu more: their digests are stale or damaged, so the traces themselves "
                 "were read",
                 first, count - 1);
}

/* Lists the traces that the digests cannot stand for. Returns 0 or -ENOMEM. */
static int choose(cli_incidents *incidents, cli_digests *digests) {
    NT_CLEANUP(nt_unmatched_deinit) nt_unmatched unmatched = {0};
    const nt_reader_options options = options_of(incidents, &incidents->chosen);
    const bool *chosen;

    if (nt_unmatched_init(&unmatched, &incidents->selection) < 0 ||
        cli_digests_add(digests, incidents->explain, &incidents->selection, &unmatched) < 0 ||
        nt_explain_choose(incidents->explain, &chosen) < 0)
        return -ENOMEM;
    if (options.unmatched && nt_unmatched_any(&unmatched))
        options.unmatched(options.context, &unmatched);
    if (!incidents->quiet && !incidents->narrow)
        warn_of_refused(digests);
    for (size_t i = 0; i < digests->count; i++)
        if (chosen[i] && nt_strings_add(&incidents->chosen, nt_span_of(digests->items[i].path)) < 0)
            return -ENOMEM;
    return 0;
}

/* A process may have been selected for a name or a label that it had only in an unread trace. */
static int is_selected(void *context, const nt_process *process) {
    const cli_incidents *incidents = context;

    return nt_explain_has_joined(incidents->explain, process) ||
           nt_selection_takes_process(&incidents->selection, process->identity.pid,
                                      (const char *const *)process->labels.values);
}

static int read_by_digests(cli_incidents *incidents, cli_digests *digests, nt_interval range) {
    const nt_paths *chosen = &incidents->chosen;
    nt_error error;

    incidents->explain = nt_explain_new(range, false);
    if (!incidents->explain || choose(incidents, digests) < 0)
        return cli_fail("out of memory");
    if (!chosen->count)
        return CLI_DONE;

    /* A trace takes the place of its digest from its very start. */
    incidents->in_chosen = (nt_selection){
        .has_until = incidents->selection.has_until,
        .until = incidents->selection.until,
        .with_context = incidents->selection.with_context,
        .with_margins = incidents->selection.with_margins,
        .owns = nt_selection_limits_processes(&incidents->selection) ? is_selected : NULL,
        .owner = incidents,
    };

    nt_reader_options options = options_of(incidents, chosen);
    options.selection = &incidents->in_chosen;
    options.unmatched = NULL;

    int r = nt_reader_open(&incidents->reader, chosen, &options, &error);
    if (r >= 0)
        return read_traces(incidents);
    if (r == -ENOMEM)
        return cli_fail("%s", error.message);

    /* The daemon may just have begun its newest file, which is then no trace yet. */
    incidents->damaged =
        chosen->count > 1 || r != -ENODATA ||
        !nt_span_ends_with(nt_span_of(chosen->items[0]), nt_spool_suffix(NT_SPOOL_PART));
    if (incidents->damaged && !incidents->quiet)
        cli_warn("%s", error.message);
    return CLI_DONE;
}

int cli_incidents_find(cli_incidents *incidents, const nt_paths *paths,
                       const nt_selection *selection) {
    const nt_interval range = {selection->has_since ? selection->since : -NT_TIME_MAX,
                               selection->has_until ? selection->until : NT_TIME_MAX};
    cli_incidents *narrow = incidents->narrow;
    cli_digests *digests = narrow ? &narrow->digests : &incidents->digests;

    incidents->selection = *selection;
    incidents->selection.since = nt_time_clamp(selection->since - NT_EXPLAIN_LOOKBACK);
    if (!narrow && cli_digests_list(digests, paths, &incidents->selection) < 0)
        return cli_fail("out of memory");

    int status = digests->count ? read_by_digests(incidents, digests, range)
                                : read_all(incidents, paths, range);
    if (status != CLI_DONE || !incidents->explain)
        return status;
    nt_explain_widen(incidents->explain, narrow ? &narrow->explanation : NULL);
    if (nt_explain_finish(incidents->explain, incidents->damaged, &incidents->explanation) < 0)
        return cli_fail("out of memory");
    return CLI_DONE;
}
