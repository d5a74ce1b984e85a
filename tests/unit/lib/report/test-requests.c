#include <stdio.h>

#include "lib/base/text.h"
#include "lib/report/routes.h"
#include "tests/unit/lib/report/fixture.h"
#include "tests/unit/test.h"

static int64_t now;
static unsigned served;

static void begin(void) {
    nt_report_init(&report, &nt_view_overview, (nt_clock){0}, false);
    scene_init(&s, nt_analysis_consumer(&report.analysis));
    scene_attach(&s, 0, 0);
    scene_requests_session(&s, 0, NT_RECORDER_SESSION_START);
    now = served = 0;
}

/* Each of its commands takes `ms`, or else the request itself does. */
static void serve(const char *url, int64_t ms, unsigned commands) {
    char own[16], call[32];

    snprintf(own, sizeof(own), "%u", ++served);
    scene_request(&s, now, 1, own, url);
    for (unsigned i = 1; i <= commands; i++) {
        snprintf(call, sizeof(call), "%s/%u", own, i);
        scene_command(&s, now, 1, call, "SELECT 1");
        scene_stop(&s, now += ms, 1, own, SCENE_NPGSQL);
    }
    scene_stop(&s, now += commands ? 0 : ms, 1, own, SCENE_HOSTING);
}

TEST(report_requests, folds_slugs_and_scans_but_keeps_real_routes_and_all_counts) {
    begin();
    for (int i = 0; i < 3 * NT_ROUTES_MAX; i++) {
        char url[32];

        snprintf(url, sizeof(url), i % 2 ? "/products/%c%c%c/photos" : "/%c%c%c.php", 'g' + i % 20,
                 'g' + i / 20 % 20, 'g' + i / 400);
        serve(url, 1, 0);
        if (i % 20 == 0)
            serve("/cart", 1, 0);
    }
    serve("/export", 500, 0);
    finish_at(now);

    const char *json = JSON(requests);
    CHECK_CONTAINS(json, "\"requests\": 3151,");
    CHECK_CONTAINS(json, "\"total_ms\": 1500, \"count\": 1500,");
    CHECK_CONTAINS(json, "\"total_ms\": 150, \"count\": 150,");
    CHECK_CONTAINS(json, "\"route\": \"GET /products/{*}/photos\"");
    CHECK_CONTAINS(json, "\"route\": \"GET /{*}\"");
    CHECK_CONTAINS(json, "\"starved_share\": 0, \"route\": \"GET /export\"");
    CHECK(!strstr(json, NT_OTHER_ROUTES));
    end();
}

TEST(report_requests, estimates_from_bursts_and_takes_no_cut_off_request_for_hung) {
    begin();
    for (int i = 0; i < 19; i++)
        serve("/a", 100, 0);
    scene_request(&s, now, 1, "99", "/a");
    scene_requests_session(&s, 2 * SECONDS, NT_RECORDER_SHED);
    now = 10 * SECONDS;
    finish_at(now);

    const char *json = JSON(requests);
    CHECK_CONTAINS(
        json,
        "\"requests\": 20, \"estimated_requests\": 100, \"per_second\": 10, \"finished\": 19,");
    CHECK_CONTAINS(json, "\"open\": 0, \"cut_off\": 1,");
    CHECK_CONTAINS(json, "\"count\": null, \"per_second\": null");
    CHECK_CONTAINS(json, "long ones are too rare");
    CHECK(!strstr(JSON(overview), "open_request"));
    end();
}

TEST(report_requests, counts_a_request_once_in_whatever_order_its_calls_end) {
    begin();
    scene_request(&s, 0, 1, "1", "/both");
    scene_http(&s, 1, 1, "1/1", "billing");
    scene_http(&s, 2, 1, "1/2", "billing");
    scene_stop(&s, 3, 1, "1/2", SCENE_HTTP);
    scene_stop(&s, 4, 1, "1/1", SCENE_HTTP);
    scene_stop(&s, now = 5, 1, "1", SCENE_HOSTING);
    finish_at(now);
    CHECK_CONTAINS(JSON(requests),
                   "\"requests\": 1, \"calls_per_request\": 2, \"max_per_request\": 2");
    end();
}

TEST(report_requests, does_not_take_dropped_statements_for_the_same) {
    begin();
    scene_request(&s, 0, 1, "1", "/list");
    for (int i = 1; i <= 20; i++) {
        char call[16];

        snprintf(call, sizeof(call), "1/%d", i);
        scene_command(&s, now, 1, call, "");
        scene_stop(&s, ++now, 1, "1", SCENE_NPGSQL);
    }
    scene_stop(&s, now, 1, "1", SCENE_HOSTING);
    finish_at(now);
    CHECK_CONTAINS(JSON(overview), "Up to 20 calls, alike or not, were made");
    CHECK_CONTAINS(JSON(requests), "\"statement\": \"[not stored]\"");
    end();
}

