#include <ctype.h>

#include "cli/remote.h"
#include "cli/selection.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/merge/process-labels.h"

#define COLUMN_WIDTH_MAX 64

/* Sessions that simply run are the rule, so only the others are named. */
static void put_state(nt_buf *out, const json_t *process) {
    char time[NT_UNITS_TEXT_SIZE];
    const json_t *session, *lack;
    size_t i;

    if (!json_is_true(json_object_get(process, "attached"))) {
        nt_buf_printf(out, "not recorded: %s", cli_remote_text(process, "reason"));
        return;
    }
    nt_buf_put_text(out, "recording");
    json_array_foreach (json_object_get(process, "unsupported"), i, lack)
        nt_buf_printf(out, "; %s: unsupported", cli_remote_text(lack, "feature"));
    json_array_foreach (json_object_get(process, "sessions"), i, session) {
        const char *name = cli_remote_text(session, "name");
        const char *state = cli_remote_text(session, "state");

        if (strcmp(state, "running") != 0)
            nt_buf_printf(out, "; %s: %s", name, state);
        else if (json_object_get(session, "ends_in_seconds"))
            nt_buf_printf(out, "; %s: %s left", name,
                          nt_format_duration(cli_remote_seconds(session, "ends_in_seconds"), time));
    }
}

static const char *or_dash(const char *text) {
    return *text ? text : "-";
}

static const char *shown_text(const json_t *process, const char *key) {
    const char *text = cli_remote_text(process, key);
    bool is_needless = strcmp(key, "unit") == 0 && nt_process_labels_is_container_unit(
                                                       text, cli_remote_text(process, "container"));

    return is_needless ? "" : text;
}

/* The longest text that any of the processes has under `key`, up to a limit. */
static int width_of(const json_t *processes, const char *key) {
    size_t width = 0;
    const json_t *process;
    size_t i;

    json_array_foreach (processes, i, process)
        width = NT_MAX(width, strlen(shown_text(process, key)));
    return (int)NT_MIN(width, COLUMN_WIDTH_MAX);
}

struct widths {
    int name;
    int labels[NT_PROCESS_LABELS]; /* It is zero for a label that no process has. */
};

/* Puts the columns of the labels that are `shown` that way. Without a process, puts the titles. */
static void put_labels(nt_buf *line, const json_t *process, const struct widths *widths,
                       unsigned shown) {
    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++) {
        const nt_process_label_info *info = &nt_process_label_table[label];
        size_t start = line->size;

        if (!(info->shown & shown) || (shown == NT_SHOWN_IN_PS_IF_KNOWN && !widths->labels[label]))
            continue;
        nt_buf_printf(line, "%-*s  ", NT_MAX(widths->labels[label], (int)strlen(info->title)),
                      process ? or_dash(shown_text(process, info->key)) : info->title);
        for (size_t i = 0; !process && !line->failed && info->title[i]; i++)
            line->data[start + i] = info->title[i] == ' ' ? '_' : (uint8_t)toupper(info->title[i]);
    }
}

static void put_titles(nt_buf *out, const struct widths *widths) {
    NT_CLEANUP(nt_buf_deinit) nt_buf line = {0};

    nt_buf_printf(&line, "%7s  %-*s  ", "PID", widths->name, "NAME");
    put_labels(&line, NULL, widths, NT_SHOWN_IN_PS);
    nt_buf_printf(&line, "%8s %10s %8s %7s %9s  %-7s  %-7s  ", "EVENTS/S", "BYTES/S", "LOST",
                  "COST", "LEAKED", "NAMES", "SAMPLED");
    put_labels(&line, NULL, widths, NT_SHOWN_IN_PS_IF_KNOWN);
    cli_remote_line(out, "%sSTATE", nt_buf_text(&line));
}

