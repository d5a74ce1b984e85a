#include "cli/page.h"

#include "cli/inputs.h"
#include "lib/explain/explain.h"
#include "lib/store/reader.h"

#define INCIDENTS_MAX 200
#define INCIDENT_FRAMES 4

void cli_page_deinit(cli_page *page) {
    free(page->incidents.items);
    nt_strings_deinit(&page->texts);
}

/* Takes the text out of the buffer. Returns NULL when out of memory. */
static const char *keep(cli_page *page, nt_buf *text) {
    char *kept = nt_buf_steal_text(text);

    if (kept && NT_ARRAY_PUSH(&page->texts, kept))
        return kept;
    free(kept);
    return NULL;
}

static bool add_incident(cli_page *page, const nt_incident *incident, const nt_stacks *stacks,
                         bool named) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    nt_page_incident shown = {.span = incident->span,
                              .ongoing = incident->ongoing,
                              .pid = incident->process->identity.pid,
                              .kind = incident->kind,
                              .view = incident->view};

    nt_buf_put_text(&text, nt_process_name(incident->process));
    shown.service = keep(page, &text);
    /* A page gets passed on, to people for whom this machine's paths mean nothing. */
    nt_incident_put_lines(&text, incident, stacks, INCIDENT_FRAMES,
                          named ? "# and the path of the traces" : "");
    shown.text = keep(page, &text);
    return shown.service && shown.text && NT_ARRAY_PUSH(&page->incidents, shown);
}

static bool add_explanation(cli_page *page, const nt_explanation *explanation, bool named) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    size_t count = explanation->incidents.count;

    for (size_t i = 0; i < NT_MIN(count, INCIDENTS_MAX); i++)
        if (!add_incident(page, &explanation->incidents.items[i], explanation->stacks, named))
            return false;
    if (count > INCIDENTS_MAX)
        nt_buf_printf(&text, "'nettrace explain' has %zu more.", count - INCIDENTS_MAX);
    for (size_t i = 0; i < explanation->notes.count; i++) {
        nt_buf_put_text(&text, text.size ? " " : "");
        nt_text_printable(&text, nt_span_of(explanation->notes.items[i]));
    }
    page->page.incidents = page->incidents.items;
    page->page.incident_count = page->incidents.count;
    return (page->page.verdict = keep(page, &text));
}

static int read_incidents(cli_page *page, nt_reader *reader, nt_explain *explain, bool named) {
    NT_CLEANUP(nt_explanation_deinit) nt_explanation explanation = {0};
    NT_CLEANUP(nt_analysis_deinit) nt_analysis analysis;
    nt_error error;

    nt_analysis_init(&analysis, nt_reader_header(reader)->clock);
    nt_analysis_subscribe(&analysis, nt_explain_subscriber(explain));
    if (nt_analysis_read(&analysis, reader, &error) < 0)
        return cli_fail("%s", error.message);
    if (nt_explain_finish(explain, nt_reader_damaged(reader), &explanation) < 0 ||
        !add_explanation(page, &explanation, named))
        return cli_fail("out of memory");
    return CLI_DONE;
}

/* The report's own reading warns of the damage in its range. */
static void ignore_damage(void *context NT_UNUSED, const char *path NT_UNUSED,
                          const nt_error *error NT_UNUSED) {
}

int cli_page_explain(cli_page *page, const nt_paths *paths, bool named,
                     const nt_selection *selection) {
    nt_interval range = {selection->has_since ? selection->since : -NT_TIME_MAX,
                         selection->has_until ? selection->until : NT_TIME_MAX};
    nt_selection wider = *selection;
    nt_reader_options options = {.selection = &wider, .warn = ignore_damage};
    nt_reader *reader = NULL;
    nt_error error;

    wider.since = nt_time_clamp(wider.since - NT_EXPLAIN_LOOKBACK);
    /* If no input is a trace, the report's reading says why. */
    if (!cli_inputs_can_be_read_twice(paths) ||
        nt_reader_open(&reader, paths, &options, &error) < 0)
        return CLI_DONE;

    const nt_header *header = nt_reader_header(reader);
    nt_explain *explain =
        nt_explain_new(header->clock, range, cli_inputs_are_filtered(selection, header));
    int status = explain ? read_incidents(page, reader, explain, named) : cli_fail("out of memory");
    nt_explain_free(explain);
    nt_reader_free(reader);
    return status;
}

int cli_page_write(const cli_page *page, const nt_report *report, cli_output *output) {
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};
    int r = nt_page_render(&out, &page->page, report);

    if (r == 0)
        r = nt_buf_drain(&out, cli_output_sink(output));
    if (r < 0)
        return cli_fail("cannot write %s: %s", output->path, strerror(-r));
    return cli_output_commit(output);
}
