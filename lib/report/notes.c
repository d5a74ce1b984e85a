#include "lib/report/notes.h"

#include <inttypes.h>

#include "lib/base/units.h"
#include "lib/report/wording.h"

#define NAMED_MAX 6

static bool is_busy(const nt_section *section) {
    return section->rows[0].items[0]->cells[0].number;
}

static bool shows_none(const nt_section *section) {
    return section->recorded <= NT_RECORDED_PARTLY && !is_busy(section);
}

static bool is_idle(const nt_section *section) {
    return shows_none(section) && !section->lost && !section->truncated;
}

static bool is_doubtful(const nt_section *section) {
    return shows_none(section) && (section->lost || section->truncated);
}

static bool is_partial(const nt_section *section) {
    return section->recorded == NT_RECORDED_PARTLY;
}

static bool is_unrecorded(const nt_section *section) {
    return section->recorded == NT_RECORDED_NO;
}

static bool is_unknown(const nt_section *section) {
    return section->recorded == NT_RECORDED_UNKNOWN;
}

static void put_recorded_time(nt_buf *out, const nt_section *section) {
    char part[NT_UNITS_TEXT_SIZE];
    char whole[NT_UNITS_TEXT_SIZE];

    nt_buf_printf(out, " for %s of %s", nt_format_duration(section->recorded_time, part),
                  nt_format_duration(section->span.until - section->span.from, whole));
}

/* Starts the sentence afresh, with `opening` and the processes that match. False if none does. */
static bool list(nt_buf *out, const nt_sheet *sheet, const char *opening,
                 bool (*matches)(const nt_section *section)) {
    size_t count = 0;

    out->size = 0;
    nt_buf_put_text(out, opening);
    for (size_t i = 0; i < sheet->section_count; i++) {
        if (!matches(&sheet->sections[i]) || count++ >= NAMED_MAX)
            continue;
        nt_buf_put_text(out, count > 1 ? ", " : " ");
        nt_wording_process(out, &sheet->sections[i]);
        if (matches == is_partial)
            put_recorded_time(out, &sheet->sections[i]);
    }
    if (count > NAMED_MAX)
        nt_buf_printf(out, " and %zu more", count - NAMED_MAX);
    return count;
}

static void note_recording(nt_sheet *sheet, const nt_view *view) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    if (list(&text, sheet, "None happened in", is_idle)) {
        nt_buf_printf(&text, " while %s were being recorded.", view->things);
        nt_sheet_note(sheet, &text);
    }
    if (list(&text, sheet, "None were kept for", is_doubtful)) {
        nt_buf_printf(&text, ", but events were lost, so %s may have happened.", view->things);
        nt_sheet_note(sheet, &text);
    }
    if (list(&text, sheet, "Recorded only in part:", is_partial)) {
        nt_buf_put_text(&text, ". The rest was not recorded.");
        nt_sheet_note(sheet, &text);
    }
    if (list(&text, sheet, "Not recorded for", is_unrecorded)) {
        nt_buf_printf(&text, ". To record %s, %s.", view->things, view->cure);
        nt_sheet_note(sheet, &text);
    }
    if (list(&text, sheet, "Unknown for", is_unknown)) {
        nt_buf_printf(&text, ": the trace holds no %s, and does not say whether they were on.",
                      view->things);
        nt_sheet_note(sheet, &text);
    }
    sheet->failed |= text.failed;
}

static void note_text(nt_sheet *sheet, const char *sentence) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    nt_buf_put_text(&text, sentence);
    nt_sheet_note(sheet, &text);
}

static void note_quality(nt_sheet *sheet) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};

    nt_buf_printf(&text, "Lost events: %" PRIu64 "%s.", sheet->lost,
                  sheet->lost || sheet->truncated ? " or more, so these figures may be too low"
                                                  : "");
    if (sheet->truncated)
        nt_buf_printf(&text, " What %" PRIu64 " truncated %s lost is not counted.",
                      sheet->truncated, nt_plural(sheet->truncated, "session", "sessions"));
    if (sheet->frames) {
        nt_buf_put_text(&text, " Unnamed frames: ");
        nt_wording_share(&text, (double)sheet->unnamed_frames / (double)sheet->frames);
        nt_buf_put_u8(&text, '.');
    }
    nt_sheet_note(sheet, &text);
}

static bool has_figures(const nt_sheet *sheet) {
    for (size_t i = 0; i < sheet->section_count; i++)
        if (!sheet->has_topic || is_busy(&sheet->sections[i]))
            return true;
    return false;
}

void nt_notes_add(nt_sheet *sheet, const nt_view *view, bool filtered) {
    if (!sheet->section_count)
        note_text(sheet, "Nothing was recorded: there is no process in these traces or times.");
    if (view->things)
        note_recording(sheet, view);
    if (view->caveat && has_figures(sheet))
        note_text(sheet, view->caveat);
    if (filtered)
        note_text(sheet, "Only some providers or events were selected; others may have happened.");
    note_quality(sheet);
}
