#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "daemon/base/heap.h"
#include "daemon/base/log.h"
#include "daemon/base/privileges.h"
#include "daemon/connector/diagnosis.h"
#include "daemon/connector/supervisor.h"
#include "daemon/control/diagnosis.h"
#include "daemon/daemon.h"
#include "daemon/inspector/run.h"
#include "lib/base/json.h"

/* Traces can hold secrets. */
#define FILE_MASK 0027

static void prepare_process(void) {
    struct rlimit files;

    /* Each traced process takes a few descriptors, and the usual soft limit is only 1,024. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    heap_init();
    umask(FILE_MASK);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

/* Prints what `doctor` would answer, with no daemon. Returns the exit status. */
static int print_survey(const struct options *options, const conf *config) {
    NT_CLEANUP(request_deinit) struct request request = {.answer = json_object()};
    NT_CLEANUP(diagnoses_deinit)
    struct diagnoses diagnoses = {
        .folders = &config->discovery->socket_dir,
        .pid = options->only_pid,
        .passive = !options->only_pid,
    };

    diagnoses_collect(&diagnoses);
    request_set_array(&request, request.answer, "processes");
    request_set_array(&request, request.answer, "stale_sockets");
    request_set(&request, request.answer, "complete", json_boolean(!diagnoses.incomplete));
    for (size_t i = 0; i < diagnoses.list.count; i++)
        diagnosis_add_to_answer(&request, &diagnoses.list.items[i]);

    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};
    nt_json_tree(&(nt_json){.out = &out, .spaced = true}, NULL, request.answer, true);
    if (request.incomplete || out.failed || puts(nt_buf_text(&out)) < 0)
        return EXIT_FAILURE;
    return EXIT_SUCCESS;
}

static int run(const struct options *options) {
    conf *config;
    nt_error error;

    privileges_claim();
    if ((options->no_network && privileges_drop_network(&error) < 0) ||
        options_load(options, &config, &error) < 0) {
        log_error("%s", error.message);
        /* A message about a flag begins with it. */
        return strncmp(error.message, "--", 2) == 0 ? EXIT_USAGE : EXIT_FAILURE;
    }
    if (options->survey) {
        int status = print_survey(options, config);

        conf_free(config);
        return status;
    }
    for (size_t i = 0; i < config->warnings.count; i++)
        log_warning("%s", config->warnings.items[i]);
    if (!options->check_config) {
        prepare_process();
        return daemon_run(options, config);
    }
    for (size_t i = 0; i < config->files.count; i++)
        printf("%s: ok\n", config->files.items[i]);
    if (!config->files.count)
        puts("There is no configuration file, so the defaults hold.");
    conf_free(config);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], SUPERVISOR_FLAG) == 0)
        run_inspector();

    NT_CLEANUP(options_deinit) struct options options = {0};
    int status = options_parse(&options, argc, argv);

    return status >= 0 ? status : run(&options);
}
