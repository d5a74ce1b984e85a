#include "cli/page.h"

#include "cli/incidents.h"
#include "cli/inputs.h"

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

int cli_page_explain(cli_page *page, const nt_paths *paths, bool named,
                     const nt_selection *selection) {
    NT_CLEANUP(cli_incidents_deinit) cli_incidents incidents = {.quiet = true};

    if (!cli_inputs_can_be_read_twice(paths))
        return CLI_DONE;

    int status = cli_incidents_find(&incidents, paths, selection);
    if (status == CLI_DONE && incidents.explain &&
        !add_explanation(page, &incidents.explanation, named))
        return cli_fail("out of memory");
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