TEST(report_requests, finds_slow_looping_failing_and_hung_requests) {
    begin();
    scene_request(&s, 0, 1, "99", "/hung");
    scene_http(&s, 0, 1, "99/1", "billing");
    serve("/list", 1, 30);
    serve("/report", 1500, 1);
    serve("/report", 2500, 1);
    for (int i = 0; i < 6; i++) {
        scene_event(&s, now, 1, SCENE_HOSTING, 5, "UnhandledException");
        serve("/pay", 200, 0);
    }
    finish_at(now);

    const char *json = JSON(overview);
    CHECK_CONTAINS(json, "The same call was made up to 30 times in one request: GET /list calls "
                         "PostgreSQL: SELECT ?");
    CHECK_CONTAINS(json, "2 requests took from 1 s to 2.5 s. The slowest: GET /report, mostly in "
                         "calls, above all PostgreSQL: SELECT ?");
    CHECK_CONTAINS(json, "6 requests failed within 1 s; each was GET /pay");
    CHECK_CONTAINS(json,
                   "A request was still open after 5.23 s: GET /hung, waiting for billing:80/{n}");
    CHECK(!strstr(json, "slow_activity"));
    CHECK_CONTAINS(JSON(requests), "\"max_per_request\": 30, \"route\": \"GET /list\"");
    end();
}

static void ask_by_name(nt_recorder_event_kind kind, const char *providers) {
    scene_recorder_event(
        &s, now, (nt_recorder_event){.kind = kind, .session = "baseline", .providers = providers});
}

TEST(report_requests, the_default_does_not_stand_for_activities) {
    begin();
    ask_by_name(NT_RECORDER_SESSION_START, NT_NAME_RUNTIME ":0x14001:4");
    serve("/a", 100, 1);
    finish_at(now);
    CHECK_CONTAINS(JSON(activities), "\"recorded\": \"no\"");
    CHECK_CONTAINS(JSON(activities), "To record EventSources, add the profile");
    end();

    begin();
    ask_by_name(NT_RECORDER_SESSION_START, "Misspelt");
    serve("/a", 100, 1);
    finish_at(now);
    CHECK_CONTAINS(JSON(activities), "sent nothing");
    end();
}

TEST(report_requests, providers_that_are_asked_for_by_name_give_activities_too) {
    begin();
    ask_by_name(NT_RECORDER_SESSION_START, SCENE_HOSTING "," SCENE_NPGSQL);
    for (int i = 0; i < 9; i++)
        serve("/a", i ? 10 : 2000, 1);
    finish_at(now);
    CHECK_CONTAINS(JSON(activities), "\"finished\": 18, \"max_ms\": 2000, \"open\": 0,");
    CHECK_CONTAINS(JSON(overview), "slow_activity");
    end();
}

TEST(report_requests, an_activity_does_not_outlast_the_session_that_asked_for_it) {
    begin();
    ask_by_name(NT_RECORDER_SESSION_START, SCENE_HOSTING);
    scene_request(&s, now, 1, "1", "/a");
    now = 10;
    ask_by_name(NT_RECORDER_SESSION_STOP, SCENE_HOSTING);
    scene_stop(&s, 20, 1, "1", SCENE_HOSTING);
    now = 10 * SECONDS;
    finish_at(now);
    CHECK_CONTAINS(JSON(activities), "\"open_ms\": 10,");
    end();
}

TEST(report_requests, keeps_the_whole_latency_of_a_request_that_began_before_the_range) {
    begin();
    report.analysis.range = (nt_interval){150 * MS, 250 * MS};
    for (int i = 0; i < 4; i++)
        serve("/a", 100, 0);
    finish_at(now);

    const char *json = JSON(requests);
    CHECK_CONTAINS(json, "\"requests\": 2,");
    CHECK_CONTAINS(json, "\"max_ms\": 100, \"open\": 1,");
    end();
}

TEST(report_requests, a_metered_route_of_a_controller_begins_with_a_slash) {
    static const nt_field fields[] = {{"instrumentName", .type = NT_TYPE_STRING16},
                                      {"tags", .type = NT_TYPE_STRING16},
                                      {"quantiles", .type = NT_TYPE_STRING16},
                                      {"count", .type = NT_TYPE_I32},
                                      {"sum", .type = NT_TYPE_I32}};
    static const char *const texts[] = {"http.server.request.duration",
                                        "http.request.method=GET,http.route=api/Orders/{id}",
                                        "0.99=0.1"};

    begin();
    for (size_t i = 0; i < NT_COUNT(texts); i++)
        nt_text_to_utf16(&s.payload, nt_span_of(texts[i]));
    nt_buf_put(&s.payload, (int32_t[]){3, 1}, 2 * sizeof(int32_t));
    s.fields = (nt_fields){fields, NT_COUNT(fields)};
    scene_event(&s, ++now, 1, NT_NAME_METRICS, 6, "HistogramValuePublished");
    finish_at(now);
    CHECK_CONTAINS(JSON(requests), "\"GET /api/Orders/{id}\"");
    end();
}
