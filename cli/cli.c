#include "cli/cli.h"

#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "cli/progress.h"
#include "lib/base/text.h"
#include "lib/store/file.h"

NT_PRINTF(1, 0) static void say(const char *format, va_list arguments) {
    NT_CLEANUP(nt_buf_deinit) nt_buf line = {0};
    char text[2048];

    vsnprintf(text, sizeof(text), format, arguments);
    nt_text_printable(&line, nt_span_of(text));
    cli_progress_erase();
    fprintf(stderr, "nettrace: %s\n", line.failed ? "out of memory" : nt_buf_text(&line));
}

void cli_warn(const char *format, ...) {
    va_list arguments;

    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

int cli_fail(const char *format, ...) {
    va_list arguments;

    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    return CLI_FAILED;
}

int cli_usage(const char *command, const char *format, ...) {
    va_list arguments;

    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    fprintf(stderr, "Try 'nettrace %s%s--help'.\n", command ? command : "", command ? " " : "");
    return CLI_USAGE;
}

int cli_option_of(const char *command, int argc, char **argv, const char *short_options,
                  const struct option *options) {
    bool in_order = *short_options == '+';
    int first = NT_MAX(optind, 1);
    char quiet[64];

    /* A colon after any plus makes getopt tell a missing value from an unknown option. */
    snprintf(quiet, sizeof(quiet), "%s:%s", in_order ? "+" : "", short_options + in_order);
    int option = getopt_long(argc, argv, quiet, options, NULL);

    /* Within a group of letters, optind has not moved on yet. */
    const char *word = optind > first ? argv[optind - 1] : "";
    if (option == ':')
        cli_usage(command, "%s needs a value", word);
    else if (option == '?' && nt_span_starts_with(nt_span_of(word), "--"))
        cli_usage(command, "unknown option %s", word);
    else if (option == '?')
        cli_usage(command, "unknown option -%c", optopt);
    return option == ':' ? '?' : option;
}

int cli_option(int argc, char **argv, const char *short_options, const struct option *options) {
    return cli_option_of(argv[0], argc, argv, short_options, options);
}

int cli_amount(const char *command, const char *option, const char *text, size_t *amount) {
    uint64_t number = SIZE_MAX;

    if (strcmp(text, "all") != 0 && (!nt_text_to_number(nt_span_of(text), &number) || !number))
        return cli_usage(command, "%s takes a number from 1, or 'all', not '%s'", option, text);
    *amount = (size_t)NT_MIN(number, SIZE_MAX);
    return CLI_DONE;
}

int cli_print(nt_buf *out, int status) {
    int fd = STDOUT_FILENO;

    cli_progress_erase();

    int r = nt_buf_drain(out, nt_file_sink(&fd));
    return r < 0 ? cli_fail("cannot write the output: %s", strerror(-r)) : status;
}

int cli_catch_stop_signals(void) {
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGHUP);

    int fd = signalfd(-1, &signals, SFD_CLOEXEC);
    if (fd >= 0)
        sigprocmask(SIG_BLOCK, &signals, NULL);
    return fd;
}

char *cli_sibling(const char *program) {
    char self[PATH_MAX];
    ssize_t size = readlink("/proc/self/exe", self, sizeof(self));
    const char *slash = size > 0 ? memrchr(self, '/', (size_t)size) : NULL;
    nt_buf path = {0};

    if (slash)
        nt_buf_put(&path, self, (size_t)(slash - self) + 1);
    nt_buf_put_text(&path, program);
    return nt_buf_steal_text(&path);
}
