/* nettrace-ship, which `nettrace ship` runs. docs/shipping.md says what it does. */
#include <curl/curl.h>
#include <fcntl.h>
#include <getopt.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "conf/ship.h"
#include "ship/metrics-server.h"
#include "ship/service.h"
#include "ship/system.h"

#define EXIT_USAGE 2
#define GO_ON (-1)

enum {
    FLAG_OUTPUT = UCHAR_MAX + 1,
    FLAG_ONCE,
    FLAG_SERVE_METRICS,
    FLAG_VERSION
};

static const struct option flags[] = {
    {"config", required_argument, NULL, 'c'},
    {"output", required_argument, NULL, FLAG_OUTPUT},
    {"once", no_argument, NULL, FLAG_ONCE},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, FLAG_VERSION},
    {"serve-metrics", required_argument, NULL, FLAG_SERVE_METRICS},
    {0},
};

static int refuse(const char *problem, const char *argument) {
    ship_log(LOG_ERR, "%s '%s'; see nettrace ship --help", problem, argument);
    return EXIT_USAGE;
}

static int show(const char *text) {
    return fputs(text, stdout) < 0 || fflush(stdout) != 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* Returns an exit status, or GO_ON. */
static int parse_flags(int argc, char **argv, ship_options *options, const char **metrics_address) {
    for (int flag; (flag = getopt_long(argc, argv, ":c:h", flags, NULL)) >= 0;) {
        switch (flag) {
        case 'c':
            options->file = optarg;
            break;
        case FLAG_OUTPUT:
            options->output = (conf_override){"--output", "output", "directory", optarg};
            break;
        case FLAG_ONCE:
            options->once = true;
            break;
        case FLAG_SERVE_METRICS:
            *metrics_address = optarg;
            break;
        case 'h':
            return show(CONF_SHIP_HELP);
        case FLAG_VERSION:
            return show("nettrace-ship " PACKAGE_VERSION "\n");
        case ':':
            return refuse("a value must follow", argv[optind - 1]);
        default:
            /* Within a group of letters, optind has not moved on yet. */
            if (optopt > 0 && optopt <= UCHAR_MAX && optopt != 'h')
                return refuse("unknown option", (char[]){'-', (char)optopt, '\0'});
            return refuse("unknown option", argv[optind - 1]);
        }
    }
    if (*metrics_address && options->once)
        return refuse("--serve-metrics ships nothing, so it takes no", "--once");
    return optind < argc ? refuse("unexpected argument", argv[optind]) : GO_ON;
}

/* If stderr were closed, the next file or socket to be opened would receive the log. */
static bool fill_standard_descriptors(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return false;
    return true;
}

int main(int argc, char **argv) {
    ship_options options = {0};
    const char *metrics_address = NULL;
    int status = parse_flags(argc, argv, &options, &metrics_address);

    if (status != GO_ON)
        return status;
    if (!fill_standard_descriptors() || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        ship_log(LOG_ERR, "cannot open /dev/null, or start libcurl");
        return EXIT_FAILURE;
    }
    signal(SIGPIPE, SIG_IGN);

    /* If the parent left this ignored, the status of a command would be lost. */
    signal(SIGCHLD, SIG_DFL);
    status =
        metrics_address ? ship_serve_metrics(options.file, metrics_address) : ship_serve(&options);
    curl_global_cleanup();
    return status;
}
