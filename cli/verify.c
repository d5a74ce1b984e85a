#include <inttypes.h>

#include "cli/inputs.h"
#include "cli/progress.h"
#include "lib/base/json.h"
#include "lib/base/units.h"
#include "lib/nettrace/verifier.h"

struct verdict {
    const char *path;
    bool valid;
    bool finished;
    uint64_t events, lost;
    nt_error error;
};

static struct verdict check(const char *path, nt_progress progress) {
    NT_CLEANUP(nt_verifier_deinit) nt_verifier verifier;
    NT_CLEANUP(nt_input_deinit) nt_input input;
    struct verdict verdict = {.path = path};

    nt_input_init(&input, path);

    int r = nt_verifier_init(&verifier) < 0 ? nt_fail_memory(&verdict.error)
                                            : nt_input_open(&input, false, &verdict.error);
    if (r == 0)
        r = nt_input_parse(&input, verifier.parser, progress, &verdict.error);
    if (r == 0)
        r = nt_verifier_conclude(&verifier, &verdict.error);
    verdict.valid = r == 0;
    verdict.finished = verifier.parser && nt_parser_ended(verifier.parser);
    verdict.events = verifier.events;
    verdict.lost = verifier.lost;
    return verdict;
}

static void put_json(nt_json *json, const struct verdict *verdict) {
    nt_json_open(json, NULL, '{');
    nt_json_text(json, "path", verdict->path);
    nt_json_bool(json, "valid", verdict->valid);
    nt_json_bool(json, "finished", verdict->finished);
    nt_json_number(json, "events", verdict->events);
    nt_json_number(json, "lost", verdict->lost);
    nt_json_text(json, "error", verdict->valid ? NULL : verdict->error.message);
    nt_json_close(json, '}');
}

static void put_line(nt_buf *out, const struct verdict *verdict) {
    nt_text_printable(out, nt_span_of(verdict->path));
    nt_buf_printf(out, ": %s, %" PRIu64 " %s, %" PRIu64 " lost\n",
                  !verdict->valid     ? "NOT VALID"
                  : verdict->finished ? "ok"
                                      : "ok so far (not finished)",
                  verdict->events, nt_plural(verdict->events, "event", "events"), verdict->lost);
}

static int check_all(const nt_paths *paths, bool as_json) {
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};
    nt_json json = {.out = &out, .spaced = true};
    nt_progress progress = cli_progress_reading(paths);
    int status = CLI_DONE;

    if (as_json) {
        nt_json_open(&json, NULL, '{');
        nt_json_open(&json, "files", '[');
    }
    for (size_t i = 0; i < paths->count; i++) {
        struct verdict verdict = check(paths->items[i], progress);

        if (!verdict.valid)
            status = cli_fail("%s: %s", verdict.path, verdict.error.message);
        if (as_json) {
            put_json(&json, &verdict);
        } else {
            put_line(&out, &verdict);
            status = cli_print(&out, status);
        }
    }
    if (as_json) {
        nt_json_close(&json, ']');
        nt_json_bool(&json, "valid", status == CLI_DONE);
        nt_json_close(&json, '}');
        nt_buf_put_u8(&out, '\n');
    }
    return cli_print(&out, status);
}

static int run(const cli_globals *globals, int argc, char **argv) {
    static const struct option options[] = {{"json", no_argument, NULL, 'j'}, {0}};
    NT_CLEANUP(nt_strings_deinit) nt_paths paths = {0};
    bool json = false;

    for (int option; (option = cli_option(argc, argv, "", options)) != -1;) {
        if (option != 'j')
            return CLI_USAGE;
        json = true;
    }

    int status = cli_inputs_find(globals, &paths, argc - optind, argv + optind);
    return status == CLI_DONE ? check_all(&paths, json) : status;
}

const cli_command cli_verify = {
    .name = "verify",
    .summary = "Check that traces keep every rule of the format",
    .help = "Usage: nettrace verify [--json] [PATH...]\n"
            "Check traces strictly. The status is 1 if any is damaged or cut short; a .part file\n"
            "is checked as far as it has been written.\n\n"
            "  --json  print JSON instead of a line for each file\n\n"
            "Example:\n"
            "  nettrace verify /var/lib/nettraced\n",
    .run = run,
};
