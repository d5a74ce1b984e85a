/* Requests in summaries and totals. test-agreement.c checks that they add up. */
#include <stdio.h>

#include "lib/analysis/summarizer.h"
#include "lib/analysis/totals.h"
#include "tests/unit/lib/analysis/scene.h"
#include "tests/unit/test.h"

static scene s;
static nt_analysis analysis;
static nt_summarizer summarizer;
static nt_totals totals;
static nt_buf line;

static void begin(void) {
    nt_analysis_init(&analysis, (nt_clock){0});
    nt_summarizer_init(&summarizer, &analysis);
    nt_totals_init(&totals, &analysis);
    scene_init(&s, nt_analysis_consumer(&analysis));
    scene_attach(&s, 0, 1);
    scene_requests_session(&s, 0, NT_RECORDER_SESSION_START);
}

static const char *summary(void) {
    const nt_summary_source source = {.stem = nt_stem_make("web", 0, 1), .machine_id = "0"};

    CHECK_INT(nt_analysis_advance(&analysis, 10 * NT_SECOND), 0);
    CHECK_INT(nt_summarizer_write(&summarizer, &source, &line), 0);
    return nt_buf_text(&line);
}

static void end(void) {
    CHECK_INT(s.status, 0);
    nt_analysis_deinit(&analysis);
    nt_summarizer_deinit(&summarizer);
    nt_totals_deinit(&totals);
    scene_deinit(&s);
    nt_buf_deinit(&line);
}

static void serve(int64_t from, int64_t until, const char *url) {
    scene_request(&s, from, 1, "1", url);
    scene_stop(&s, until, 1, "1", SCENE_HOSTING);
}

TEST(traffic, a_burst_has_buckets_by_route_and_says_how_long_it_was) {
    begin();
    serve(100, 101, "/orders/1");
    serve(200, 206, "/orders/2");
    serve(300, 330, "/cart");
    scene_request(&s, 400, 1, "2", "/never");
    scene_requests_session(&s, 2000, NT_RECORDER_SESSION_STOP);

    const char *text = summary();
    CHECK_CONTAINS(text, "\"attached_ms\":10000.000,\"requests\":3,\"requests_failed\":0,"
                         "\"requests_ms\":37.000,\"requests_recorded_ms\":2000.000,");
    CHECK_CONTAINS(text, "\"requests_buckets\":[1,0,0,1,0,1],"
                         "\"routes\":[\"GET /cart\",\"GET /orders/{n}\"],\"routes_requests\":[1,2],"
                         "\"routes_failed\":[0,0],\"routes_ms\":[30.000,7.000],"
                         "\"routes_buckets\":[[0,0,0,0,0,1],[1,0,0,1]],"
                         "\"partly_recorded\":[\"requests\",\"calls\"]");
    end();
}

TEST(traffic, a_scanner_neither_swells_a_line_nor_uses_up_the_labels) {
    char url[32];

    begin();
    for (int i = 0; i < 2000; i++) {
        snprintf(url, sizeof(url), "/%c%c%c", 'g' + i / 400, 'g' + i / 20 % 20, 'g' + i % 20);
        serve(i, i, i > 1000 && i % 10 == 0 ? "/cart" : url);
    }

    const nt_service_totals *service = nt_dict_next(&totals.services, NULL);
    const nt_dict *routes = &service->traffic[NT_TRAFFIC_REQUESTS].parts;
    const nt_latencies *cart = nt_dict_find(routes, nt_span_of("GET /cart"));
    CHECK_INT(routes->count, 16 + 2);
    CHECK_INT(cart->count, 99 - 4);
    CHECK_INT(totals.all[NT_TRAFFIC_REQUESTS].count, 2000);

    for (int i = 0; i < 2000; i++) {
        snprintf(url, sizeof(url), "/real/%c%c", 'g' + i / 200, 'g' + i / 10 % 20);
        serve(2000 + i, 2000 + i, url);
    }
    CHECK_INT(routes->count, NT_TOTALS_PARTS_MAX);
    CHECK_CONTAINS(summary(), "\"[other routes]\"],\"routes_requests\":[1,");
    CHECK_CONTAINS(nt_buf_text(&line), ",1,3980],\"routes_failed\"");
    CHECK(line.size < 2048);
    end();
}
