#include "ship/metrics-server.h"

#include <fcntl.h>
#include <microhttpd.h>
#include <netdb.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "conf/conf.h"
#include "lib/base/text.h"
#include "lib/store/file.h"
#include "ship/system.h"

#define EXIT_USAGE 2

/* A request needs no more memory than this, since the answer goes out straight from the file. */
#define REQUEST_SIZE_MAX (32 * NT_KIB)
#define CONNECTIONS_MAX 256U
#define CONNECTIONS_PER_ADDRESS_MAX 16U
#define IDLE_SECONDS_MAX 10U

/* A daemon that was killed or hangs leaves a file that says it is up. */
#define INTERVALS_MISSED_MAX 3
#define AGE_MARGIN (10 * NT_SECOND)

#define EXPOSITION_TYPE "text/plain; version=0.0.4; charset=utf-8"

static enum MHD_Result send_response(struct MHD_Connection *connection, unsigned status,
                                     const char *type, struct MHD_Response *response) {
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");

    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result refuse(struct MHD_Connection *connection, unsigned status, const char *why) {
    char line[128];

    snprintf(line, sizeof(line), "%s\n", why);
    return send_response(
        connection, status, "text/plain",
        MHD_create_response_from_buffer(strlen(line), line, MHD_RESPMEM_MUST_COPY));
}

/* The daemon replaces the file whole, so the one that is open here does not change. */
static enum MHD_Result send_metrics(struct MHD_Connection *connection,
                                    const conf_metrics *metrics) {
    NT_CLEANUP(nt_file_close) int fd = nt_file_open(AT_FDCWD, metrics->file, O_NOFOLLOW);
    struct stat status;

    if (fd == -ENOENT)
        return refuse(connection, MHD_HTTP_SERVICE_UNAVAILABLE,
                      "The daemon has not written its metrics yet.");
    if (fd < 0 || fstat(fd, &status) < 0)
        return refuse(connection, MHD_HTTP_INTERNAL_SERVER_ERROR,
                      "The [metrics] file is not a regular file that this user may read.");

    int64_t age_max = INTERVALS_MISSED_MAX * metrics->interval + AGE_MARGIN;
    if (status.st_mtim.tv_sec < (now_utc() - age_max) / NT_SECOND)
        return refuse(connection, MHD_HTTP_SERVICE_UNAVAILABLE,
                      "The daemon has stopped writing its metrics.");

    /* The response closes its descriptor, which must be one that blocks. */
    int copy = fcntl(fd, F_SETFL, 0) < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
    struct MHD_Response *response =
        copy < 0 ? NULL : MHD_create_response_from_fd((size_t)status.st_size, copy);
    if (!response)
        nt_file_close(&copy);
    return send_response(connection, MHD_HTTP_OK, EXPOSITION_TYPE, response);
}

/* An answer at the first call, which comes with the headers, leaves any body unread. */
static enum MHD_Result on_request(void *metrics, struct MHD_Connection *connection,
                                  const char *path, const char *method,
                                  const char *version NT_UNUSED, const char *body NT_UNUSED,
                                  size_t *body_size NT_UNUSED, void **state NT_UNUSED) {
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
        return refuse(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "Only GET and HEAD are served.");
    if (strcmp(path, "/metrics") != 0)
        return refuse(connection, MHD_HTTP_NOT_FOUND, "The metrics are at /metrics.");
    return send_metrics(connection, metrics);
}

/* Returns a listening socket, or -EINVAL if `host` is no address. */
static int listen_at(const char *host, const char *port) {
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;

    if (getaddrinfo(host, port, &hints, &found) != 0)
        return -EINVAL;

    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && found->ai_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){false}, sizeof(int));
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){true}, sizeof(int)) < 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0) {
        int r = -errno;

        nt_file_close(&fd);
        fd = r;
    }
    freeaddrinfo(found);
    return fd;
}

static int open_listener(const char *address) {
    const char *colon = strrchr(address, ':');
    char host[NI_MAXHOST];
    uint64_t port;

    if (!colon || !nt_text_to_number(nt_span_of(colon + 1), &port) || port > UINT16_MAX)
        return -EINVAL;
    if (colon == address) {
        int fd = listen_at("::", colon + 1);

        return fd == -EAFNOSUPPORT ? listen_at("0.0.0.0", colon + 1) : fd;
    }

    int bracket = address[0] == '[' && colon[-1] == ']';
    snprintf(host, sizeof(host), "%.*s", (int)(colon - address) - 2 * bracket, address + bracket);
    return listen_at(host, colon + 1);
}

/* Port 0 stands for any that is free, so this asks which it is. */
static void announce(int fd, const char *file) {
    struct sockaddr_storage address;
    socklen_t size = sizeof(address);
    char port[NI_MAXSERV] = "?";

    if (getsockname(fd, (struct sockaddr *)&address, &size) == 0)
        getnameinfo((struct sockaddr *)&address, size, NULL, 0, port, sizeof(port), NI_NUMERICSERV);
    ship_log(LOG_INFO, "serving %s as /metrics on port %s", file, port);
}

static int serve(const conf_metrics *metrics, const char *address) {
    int fd = open_listener(address);
    sigset_t signals;
    int number;

    if (fd == -EINVAL) {
        ship_log(LOG_ERR, "--serve-metrics: '%s' is not like 127.0.0.1:9464, [::1]:9464 or :9464",
                 address);
        return EXIT_USAGE;
    }
    if (fd < 0) {
        ship_log(LOG_ERR, "cannot listen on %s: %s", address, strerror(-fd));
        return EXIT_FAILURE;
    }

    /* The server's thread inherits the signal mask. */
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    /* clang-format off */
    struct MHD_Daemon *server = MHD_start_daemon(
        MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, on_request, (void *)metrics,
        MHD_OPTION_LISTEN_SOCKET, fd,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)REQUEST_SIZE_MAX,
        MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX,
        MHD_OPTION_PER_IP_CONNECTION_LIMIT, CONNECTIONS_PER_ADDRESS_MAX,
        MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS_MAX,
        MHD_OPTION_END);
    /* clang-format on */
    if (!server) {
        ship_log(LOG_ERR, "cannot start the HTTP server");
        return EXIT_FAILURE;
    }
    announce(fd, metrics->file);
    sigwait(&signals, &number);
    MHD_stop_daemon(server);
    return EXIT_SUCCESS;
}

int ship_serve_metrics(const char *config_file, const char *address) {
    int status = EXIT_FAILURE;
    conf *config;
    nt_error error;

    if (conf_load(&config, config_file, NULL, 0, &error) < 0) {
        ship_log(LOG_ERR, "%s", error.message);
        return status;
    }
    if (config->metrics->file)
        status = serve(config->metrics, address);
    else
        ship_log(LOG_ERR, "there is nothing to serve: set [metrics] file in %s",
                 config_file ?: CONF_DEFAULT_FILE);
    conf_free(config);
    return status;
}
