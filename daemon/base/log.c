#include "daemon/base/log.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/base/journal.h"
#include "lib/base/bucket.h"
#include "lib/base/text.h"
#include "lib/store/file.h"
#include "os/now.h"

/* The burst has room for a line about each of a thousand processes, twice. */
#define MESSAGES_PER_SECOND 10
#define MESSAGES_AT_ONCE 2000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static nt_bucket bucket;
static uint64_t suppressed;

static int send_to_journal(int priority, unsigned long pid, nt_span text) {
    NT_CLEANUP(nt_buf_deinit) nt_buf entry = {0};

    journal_field(&entry, "MESSAGE", text);
    journal_field(&entry, "SYSLOG_IDENTIFIER", nt_span_of("nettraced"));
    journal_number(&entry, "PRIORITY", priority);
    if (pid)
        journal_number(&entry, "NETTRACED_PID", (int64_t)pid);
    return journal_send(&entry);
}

/* A reader of stderr that has stopped must not stop the loop, and with it the applications. */
static int send_to_stderr(int priority, nt_span text) {
    NT_CLEANUP(nt_buf_deinit) nt_buf line = {0};

    if (journal_is_stderr())
        nt_buf_printf(&line, "<%d>", priority);
    else
        nt_buf_printf(&line, "nettraced: %s", priority == LOG_WARNING ? "warning: " : "");
    nt_buf_put_span(&line, nt_text_prefix(text, PIPE_BUF - line.size - 1));
    nt_buf_put_u8(&line, '\n');
    if (line.failed || poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, 0) <= 0)
        return -EAGAIN;
    return nt_file_write(STDERR_FILENO, line.data, line.size);
}

static int emit(int priority, unsigned long pid, const char *text) {
    NT_CLEANUP(nt_buf_deinit) nt_buf printable = {0};

    nt_text_printable(&printable, nt_span_of(text));
    if (journal_is_stderr() && send_to_journal(priority, pid, nt_buf_span(&printable)) == 0)
        return 0;
    return send_to_stderr(priority, nt_buf_span(&printable));
}

void log_write(int priority, unsigned long pid, const char *format, ...) {
    char text[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    pthread_mutex_lock(&lock);
    if (nt_bucket_take(&bucket, now(), 1, MESSAGES_PER_SECOND, MESSAGES_AT_ONCE)) {
        char note[64];

        snprintf(note, sizeof(note), "%" PRIu64 " messages were left out", suppressed);
        if (suppressed && emit(LOG_WARNING, 0, note) == 0)
            suppressed = 0;
        suppressed += emit(priority, pid, text) < 0;
    } else {
        suppressed++;
    }
    pthread_mutex_unlock(&lock);
}