static void put_row(nt_buf *out, const json_t *process, const struct widths *widths) {
    NT_CLEANUP(nt_buf_deinit) nt_buf line = {0};
    const json_t *cost = json_object_get(process, "cost");
    char rate[NT_UNITS_TEXT_SIZE];
    char cpu[16] = "-";
    char leaked[NT_UNITS_TEXT_SIZE] = "-";
    char sampled[NT_UNITS_TEXT_SIZE] = "-";
    int64_t period = cli_remote_seconds(json_object_get(process, "cpu"), "period_seconds");

    if (period)
        nt_format_duration(period, sampled);
    if (json_is_object(cost)) {
        snprintf(cpu, sizeof(cpu), "%.2f%%", 100 * json_number_value(json_object_get(cost, "cpu")));
        nt_format_size(cli_remote_count(cost, "memory_bytes"), leaked);
    }
    nt_buf_printf(&line, "%7llu  %-*s  ", cli_remote_count(process, "pid"), widths->name,
                  cli_remote_text(process, "name"));
    put_labels(&line, process, widths, NT_SHOWN_IN_PS);
    nt_buf_printf(&line, "%8llu %10s %8llu %7s %9s  %-7s  %-7s  ",
                  cli_remote_count(process, "events_per_second"),
                  nt_format_size(cli_remote_count(process, "bytes_per_second"), rate),
                  cli_remote_count(process, "lost"), cpu, leaked,
                  or_dash(cli_remote_text(json_object_get(process, "names"), "way")), sampled);
    put_labels(&line, process, widths, NT_SHOWN_IN_PS_IF_KNOWN);
    put_state(&line, process);
    cli_remote_line(out, "%s", nt_buf_text(&line));
}

static void show(nt_buf *out, const json_t *answer) {
    const json_t *processes = json_object_get(answer, "processes");
    struct widths widths = {.name = NT_MAX(width_of(processes, "name"), (int)strlen("NAME"))};
    const json_t *process;
    size_t i;

    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++)
        widths.labels[label] = width_of(processes, nt_process_label_table[label].key);
    put_titles(out, &widths);
    json_array_foreach (processes, i, process)
        put_row(out, process, &widths);
    if (json_is_false(json_object_get(answer, "complete")))
        cli_warn("the search for processes without a socket was cut short");
}

struct request {
    cli_remote remote;
    nt_selection selection; /* Only its labels are used. */
};

static void request_deinit(struct request *request) {
    cli_remote_deinit(&request->remote);
    nt_selection_deinit(&request->selection);
}

static int take_option(cli_remote *remote, int option NT_UNUSED) {
    struct request *request = NT_CONTAINER_OF(remote, struct request, remote);

    return cli_selection_add_label(&request->selection, remote->command, optarg);
}

/* As in traces, no pattern matches a label that is unknown. */
static bool is_selected(const nt_selection *selection, const json_t *process) {
    const char *labels[NT_PROCESS_LABELS];

    for (nt_process_label label = 0; label < NT_PROCESS_LABELS; label++) {
        const char *value = cli_remote_text(process, nt_process_label_table[label].key);

        labels[label] = *value ? value : NULL;
    }
    return nt_selection_takes_process(selection, 0, labels);
}

static int run(const cli_globals *globals, int argc, char **argv) {
    static const struct option options[] = {
        CLI_REMOTE_OPTIONS,
        {"label", required_argument, NULL, CLI_REMOTE_FIRST_FREE},
        {0},
    };
    const cli_remote_syntax syntax = {options, take_option, CLI_REMOTE_NO_PROCESS};
    NT_CLEANUP(request_deinit)
    struct request request = {.remote = cli_remote_make(globals, argv[0])};
    cli_remote *remote = &request.remote;

    if (cli_remote_parse(remote, argc, argv, syntax) != CLI_DONE)
        return CLI_USAGE;
    if (cli_remote_ask(remote) < 0)
        return cli_fail("%s", remote->error.message);

    json_t *processes = json_object_get(remote->answer, "processes");
    size_t seen = json_array_size(processes);
    for (size_t i = seen; i-- > 0;)
        if (!is_selected(&request.selection, json_array_get(processes, i)))
            json_array_remove(processes, i);

    int status = cli_remote_show(remote, show);
    if (status == CLI_DONE && !remote->json && !json_array_size(processes))
        cli_warn(
            seen
                ? "no process has such labels; 'nettrace ps --json' shows those of each"
                : "the daemon sees no .NET process; 'nettrace doctor PID' says why one is missing");
    return status;
}

const cli_command cli_ps = {
    .name = "ps",
    .summary = "List .NET processes, recorded or not",
    .help =
        "Usage: nettrace ps [--label KEY=VALUES] [--json]\n"
        "List every .NET process that the daemon can see, with what it sends, how many of its\n"
        "events the runtime has dropped, and why it is not recorded if it is not.\n"
        "COST estimates the share of a core that the default profile costs the process, and\n"
        "LEAKED the memory. NAMES says where its method names come from, and SAMPLED how much\n"
        "CPU time each of its CPU samples stands for.\n\n"
        "  --label KEY=VALUES  only processes with such a label, as pod=shop-*; may be repeated\n"
        "  --json              print one JSON object, with each process's sessions\n\n"
        "Examples:\n"
        "  nettrace ps --label namespace=prod\n"
        "  nettrace ps --json | jq '.processes[] | select(.attached | not)'\n",
    .run = run,
};
