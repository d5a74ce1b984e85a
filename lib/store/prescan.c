#include "lib/store/prescan.h"

struct pass {
    nt_prescan *prescan;
    nt_parser *parser;
    int64_t late; /* This is the earliest true time in the labels since the last event block. */
    bool untimed;
};

static int on_header(void *context, const nt_header *header, nt_error *error) {
    nt_prescan *prescan = ((struct pass *)context)->prescan;

    prescan->first = prescan->last = header->clock.time;
    return nt_header_copy(&prescan->header, header) < 0 ? nt_fail_memory(error) : 0;
}

static int on_labels(void *context, const nt_event_labels *labels, nt_error *error NT_UNUSED) {
    struct pass *pass = context;

    if (labels->late)
        pass->late = NT_MIN(pass->late, labels->original_time);
    return 0;
}

static int on_event_block(void *context, int64_t first, int64_t last, nt_error *error) {
    struct pass *pass = context;
    nt_prescan *prescan = pass->prescan;
    nt_lateness lateness = {nt_parser_offset(pass->parser), pass->late};

    /* Some writers leave the range zeroed. */
    pass->untimed |= first <= 0;
    if (first > 0)
        prescan->first = NT_MIN(prescan->first, first);
    prescan->first = NT_MIN(prescan->first, pass->late);
    prescan->last = NT_MAX(prescan->last, last);
    if (pass->late == NT_TIME_MAX)
        return 0;
    pass->late = NT_TIME_MAX;
    while (prescan->lateness.count &&
           prescan->lateness.items[prescan->lateness.count - 1].time >= lateness.time)
        prescan->lateness.count--;
    return NT_ARRAY_PUSH(&prescan->lateness, lateness) ? 0 : nt_fail_memory(error);
}

/* The daemon ends a file with one, which may lie well after the last event. */
static int on_sequence_point(void *context, int64_t time, nt_error *error NT_UNUSED) {
    nt_prescan *prescan = ((struct pass *)context)->prescan;

    prescan->last = NT_MAX(prescan->last, time);
    return 0;
}

int nt_prescan_run(nt_prescan *prescan, nt_input *input, nt_progress progress, nt_error *error) {
    static const nt_parser_handler handler = {
        .header = on_header,
        .labels = on_labels,
        .event_block = on_event_block,
        .sequence_point = on_sequence_point,
    };
    struct pass pass = {.prescan = prescan, .late = NT_TIME_MAX};

    *prescan = (nt_prescan){0};
    pass.parser = nt_parser_new(&handler, &pass, (nt_parser_options){0});

    int r = pass.parser ? nt_input_open(input, true, error) : nt_fail_memory(error);
    if (r == 0)
        r = nt_input_parse(input, pass.parser, progress, error);
    prescan->certain = r == 0 && nt_parser_ended(pass.parser) && !pass.untimed;
    if (r != -ENOMEM && prescan->header.version)
        r = 0;
    else if (r == 0)
        r = nt_fail(error, -ENODATA, "nothing has been written to it yet");
    nt_input_close(input);
    nt_parser_free(pass.parser);
    return r;
}

void nt_prescan_deinit(nt_prescan *prescan) {
    nt_header_deinit(&prescan->header);
    free(prescan->lateness.items);
    *prescan = (nt_prescan){0};
}

int64_t nt_prescan_late_floor(const nt_prescan *prescan, uint64_t offset) {
    size_t low = 0;

    for (size_t high = prescan->lateness.count; low < high;) {
        size_t middle = low + (high - low) / 2;

        if (prescan->lateness.items[middle].offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low < prescan->lateness.count ? prescan->lateness.items[low].time : NT_TIME_MAX;
}
