#include "daemon/connector/journal-tail.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <systemd/sd-journal.h>

#include "daemon/connector/bus-guard.h"
#include "daemon/connector/proc.h"
#include "lib/store/file.h"

#define FLUSH_SIZE (64 * NT_KIB)

/* An entry counts for this much besides its text, which bounds the work on many short ones. */
#define ENTRY_COST 32

static NT_PRINTF(2, 3) int match(sd_journal *journal, const char *format, ...) {
    char text[128];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    return sd_journal_add_match(journal, text, 0);
}

/* No sender can set a field that begins with an underscore. */
static int select_entries(sd_journal *journal, const struct stderr_source *source) {
    bool is_container = source->place.kind == STDERR_CONTAINER_JOURNAL;
    sd_id128_t boot;
    int r = sd_id128_get_boot(&boot);

    if (r >= 0)
        r = match(journal, "_BOOT_ID=%s", sd_id128_to_string(boot, (char[SD_ID128_STRING_MAX]){0}));
    if (r >= 0)
        r = match(journal, "_TRANSPORT=%s", is_container ? "journal" : "stdout");
    if (r >= 0)
        r = match(journal, "_UID=%lu", (unsigned long)source->uid);
    if (r >= 0)
        r = source->pid ? match(journal, "_PID=%" PRIu64, source->pid)
                        : match(journal, "CONTAINER_ID_FULL=%s", source->container);

    /* Docker and conmon give standard error the priority "err". */
    if (r >= 0 && is_container && !source->place.with_stdout)
        r = match(journal, "PRIORITY=3");
    return r;
}

static nt_span field_of(sd_journal *journal, const char *name) {
    size_t skipped = strlen(name) + 1, size;
    const void *data;

    if (sd_journal_get_data(journal, name, &data, &size) < 0 || size < skipped)
        return nt_span_of("");
    return (nt_span){(const uint8_t *)data + skipped, size - skipped};
}

/* Steps back from the end, and returns how many entries there are to take after that place. */
static int rewind_entries(sd_journal *journal, int64_t since, size_t limit, bool *cut) {
    size_t size = 0;
    int count = 0;
    int r = sd_journal_seek_tail(journal);

    while (r >= 0 && (r = sd_journal_previous(journal)) > 0) {
        uint64_t time;

        size += field_of(journal, "MESSAGE").size + ENTRY_COST;
        if (sd_journal_get_monotonic_usec(journal, &time, NULL) < 0 ||
            (int64_t)time < since / NT_MICROSECOND || (*cut = size > limit)) {
            r = count ? sd_journal_next(journal) : 0;
            break;
        }
        count++;
    }
    return r < 0 ? r : count;
}

static void put_entry(nt_buf *out, sd_journal *journal) {
    bool goes_on = nt_span_is(field_of(journal, "CONTAINER_PARTIAL_MESSAGE"), "true") ||
                   nt_span_is(field_of(journal, "_LINE_BREAK"), "line-max");
    nt_span message = field_of(journal, "MESSAGE");

    /* Only conmon leaves the end of the line in the message. */
    nt_buf_put_span(out, message);
    if (!goes_on && !nt_span_ends_with(message, "\n"))
        nt_buf_put_u8(out, '\n');
}

static int copy_entries(const struct stderr_source *source, size_t limit, int out_fd,
                        struct stderr_tail *tail) {
    NT_CLEANUP(sd_journal_closep) sd_journal *journal = NULL;
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    int64_t since = NT_MAX(source->started, source->ended - STDERR_MARKS * STDERR_LOOK_INTERVAL);
    bool cut = false;
    int r = sd_journal_open_namespace(&journal, NULL,
                                      SD_JOURNAL_LOCAL_ONLY | SD_JOURNAL_ALL_NAMESPACES);

    if (r >= 0)
        r = select_entries(journal, source);
    if (r >= 0)
        r = rewind_entries(journal, since - proc_own_offsets().monotonic, limit, &cut);
    tail->cut = cut;
    for (int left = r; left > 0 && r > 0; left--) {
        put_entry(&text, journal);
        r = text.size < FLUSH_SIZE ? 0 : nt_buf_drain(&text, nt_file_sink(&out_fd));
        if (r >= 0 && left > 1)
            r = sd_journal_next(journal);
    }
    return r < 0 ? r : nt_buf_drain(&text, nt_file_sink(&out_fd));
}

int journal_tail_read(const struct stderr_source *source, size_t limit, int out_fd,
                      struct stderr_tail *tail) {
    bus_guard_begin();

    int r = copy_entries(source, limit, out_fd, tail);
    return bus_guard_end() ? r : -EIO;
}
