/* A diff as the tables of a result, which the terminal and the page both show. */
#include <inttypes.h>
#include <math.h>

#include "lib/base/units.h"
#include "lib/diff/render.h"
#include "lib/report/notes.h"
#include "lib/report/wording.h"

enum {
    SUMMARY,
    DEPLOYS,
    CHANGES,
    UNSTEADY
};

/* clang-format off */
#define CHANGE_COLUMNS {                                                                           \
    {"impact", "Impact/s", NT_CELL_DURATION},                                                      \
    {"change", "Change", NT_CELL_TEXT},                                                            \
    {"base", "Base", NT_CELL_TEXT},                                                                \
    {"after", "After", NT_CELL_TEXT},                                                              \
    {"what", "What", NT_CELL_TEXT},                                                                \
    {"subject", "Of", NT_CELL_TEXT},                                                               \
    {"note", "Note", NT_CELL_TEXT, true}}
/* clang-format on */

static const nt_form forms[] = {
    [SUMMARY] = {NT_FORM_SUMMARY,
                 NULL,
                 "Services",
                 {
                     {"changes", "Changes", NT_CELL_COUNT},
                     {"base_load", "Base req/s", NT_CELL_REAL, true},
                     {"load", "After req/s", NT_CELL_REAL, true},
                     {"base_version", "Base version", NT_CELL_TEXT, true},
                     {"version", "After version", NT_CELL_TEXT, true},
                 }},
    [DEPLOYS] = {NT_FORM_CHRONICLE,
                 "deploys",
                 "Deploys",
                 {
                     {"time", "Time", NT_CELL_TIME},
                     {"from", "From", NT_CELL_TEXT},
                     {"to", "To", NT_CELL_TEXT},
                 }},
    [CHANGES] = {NT_FORM_RANKED, "changes", "What changed", CHANGE_COLUMNS},
    [UNSTEADY] = {NT_FORM_RANKED, "unsteady", "Differs, but too briefly to tell from noise",
                  CHANGE_COLUMNS},
};

static int64_t whole(double value) {
    return (int64_t)fmin(value, (double)NT_TIME_MAX);
}

static void put_value(nt_buf *out, nt_measure_unit unit, double value) {
    char text[NT_UNITS_TEXT_SIZE];

    if (unit == NT_UNIT_SHARE)
        nt_wording_share(out, value);
    else if (unit == NT_UNIT_COUNT || value == 0)
        nt_buf_printf(out, value >= 100 ? "%.0f" : "%.3g", value);
    else if (unit == NT_UNIT_BYTES)
        nt_buf_put_text(out, nt_format_size((uint64_t)whole(value), text));
    else
        nt_buf_put_text(out, nt_format_duration(whole(value), text));
}

static void put_factor(nt_buf *out, double base, double after) {
    if (base == 0 || after == 0)
        nt_buf_put_text(out, base == 0 ? "new" : "gone");
    else if (after >= 2 * base)
        nt_buf_printf(out, after >= 10 * base ? "x%.0f" : "x%.1f", after / base);
    else if (base >= 10 * after)
        nt_buf_printf(out, "/%.0f", base / after);
    else
        nt_buf_printf(out, "%+.0f%%", 100 * (after / base - 1));
}

static void put_note(nt_buf *out, const nt_difference *change) {
    for (int side = 0; nt_measure_table[change->kind].form == NT_MEASURE_TYPICAL && side < NT_SIDES;
         side++) {
        nt_buf_put_text(out, side == NT_BASE ? "p99 " : " to ");
        put_value(out, NT_UNIT_NANOSECONDS,
                  (double)nt_histogram_percentile(&change->measures[side]->latencies, 99));
    }
    if (change->in_bursts)
        nt_buf_put_text(out, out->size ? ", from bursts" : "from bursts");
    if (change->with_loss)
        nt_buf_put_text(out, out->size ? ", with loss" : "with loss");
}

/* Whether it is about a dependency, and a row about its only path or statement says the same. */
static bool has_twin(const nt_differences *changes, const nt_difference *all) {
    nt_measure_kind kind = all->kind - NT_MEASURE_CALLS + NT_MEASURE_OPERATIONS;

    if (all->kind < NT_MEASURE_CALLS || all->kind >= NT_MEASURE_OPERATIONS)
        return false;
    for (const nt_difference *part = changes->items; part < changes->items + changes->count; part++)
        if (part->kind == kind && nt_span_starts_with(nt_span_of(part->subject), all->subject) &&
            part->values[NT_BASE] == all->values[NT_BASE] &&
            part->values[NT_AFTER] == all->values[NT_AFTER])
            return true;
    return false;
}

static size_t count_rows(const nt_differences *changes) {
    size_t count = 0;

    for (size_t i = 0; i < changes->count; i++)
        count += !has_twin(changes, &changes->items[i]);
    return count;
}

