#include "cli/progress.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/units.h"
#include "os/now.h"

#define FIRST_DELAY (500 * NT_MILLISECOND)
#define INTERVAL (200 * NT_MILLISECOND)
#define ERASE_LINE "\r\033[K"

static struct {
    bool shown;
    uint64_t done, total;
    int64_t due;
} line;

void cli_progress_show(const char *format, ...) {
    char text[128];
    va_list arguments;

    if (!isatty(STDERR_FILENO))
        return;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    fprintf(stderr, ERASE_LINE "%s", text);
    line.shown = true;
}

void cli_progress_erase(void) {
    if (line.shown)
        fputs(ERASE_LINE, stderr);
    line.shown = false;
}

static void advance(void *context NT_UNUSED, uint64_t bytes) {
    char done[NT_UNITS_TEXT_SIZE];
    char total[NT_UNITS_TEXT_SIZE];

    line.done += bytes;
    if (now() < line.due)
        return;
    line.due = now() + INTERVAL;
    nt_format_size(line.done, done);
    if (line.done <= line.total && line.total)
        cli_progress_show("Read %s of %s (%u%%)", done, nt_format_size(line.total, total),
                          (unsigned)(line.done * 100 / line.total));
    else
        cli_progress_show("Read %s", done);
}

nt_progress cli_progress_reading(const nt_paths *paths) {
    struct stat status;

    if (!isatty(STDERR_FILENO))
        return (nt_progress){0};
    line.done = line.total = 0;
    line.due = now() + FIRST_DELAY;
    for (size_t i = 0; i < paths->count; i++)
        if (stat(paths->items[i], &status) == 0)
            line.total += (uint64_t)status.st_size;
    return (nt_progress){.advance = advance};
}

void cli_progress_expect(uint64_t bytes) {
    line.total = bytes;
}
