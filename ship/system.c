#include "ship/system.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/text.h"

uint64_t ship_random(void) {
    uint64_t value;

    if (getrandom(&value, sizeof(value), GRND_NONBLOCK) != sizeof(value))
        value = (uint64_t)now_utc();
    return value;
}

int ship_poll_timeout(int64_t until) {
    int64_t left = NT_MIN(until - now(), NT_HOUR);

    return left <= 0 ? 0 : (int)((left + NT_MILLISECOND - 1) / NT_MILLISECOND);
}

/* JOURNAL_STREAM is inherited even where stderr is redirected, so it is compared with stderr. */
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
