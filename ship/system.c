#include "ship/system.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/text.h"

static int64_t read_clock(clockid_t clock) {
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * NT_SECOND + now.tv_nsec;
}

int64_t ship_monotonic(void) {
    return read_clock(CLOCK_MONOTONIC);
}

int64_t ship_utc(void) {
    return read_clock(CLOCK_REALTIME);
}

uint64_t ship_random(void) {
    uint64_t value;

    if (getrandom(&value, sizeof(value), GRND_NONBLOCK) != sizeof(value))
        value = (uint64_t)ship_utc();
    return value;
}

int ship_poll_timeout(int64_t until) {
    int64_t left = NT_MIN(until - ship_monotonic(), NT_HOUR);

    return left <= 0 ? 0 : (int)((left + NT_MILLISECOND - 1) / NT_MILLISECOND);
}

/* The variable is inherited by programs whose stderr goes elsewhere, so it has to match. */
static bool logging_to_journal(void) {
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;
    char ours[64];

    if (!stream || fstat(STDERR_FILENO, &status) < 0)
        return false;
    snprintf(ours, sizeof(ours), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return strcmp(stream, ours) == 0;
}

void ship_log(int priority, const char *format, ...) {
    NT_CLEANUP(nt_buf_deinit) nt_buf line = {0};
    char message[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    nt_text_printable(&line, nt_span_of(message));
    if (logging_to_journal())
        fprintf(stderr, "<%d>%s\n", priority, nt_buf_text(&line));
    else
        fprintf(stderr, "nettrace ship: %s\n", nt_buf_text(&line));
}
