#include <time.h>

#include "cli/incidents.h"
#include "cli/inputs.h"
#include "cli/page.h"
#include "lib/base/text.h"
#include "os/now.h"

#define TEXT_INCIDENTS 10
#define TEXT_FRAMES 6

struct request {
    cli_selection selection;
    nt_buf paths; /* These are the PATH arguments, for the commands that show more. */
    const char *html;
    bool json;
    size_t limit; /* It is zero if it was not given. */
    nt_look look;
};

static int print_incidents(struct request *request, const cli_incidents *incidents) {
    const nt_explanation *explanation = &incidents->explanation;
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};
    const char *paths = nt_buf_text(&request->paths);

    if (request->json)
        nt_explanation_render_json(&out, explanation, request->limit ?: SIZE_MAX, paths);
    else if (explanation->processes || !incidents->missed_service)
        nt_explanation_render_text(&out, explanation, &request->look,
                                   request->limit ?: TEXT_INCIDENTS, paths);
    return cli_print(&out, CLI_DONE);
}

static bool may_lie_elsewhere(const nt_selection *chosen, const nt_explanation *explanation) {
    for (size_t i = 0; i < explanation->incidents.count; i++)
        if (explanation->incidents.items[i].may_lie_elsewhere)
            return nt_selection_limits_processes(chosen);
    return false;
}

/* Reading every process takes long, so that is done only where the chosen ones point to others. */
static int answer(struct request *request, const nt_paths *paths) {
    const nt_selection *chosen = &request->selection.chosen;
    nt_selection all = *chosen;
    NT_CLEANUP(cli_incidents_deinit) cli_incidents first = {0};
    NT_CLEANUP(cli_incidents_deinit) cli_incidents second = {.narrow = &first};
    const cli_incidents *last = &first;
    int status = cli_incidents_find(&first, paths, chosen);

    all.pids.count = all.services.count = 0;
    memset(all.labels, 0, sizeof(all.labels));
    if (status == CLI_DONE && may_lie_elsewhere(chosen, &first.explanation)) {
        if (cli_inputs_can_be_read_twice(paths)) {
            status = cli_incidents_find(&second, paths, &all);
            last = &second;
        } else {
            cli_warn("the cause may lie in a process that --service, --label or --pid left out");
        }
    }
    if (status == CLI_DONE)
        status = print_incidents(request, last);
    if (status == CLI_DONE && last->damaged)
        return cli_fail("the answer covers only what could be read");
    return status;
}

/* Appends a path so that a shell, and then nettrace, reads it as it is. */
static void put_path(nt_buf *out, const char *path) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
                                "/._-+:@,=";
    NT_CLEANUP(nt_buf_deinit) nt_buf shown = {0};

    nt_buf_printf(out, "%s%s", out->size ? " " : "", path[0] == '-' && path[1] ? "./" : "");
    nt_text_printable(&shown, nt_span_of(path));
    if (*path && !path[strspn(path, plain)]) {
        nt_buf_put_text(out, path);
        return;
    }

    /* What cannot be printed survives only as an escape. */
    bool escapes = strcmp(nt_buf_text(&shown), path) != 0;
    nt_buf_put_text(out, escapes ? "$'" : "'");
    for (; *path; path++) {
        if (escapes && !strchr(plain, *path))
            nt_buf_printf(out, "\\%03o", (unsigned char)*path);
        else
            nt_buf_printf(out, *path == '\'' ? "'\\%c'" : "%c", *path);
    }
    nt_buf_put_u8(out, '\'');
}

static int explain_paths(const cli_globals *globals, struct request *request, int count,
                         char **arguments) {
    NT_CLEANUP(nt_strings_deinit) nt_paths paths = {0};
    char *folder = NULL;
    int status = CLI_DONE;

    /* The commands that show more have no --control, so they name that daemon's folder. */
    if (!count && globals->control) {
        status = cli_inputs_daemon_folder(globals, &folder);
        arguments = &folder;
        count = folder != NULL;
    }
    for (int i = 0; i < count; i++)
        put_path(&request->paths, arguments[i]);
    if (status == CLI_DONE)
        status = cli_inputs_find(globals, &paths, count, arguments);
    free(folder);
    if (status == CLI_DONE && request->html)
        status = cli_inputs_rewind(&paths);
    return status == CLI_DONE ? answer(request, &paths) : status;
}

static int read_options(struct request *request, int argc, char **argv) {
    static const struct option options[] = {
        {"json", no_argument, NULL, 'j'},
        {"html", required_argument, NULL, 'H'},
        {"limit", required_argument, NULL, 'n'},
        {"frames", required_argument, NULL, 'f'},
        {0},
    };
    int status = CLI_DONE;

    for (int option;
         status == CLI_DONE &&
         (option = cli_selection_option(&request->selection, argc, argv, "n:", options)) != -1;) {
        if (option == 'j')
            request->json = true;
        else if (option == 'H')
            request->html = optarg;
        else if (option == 'n')
            status = cli_amount("explain", "--limit", optarg, &request->limit);
        else if (option == 'f')
            status = cli_amount("explain", "--frames", optarg, &request->look.frames);
        else
            status = CLI_USAGE;
    }
    if (status == CLI_DONE && request->html && request->json && strcmp(request->html, "-") == 0)
        return cli_usage("explain", "--json and --html - cannot both go to standard output");
    return status;
}

static int run(const cli_globals *globals, int argc, char **argv) {
    struct request request = {.selection.chosen = {.with_context = true, .with_margins = true},
                              .look = {.zone = local_zone_at, .frames = TEXT_FRAMES}};
    int status = read_options(&request, argc, argv);

    tzset();
    if (status == CLI_DONE && request.html)
        status = cli_report_page(globals, &request.selection, request.html, argc - optind,
                                 argv + optind);
    if (status == CLI_DONE && (!request.html || request.json))
        status = explain_paths(globals, &request, argc - optind, argv + optind);
    nt_buf_deinit(&request.paths);
    cli_selection_deinit(&request.selection);
    return status;
}

const cli_command cli_explain = {
    .name = "explain",
    .summary = "Find the incidents in a range of time, and say what caused each",
    .help = "Usage: nettrace explain [OPTION...] [PATH...]\n"
            "Print incidents, the most serious first: what a service's users felt, the cause,\n"
            "the evidence against that service's own normal, and the code. Normal is learnt\n"
            "from the time before each, so the ten minutes before --since are read too.\n\n"
            "  --json         print JSON instead of text\n"
            "  --html FILE    write a page that opens on them and works offline\n"
            "  -n, --limit N  incidents to print, or all (10; all in JSON)\n"
            "  --frames N     frames to print of each stack, or all (6)\n\n" CLI_SELECTION_HELP
            "Examples:\n"
            "  nettrace explain --since 03:00 --until 03:30\n"
            "  nettrace explain --since -1h --service checkout\n"
            "  nettrace explain --json app.nettrace\n",
    .run = run,
};