static void add_changes(nt_section *section, size_t form, const nt_differences *changes) {
    static const char *const pers[] = {"", " per request", " per second"};

    for (size_t i = 0; i < changes->count; i++) {
        const nt_difference *change = &changes->items[i];
        const nt_measure_info *info = &nt_measure_table[change->kind];
        nt_buf factor = {0}, base = {0}, after = {0}, what = {0}, note = {0};
        nt_buf *const texts[] = {&factor, &base, &after, &what, &note};

        if (has_twin(changes, change))
            continue;
        put_factor(&factor, change->values[NT_BASE], change->values[NT_AFTER]);
        put_value(&base, info->unit, change->values[NT_BASE]);
        put_value(&after, info->unit, change->values[NT_AFTER]);
        nt_buf_printf(&what, "%s%s", info->title, pers[change->per]);
        put_note(&note, change);
        NT_ROW(section, form, nt_cell_duration(whole(change->impact)),
               nt_cell_text(nt_buf_text(&factor)), nt_cell_text(nt_buf_text(&base)),
               nt_cell_text(nt_buf_text(&after)), nt_cell_text(nt_buf_text(&what)),
               nt_cell_text(*change->subject ? change->subject : "[all]"),
               nt_cell_text(note.size ? nt_buf_text(&note) : NULL));
        for (size_t k = 0; k < NT_COUNT(texts); k++) {
            section->result->failed |= texts[k]->failed;
            nt_buf_deinit(texts[k]);
        }
    }
}

static nt_cell load_cell(const nt_side_service *side) {
    return side && nt_side_recorded(side, NT_TOPIC_REQUESTS) > 0 ? nt_cell_real(nt_side_load(side))
                                                                 : (nt_cell){.absent = true};
}

static void fill(nt_section *section, const nt_diff_service *service, size_t limit) {
    const nt_side_service *base = service->sides[NT_BASE], *after = service->sides[NT_AFTER];

    NT_ROW(section, SUMMARY,
           nt_cell_if(base && after && base->seconds > 0 && after->seconds > 0,
                      nt_cell_number(count_rows(&service->changes))),
           load_cell(base), load_cell(after), nt_cell_text(service->versions[NT_BASE]),
           nt_cell_text(service->versions[NT_AFTER]));
    for (size_t i = 0; i < service->deploys.count; i++) {
        const nt_deploy *deploy = &service->deploys.items[i];

        NT_ROW(section, DEPLOYS, nt_cell_time(deploy->time), nt_cell_text(deploy->from),
               nt_cell_text(deploy->to));
    }
    add_changes(section, CHANGES, &service->changes);
    add_changes(section, UNSTEADY, &service->unsteady);
    for (size_t i = 0; i < service->caveats.count; i++)
        nt_section_remark(section, "%s", service->caveats.items[i]);
    nt_section_finish(section, limit);
}

static void add_notes(nt_result *result, const nt_diff *diff) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    bool changed = diff->services.count && diff->services.items[0].changes.count;
    uint64_t unfinished[NT_SIDES] = {0};

    /* A request that never ends is in no figure, so it must not hide behind "None changed". */
    for (size_t i = 0; i < diff->services.count; i++)
        for (int side = 0; side < NT_SIDES; side++)
            if (diff->services.items[i].sides[side])
                unfinished[side] += diff->services.items[i].sides[side]->unfinished;
    if (unfinished[NT_AFTER] > unfinished[NT_BASE])
        nt_buf_printf(&text,
                      "Requests that did not end rose from %" PRIu64 " to %" PRIu64
                      ", and are in no figure. ",
                      unfinished[NT_BASE], unfinished[NT_AFTER]);
    if (!diff->compared)
        nt_buf_put_text(&text, "Nothing could be compared: no service has enough on both sides.");
    else
        nt_buf_printf(&text, "%s of the %zu compared figures changed beyond noise.%s",
                      changed ? "No other" : "None", diff->compared,
                      changed ? " Impact is an estimate of the time that a change costs or saves "
                                "in each second."
                              : "");
    nt_result_note(result, &text);
    nt_notes_add_remarks(result);
}

int nt_diff_result(const nt_diff *diff, size_t limit, nt_result *result) {
    *result = (nt_result){
        .name = "diff",
        .forms = forms,
        .form_count = NT_COUNT(forms),
        .by_service = true,
        .span = diff->sides[NT_AFTER]->report.span,
        .host = {.result = result},
        .sections = calloc(diff->services.count + 1, sizeof(nt_section)),
    };
    if (!result->sections)
        return -ENOMEM;
    for (; result->section_count < diff->services.count; result->section_count++) {
        const nt_diff_service *service = &diff->services.items[result->section_count];
        nt_section *section = &result->sections[result->section_count];

        *section = (nt_section){.result = result, .name = service->name, .place = service->place};
        fill(section, service, limit);
    }
    add_notes(result, diff);
    return result->failed ? -ENOMEM : 0;
}

void nt_diff_put_span(nt_buf *out, const nt_side *side, const nt_look *look) {
    if (side->services.count)
        nt_wording_span(out, side->report.span, look);
    else
        nt_buf_put_text(out, "nothing was recorded");
}

void nt_diff_render_text(nt_buf *out, const nt_diff *diff, size_t limit, const nt_look *look) {
    NT_CLEANUP(nt_result_deinit) nt_result result = {0};

    for (int side = 0; side < NT_SIDES; side++) {
        nt_buf_put_text(out, side == NT_BASE ? "Base:  " : "After: ");
        nt_diff_put_span(out, diff->sides[side], look);
        nt_buf_put_u8(out, '\n');
    }
    if (nt_diff_result(diff, limit, &result) < 0)
        out->failed = true;
    else
        nt_result_render_text(out, &result, look);
}
