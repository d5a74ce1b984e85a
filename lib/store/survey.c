#include "lib/store/survey.h"

struct pass {
    nt_survey *survey;
    nt_parser *parser;
    int64_t late; /* the earliest in the label lists since the last event block */
    bool untimed;
};

static int on_header(void *context, const nt_header *header, nt_error *error) {
    nt_survey *survey = ((struct pass *)context)->survey;

    survey->first = survey->last = header->clock.time;
    return nt_header_copy(&survey->header, header) < 0 ? nt_fail_memory(error) : 0;
}

static int on_labels(void *context, const nt_labels *labels, nt_error *error NT_UNUSED) {
    struct pass *pass = context;

    if (labels->late)
        pass->late = NT_MIN(pass->late, labels->original_time);
    return 0;
}

static int on_event_block(void *context, int64_t first, int64_t last, nt_error *error) {
    struct pass *pass = context;
    nt_survey *survey = pass->survey;
    nt_lateness lateness = {nt_parser_offset(pass->parser), pass->late};

    /* Some writers leave the range zeroed. */
    pass->untimed |= first <= 0;
    if (first > 0)
        survey->first = NT_MIN(survey->first, first);
    survey->first = NT_MIN(survey->first, pass->late);
    survey->last = NT_MAX(survey->last, last);
    if (pass->late == NT_TIME_MAX)
        return 0;
    pass->late = NT_TIME_MAX;
    while (survey->lateness.count &&
           survey->lateness.items[survey->lateness.count - 1].time >= lateness.time)
        survey->lateness.count--;
    return NT_ARRAY_PUSH(&survey->lateness, lateness) ? 0 : nt_fail_memory(error);
}

int nt_survey_take(nt_survey *survey, nt_input *input, nt_progress progress, nt_error *error) {
    static const nt_parser_handler handler = {
        .header = on_header,
        .labels = on_labels,
        .event_block = on_event_block,
    };
    struct pass pass = {.survey = survey, .late = NT_TIME_MAX};

    *survey = (nt_survey){0};
    pass.parser = nt_parser_new(&handler, &pass, (nt_parser_options){0});

    int r = pass.parser ? nt_input_open(input, true, error) : nt_fail_memory(error);
    if (r == 0)
        r = nt_input_parse(input, pass.parser, progress, error);
    survey->certain = r == 0 && nt_parser_ended(pass.parser) && !pass.untimed;
    if (r != -ENOMEM && survey->header.version)
        r = 0;
    else if (r == 0)
        r = nt_fail(error, -ENODATA, "nothing has been written to it yet");
    nt_input_close(input);
    nt_parser_free(pass.parser);
    return r;
}

void nt_survey_deinit(nt_survey *survey) {
    nt_header_deinit(&survey->header);
    free(survey->lateness.items);
    *survey = (nt_survey){0};
}

int64_t nt_survey_late_floor(const nt_survey *survey, uint64_t offset) {
    size_t low = 0;

    for (size_t high = survey->lateness.count; low < high;) {
        size_t middle = low + (high - low) / 2;

        if (survey->lateness.items[middle].offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low < survey->lateness.count ? survey->lateness.items[low].time : NT_TIME_MAX;
}
