#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "daemon/base/heap.h"
#include "daemon/base/log.h"
#include "daemon/connector/survey.h"
#include "daemon/control/findings.h"
#include "daemon/daemon.h"

/* Traces can hold secrets. */
#define FILE_MASK 0027

static void prepare_process(void) {
    struct rlimit files;

    /* Each traced process takes a few descriptors, and the usual soft limit is only 1,024. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    /* One thread for the spool's chores, and one for what must not wait behind them. */
    setenv("UV_THREADPOOL_SIZE", "2", 0);
    heap_init();
    umask(FILE_MASK);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

/* Prints what `doctor` would answer, with no daemon. Returns the exit status. */
static int print_survey(const struct options *options, const conf *config) {
    NT_CLEANUP(request_deinit) struct request request = {.answer = json_object()};
    NT_CLEANUP(survey_deinit)
    struct survey survey = {
        .folders = &config->discovery->socket_dir,
        .pid = options->only_pid,
        .passive = !options->only_pid,
    };

    survey_run(&survey);
    request_set_array(&request, request.answer, "processes");
    request_set_array(&request, request.answer, "stale_sockets");
    request_set(&request, request.answer, "complete", json_boolean(!survey.incomplete));
    for (size_t i = 0; i < survey.findings.count; i++)
        findings_add(&request, &survey.findings.items[i]);
    if (request.incomplete || json_dumpf(request.answer, stdout, JSON_ENSURE_ASCII) < 0)
        return EXIT_FAILURE;
    return putchar('\n') < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int run(const struct options *options) {
    conf *config;
    nt_error error;

    if (options_load(options, &config, &error) < 0) {
        log_error("%s", error.message);
        /* A message about a flag begins with it. */
        return strncmp(error.message, "--", 2) == 0 ? EXIT_USAGE : EXIT_FAILURE;
    }
    if (options->survey) {
        int status = print_survey(options, config);

        conf_free(config);
        return status;
    }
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
    NT_CLEANUP(options_deinit) struct options options = {0};
    int status = options_parse(&options, argc, argv);

    return status >= 0 ? status : run(&options);
}
