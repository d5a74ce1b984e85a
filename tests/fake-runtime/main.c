#include <err.h>
#include <getopt.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "tests/fake-runtime/fake.h"

#define GC_KEYWORD 0x1
#define STAT_START_TIME_FIELD 22

static const char usage[] =
    "Usage: fake-runtime [OPTION...]\n"
    "A fake .NET runtime for tests. It listens in $TMPDIR until stdin ends. On stdout, each\n"
    "process prints a line of JSON when it is ready, and one when a session has had its events.\n"
    "\n"
    "  --name NAME        the entry assembly (FakeRuntime)\n"
    "  --runtime N        accept only the commands of .NET N (10)\n"
    "  --processes N      be this many processes (1)\n"
    "  --provider P[:HEX] sessions that enable this get the events, and others stay idle\n"
    "                     (" SERIES_PROVIDER "; with --replay, the runtime's GC keyword)\n"
    "  --count N          events in the series (no end)\n"
    "  --rate N           events a second; 0 is as fast as they are read (1000)\n"
    "  --threads N        threads that take turns in the series (1)\n"
    "  --replay FILE      send this v4 or v5 stream instead, at its own pace, dated now\n"
    "  --rundown FILE     send this stream when a session that asked for rundown stops\n"
    "  --pid N            claim this pid in replies and streams\n"
    "  --on-signal        hold the fault back until SIGUSR1\n"
    "  --fault NAME       misbehave, mostly after --count events:\n";

void fake_die(const char *format, ...) {
    va_list args;

    va_start(args, format);
    vwarnx(format, args);
    va_end(args);
    _exit(EXIT_FAILURE);
}

int64_t fake_now(void) {
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * NT_SECOND + now.tv_nsec;
}

uint64_t fake_pid(const options *o) {
    return o->pid ? o->pid : (uint64_t)getpid();
}

static _Noreturn void exit_with_usage(int status) {
    FILE *out = status == EXIT_SUCCESS ? stdout : stderr;

    fputs(usage, out);
    for (const fault *f = faults; f->name; f++)
        fprintf(out, "      %-16s %s\n", f->name, f->help);
    exit(status);
}

static uint64_t parse_number(const char *text, int base, uint64_t least) {
    char *end;
    uint64_t value = strtoull(text, &end, base);

    if (end == text || *end || *text == '-' || value < least)
        fake_die("bad number: %s", text);
    return value;
}

static const fault *parse_fault(const char *name) {
    for (const fault *f = faults; f->name; f++)
        if (strcmp(f->name, name) == 0)
            return f;
    fake_die("unknown fault: %s", name);
}

static void parse_provider(options *o, char *text) {
    o->provider = strsep(&text, ":");
    o->keywords = text ? parse_number(text, 16, 0) : 0;
}

static void read_file(const char *path, nt_buf *contents) {
    FILE *file = fopen(path, "rbe");
    char chunk[4096];
    size_t size;

    if (!file)
        fake_die("%s: %s", path, strerror(errno));
    while ((size = fread(chunk, 1, sizeof(chunk), file)) > 0)
        nt_buf_put(contents, chunk, size);
    if (ferror(file) || contents->failed || contents->size == 0)
        fake_die("%s: nothing could be read", path);
    fclose(file);
}

static void apply_option(options *o, int key, char *value) {
    switch (key) {
    case 'n':
        o->name = value;
        break;
    case 'v':
        o->runtime = parse_number(value, 10, 3);
        break;
    case 'P':
        o->processes = parse_number(value, 10, 1);
        break;
    case 'p':
        parse_provider(o, value);
        break;
    case 'c':
        o->count = parse_number(value, 10, 0);
        break;
    case 'r':
        o->rate = parse_number(value, 10, 0);
        break;
    case 't':
        o->threads = parse_number(value, 10, 1);
        break;
    case 'i':
        o->pid = parse_number(value, 10, 1);
        break;
    case 'R':
        read_file(value, &o->replay);
        break;
    case 'D':
        read_file(value, &o->rundown);
        break;
    case 'f':
        o->fault = parse_fault(value);
        break;
    case 's':
        o->on_signal = true;
        break;
    default:
        exit_with_usage(key == 'h' ? EXIT_SUCCESS : 2);
    }
}

