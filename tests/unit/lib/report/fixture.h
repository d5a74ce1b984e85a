/* A report of a made-up process. Each suite begins the report and the scene in its own way. */
#pragma once

#include <jansson.h>

#include "lib/report/render.h"
#include "lib/report/report.h"
#include "tests/unit/lib/analysis/scene.h"
#include "tests/unit/test.h"

static const nt_look look = {.frames = 8};
static scene s;
static nt_report report;
static nt_buf out;

static inline void finish_at(int64_t ms) {
    CHECK_INT(s.status, 0);
    CHECK_INT(nt_analysis_finish(&report.analysis, ms * MS, NULL), 0);
    CHECK_INT(nt_report_finish(&report, false), 0);
}

static inline void finish(void) {
    finish_at(0);
}

static inline void end(void) {
    nt_report_deinit(&report);
    scene_deinit(&s);
    nt_buf_deinit(&out);
}

/* Leaves the view in `out`. Text has at most 10 rows in a ranked table, and JSON has all. */
static inline const char *render(const nt_view *view, bool as_json) {
    NT_CLEANUP(nt_result_deinit) nt_result result = {0};

    nt_buf_clear(&out);
    CHECK_INT(nt_report_result(&report, view, as_json ? SIZE_MAX : 10, !as_json, &result), 0);
    if (!as_json) {
        nt_result_render_text(&out, &result, &look);
        return nt_buf_text(&out);
    }
    nt_result_render_json(&out, &result);

    json_t *parsed = json_loads(nt_buf_text(&out), JSON_REJECT_DUPLICATES, NULL);
    CHECK(parsed);
    json_decref(parsed);
    return nt_buf_text(&out);
}

#define TEXT(view) render(&nt_view_##view, false)
#define JSON(view) render(&nt_view_##view, true)
