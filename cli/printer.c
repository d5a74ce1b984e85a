#include "cli/printer.h"

#include <inttypes.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/progress.h"
#include "lib/base/units.h"
#include "lib/store/file.h"

#define FLUSH_SIZE (64 * NT_KIB)

void printer_deinit(printer *output) {
    lines_deinit(&output->format);
    nt_buf_deinit(&output->out);
}

int printer_flush(printer *output, nt_error *error) {
    int fd = STDOUT_FILENO;

    if (output->out.failed)
        return nt_fail_memory(error);
    if (!output->out.size)
        return 0;
    cli_progress_erase();

    int r = nt_buf_drain(&output->out, nt_file_sink(&fd));
    return r < 0 ? nt_fail_errno(error, r, "cannot write the output") : 0;
}

/* JSON holds only the events that were selected. Text shows a loss where it happened regardless. */
static bool shows_loss(const printer *output) {
    static const nt_metadata lost = {
        .known_provider = NT_PROVIDER_NETTRACED,
        .provider = NT_NAME_NETTRACED,
        .name = LINES_LOST_EVENT,
    };
    return !output->format.json || nt_selection_takes_type(output->selection, &lost);
}

static bool is_bookkeeping(const nt_metadata *metadata) {
    return nt_event_names_code(metadata) || metadata->known_provider == NT_PROVIDER_EVENTPIPE ||
           nt_role_of(metadata) == NT_ROLE_EXISTING_PROCESS;
}

static int take(void *context, const nt_record *record, nt_error *error) {
    printer *output = context;

    if (!record->metadata && !shows_loss(output)) {
        output->lost += record->lost;
        return 0;
    }
    if (record->metadata && !output->all && is_bookkeeping(record->metadata))
        return 0;
    lines_put(&output->format, &output->out, record, nt_clock_to_utc(output->clock, record->time));
    output->printed++;
    return output->out.size < FLUSH_SIZE ? 0 : printer_flush(output, error);
}

nt_consumer printer_consumer(printer *output) {
    return (nt_consumer){take, output};
}

void printer_warn_of_loss(printer *output) {
    if (output->lost)
        cli_warn("at least %" PRIu64 " %s lost, and may have been among those selected",
                 output->lost, nt_plural(output->lost, "event was", "events were"));
    output->lost = 0;
}

int printer_fail(int code, const nt_error *error) {
    return code == -EPIPE ? CLI_DONE : cli_fail("%s", error->message);
}