static void parse_options(options *o, int argc, char **argv) {
    static const struct option known[] = {
        {"name", required_argument, NULL, 'n'},
        {"runtime", required_argument, NULL, 'v'},
        {"processes", required_argument, NULL, 'P'},
        {"provider", required_argument, NULL, 'p'},
        {"count", required_argument, NULL, 'c'},
        {"rate", required_argument, NULL, 'r'},
        {"threads", required_argument, NULL, 't'},
        {"pid", required_argument, NULL, 'i'},
        {"replay", required_argument, NULL, 'R'},
        {"rundown", required_argument, NULL, 'D'},
        {"fault", required_argument, NULL, 'f'},
        {"on-signal", no_argument, NULL, 's'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };

    for (int key; (key = getopt_long(argc, argv, "", known, NULL)) != -1;)
        apply_option(o, key, optarg);
    if (optind < argc)
        exit_with_usage(2);
    if (!o->provider) {
        o->provider = o->replay.size ? RUNTIME_PROVIDER : SERIES_PROVIDER;
        o->keywords = o->replay.size ? GC_KEYWORD : 0;
    }
}

/* The start time in a socket's name tells it from one that an earlier owner of the pid left. */
static uint64_t start_time(void) {
    NT_CLEANUP(nt_buf_deinit) nt_buf stat = {0};
    const char *at;

    read_file("/proc/self/stat", &stat);
    at = strrchr(nt_buf_text(&stat), ')');
    for (int field = 2; at && field < STAT_START_TIME_FIELD; field++)
        at = strchr(at + 1, ' ');
    if (!at)
        fake_die("/proc/self/stat is too short");
    return strtoull(at, NULL, 10);
}

static int open_socket(struct sockaddr_un *address) {
    const char *folder = getenv("TMPDIR");
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    /* A path that is too long is cut short, as the real runtime does. */
    snprintf(address->sun_path, sizeof(address->sun_path), "%s/dotnet-diagnostic-%d-%llu-socket",
             folder ? folder : "/tmp", getpid(), (unsigned long long)start_time());
    umask(0177);
    if (fd < 0 || bind(fd, (struct sockaddr *)address, sizeof(*address)) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        fake_die("%s: %s", address->sun_path, strerror(errno));
    return fd;
}

static void serve_until_stdin_ends(const options *o, int listener) {
    /* Asking for no events leaves only the hang-up, and the processes need not share reads. */
    struct pollfd watched[] = {{.fd = listener, .events = POLLIN}, {.fd = STDIN_FILENO}};

    while (!watched[1].revents) {
        if (poll(watched, NT_COUNT(watched), -1) > 0 && watched[0].revents) {
            int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
            if (fd >= 0)
                server_serve(o, fd);
        }
    }
}

static void *idle(void *argument) {
    while (pause() < 0)
        continue;
    return argument;
}

/* Every runtime starts threads once its socket is there, and a search of the host goes by that. */
static void start_idle_thread(void) {
    pthread_t thread;

    if (pthread_create(&thread, NULL, idle, NULL) != 0)
        fake_die("cannot start a thread");
    pthread_detach(thread);
}

static void fork_processes(uint64_t count) {
    for (pid_t child = 1; count > 1 && child > 0; count--)
        if ((child = fork()) < 0)
            fake_die("fork: %s", strerror(errno));
}

int main(int argc, char **argv) {
    options o = {
        .name = "FakeRuntime",
        .runtime = 10,
        .processes = 1,
        .count = UINT64_MAX,
        .rate = 1000,
        .threads = 1,
    };
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int listener;

    parse_options(&o, argc, argv);
    signal(SIGPIPE, SIG_IGN);
    faults_init();
    setvbuf(stdout, NULL, _IOLBF, 0);
    fork_processes(o.processes);

    listener = open_socket(&address);
    start_idle_thread();
    printf("{\"pid\": %d, \"runtime\": \"%d.0.0-fake\"}\n", getpid(), (int)o.runtime);
    serve_until_stdin_ends(&o, listener);

    unlink(address.sun_path);
    close(listener);
    session_stop_all();
    while (wait(NULL) > 0)
        continue;
    nt_buf_deinit(&o.replay);
    nt_buf_deinit(&o.rundown);
    return EXIT_SUCCESS;
}
