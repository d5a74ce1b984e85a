#include <inttypes.h>
#include <stdio.h>

#include "lib/analysis/analysis.h"
#include "lib/analysis/request-events.h"
#include "lib/base/text.h"
#include "tests/unit/lib/analysis/scene.h"
#include "tests/unit/test.h"

#define WANTED (NT_WANT_REQUESTS | NT_WANT(NT_EXCEPTION) | NT_WANT(NT_LOCK_WAIT))
#define DIAGNOSTICS "Microsoft-Diagnostics-DiagnosticSource"

static scene s;
static nt_analysis analysis, later; /* The second reads only a file that begins at cut(). */
static nt_subscriber subscriber, later_subscriber;
static bool is_cut;
static nt_buf seen, seen_later;

/* Writes such as "[GET /a] db:80/{n} 5; ": the route, the call, its age or "?", and the rest. */
static int describe(void *context, void **state NT_UNUSED, const nt_derived *h) {
    static const char *const endings[] = {"", " part", " open", " lost"};
    static const char *const parts[] = {"gc", "locks", "calls", "starved"};
    const nt_outcome *outcome = h->kind == NT_REQUEST ? &h->request.outcome : &h->call.outcome;
    nt_buf *out = context;

    nt_buf_printf(out, "[%s]", h->route ?: "");
    if (!(NT_WANT(h->kind) & NT_WANT_REQUESTS)) {
        nt_buf_printf(out, " %s%s; ", h->kind == NT_EXCEPTION ? "throw" : "lock",
                      endings[h->ending]);
        return 0;
    }
    if (h->kind == NT_CALL)
        nt_buf_printf(out, " %s",
                      h->call.callee.kind == NT_CALL_DATABASE ? h->call.callee.operation
                                                              : h->call.callee.dependency);
    if (outcome->certain)
        nt_buf_printf(out, " %" PRId64, nt_derived_age(h) / MS);
    nt_buf_printf(out, "%s%s%s%s", outcome->certain ? "" : " ?", endings[h->ending],
                  outcome->cut_off ? " cut" : "", outcome->failed ? " failed" : "");
    for (nt_spent part = 0; h->kind == NT_REQUEST && part < NT_SPENT_REST; part++)
        if (h->request.spent[part])
            nt_buf_printf(out, " %s=%" PRId64, parts[part], h->request.spent[part] / MS);
    if (h->kind == NT_REQUEST && h->request.callee)
        nt_buf_printf(out, " %ux%s", h->request.callee_calls, h->request.callee->dependency);
    nt_buf_put_text(out, h->kind == NT_REQUEST && h->request.in_lock_wait ? " blocked; " : "; ");
    return 0;
}

static int take(void *context NT_UNUSED, const nt_record *record, nt_error *error) {
    int r = nt_analysis_take(&analysis, record, error);

    return r < 0 || !is_cut ? r : nt_analysis_take(&later, record, error);
}

static void begin_with(int (*notice)(void *, void **, const nt_derived *)) {
    subscriber = (nt_subscriber){.wanted = WANTED, .context = &seen, .notice = notice};
    later_subscriber = (nt_subscriber){.wanted = WANTED, .context = &seen_later, .notice = notice};
    nt_analysis_init(&analysis, (nt_clock){0});
    nt_analysis_init(&later, (nt_clock){0});
    nt_analysis_subscribe(&analysis, &subscriber);
    nt_analysis_subscribe(&later, &later_subscriber);
    is_cut = false;
    scene_init(&s, (nt_consumer){take, NULL});
    scene_attach(&s, 0, 0);
    scene_requests_session(&s, 0, NT_RECORDER_SESSION_START);
}

static void begin(void) {
    begin_with(describe);
}

static void cut(int64_t ms) {
    is_cut = true;
    scene_attach(&s, ms, 0);
    CHECK_INT(
        nt_analysis_restate_open(&analysis, NULL, ms * MS, nt_analysis_consumer(&later), NULL), 0);
}

static void finish(int64_t ms) {
    CHECK_INT(nt_analysis_finish(&analysis, ms * MS, NULL), 0);
    CHECK_INT(nt_analysis_finish(&later, ms * MS, NULL), 0);
}

static void expect(const char *events) {
    nt_analysis_deinit(&analysis);
    nt_analysis_deinit(&later);
    CHECK_INT(s.status, 0);
    scene_deinit(&s);
    CHECK_TEXT(nt_buf_text(&seen), events);
    nt_buf_deinit(&seen);
    nt_buf_deinit(&seen_later);
}

static void throw_in(int64_t ms, const char *path, const char *type) {
    s.path = path;
    scene_throw(&s, ms, type, "");
}

/* `arguments` has keys and values in turn. */
static void diagnostic(int64_t ms, const char *path, const char *name, const char *source,
                       const char *const *arguments, uint16_t count) {
    nt_text_to_utf16(&s.payload, nt_span_of(source));
    nt_text_to_utf16(&s.payload, nt_span_of("Any"));
    nt_buf_put_u16(&s.payload, count / 2);
    for (size_t i = 0; i < count; i++)
        nt_text_to_utf16(&s.payload, nt_span_of(arguments[i]));
    s.path = path;
    scene_event(&s, ms, 1, DIAGNOSTICS, 6, name);
}

static void ef(int64_t ms, const char *path, const char *name, const char *id) {
    diagnostic(ms, path, name, "Microsoft.EntityFrameworkCore",
               (const char *[]){"CommandText", "SELECT ef", "CommandId", id}, 4);
}

TEST(requests, ties_what_happens_in_a_request_to_it_by_any_ancestor) {
    begin();
    scene_request(&s, 0, 1, "70000", "/orders/17");
    scene_request(&s, 1, 1, "5/300/2", "/carts");
    throw_in(2, "70000/3/11", "Any");
    throw_in(3, "5/300/2/300/1", "Any");
    throw_in(4, "5/300", "Any");
    throw_in(5, "70001", "Any");
    scene_stop(&s, 6, 2, "70000", SCENE_HOSTING);
    throw_in(7, "70000", "Any");
    expect("[GET /orders/{n}] throw; [GET /carts] throw; [] throw; [] throw; [GET /orders/{n}] 6; "
           "[] throw; ");
}

TEST(requests, goes_by_the_related_id_only_where_the_path_overflowed) {
    begin();
    scene_request(&s, 0, 1, "5/9", "/a");
    s.related = "5/9";
    scene_http(&s, 1, 1, "5/$12", "deep");
    s.related = "5/9";
    scene_http(&s, 1, 1, "6", "background");
    scene_stop(&s, 2, 1, "5/$12", SCENE_HTTP);
    scene_stop(&s, 3, 1, "6", SCENE_HTTP);
    expect("[GET /a] deep:80 1; [] background:80 2; ");
}

TEST(requests, counts_each_moment_once) {
    begin();
    scene_request(&s, 0, 1, "1", "/a");
    scene_http(&s, 10, 1, "1/1", "short");
    scene_http(&s, 20, 1, "1/2", "long");
    scene_stop(&s, 30, 2, "1/1", SCENE_HTTP);
    scene_suspend(&s, 40, 3, NT_SUSPEND_FOR_GC);
    scene_restart(&s, 45, 3);
    s.path = "1";
    scene_wait(&s, 50, 2, 77, 5);
    scene_stop(&s, 60, 4, "1/2", SCENE_HTTP);
    scene_acquire(&s, 70, 2, 20);
    scene_pool(&s, 2000, 5, NT_POOL_STARVATION);
    scene_stop(&s, 2100, 2, "1", SCENE_HOSTING);
    expect("[GET /a] short:80 20; [GET /a] long:80 40; [GET /a] lock; "
           "[GET /a] 2100 gc=5 locks=20 calls=35 starved=600 1xlong:80; ");
}

TEST(requests, ends_a_command_by_its_parent_and_times_it_only_if_it_was_alone) {
    begin();
    scene_request(&s, 0, 1, "1", "/a");
    scene_request(&s, 0, 1, "2", "/b");
    scene_command(&s, 1, 1, "1/1", "SELECT 1");
    scene_command(&s, 2, 1, "2/1", "DROP x");
    throw_in(3, "2/1", "Npgsql.PostgresException");
    scene_stop(&s, 4, 2, "1", SCENE_NPGSQL);
    scene_stop(&s, 8, 2, "2", SCENE_NPGSQL);
    scene_command(&s, 10, 1, "1/2", "SELECT 2");
    scene_command(&s, 11, 1, "1/3", "SELECT 3");
    scene_stop(&s, 12, 2, "1", SCENE_NPGSQL);
    scene_stop(&s, 20, 2, "1", SCENE_NPGSQL);
    scene_stop(&s, 21, 2, "1", SCENE_HOSTING);
    expect("[GET /b] throw; [GET /a] SELECT ? 3; [GET /b] DROP x 6 failed; [GET /a] SELECT ? ?; "
           "[GET /a] SELECT ? ?; [GET /a] 21 calls=13 3xPostgreSQL; ");
}

TEST(requests, lets_a_call_outlast_its_request_or_lose_its_id) {
    begin();
    scene_request(&s, 0, 1, "1", "/a");
    scene_http(&s, 1, 1, "1/1", "api");
    scene_http(&s, 2, 1, "1/2", "tokens");
    scene_stop(&s, 3, 1, "1/2", SCENE_HTTP);
    scene_stop(&s, 5, 1, "1", SCENE_HTTP);
    scene_http(&s, 6, 1, "1/3", "audit");
    scene_command(&s, 6, 1, "1/4", "COMMIT");
    scene_stop(&s, 7, 1, "1", SCENE_HOSTING);
    scene_stop(&s, 50, 1, "1/3", SCENE_HTTP);
    expect("[GET /a] tokens:80 1; [GET /a] api:80 4; [GET /a] 7 calls=5 1xapi:80; "
           "[GET /a] COMMIT ? lost; [GET /a] audit:80 44; ");
}

TEST(requests, counts_without_ids_and_times_only_what_overlaps_nothing) {
    begin();
    scene_request(&s, 0, 1, NULL, "/alone");
    scene_stop(&s, 2, 2, NULL, SCENE_HOSTING);
    scene_request(&s, 3, 1, NULL, "/first");
    scene_request(&s, 4, 2, NULL, "/second");
    scene_event(&s, 5, 1, SCENE_HOSTING, 5, "UnhandledException");
    scene_stop(&s, 5, 1, NULL, SCENE_HOSTING);
    scene_stop(&s, 6, 2, NULL, SCENE_HOSTING);
    scene_stop(&s, 7, 2, NULL, SCENE_HOSTING);
    expect("[GET /alone] 2; [GET /first] ? failed; [GET /second] ?; ");
}

TEST(requests, pairs_nothing_across_a_gap_and_doubts_what_a_loss_may_have_ended) {
    begin();
    scene_request(&s, 0, 1, "1", "/discarded");
    scene_recorder_event(&s, 1, (nt_recorder_event){.kind = NT_RECORDER_DISCARDED, .count = 2});
    scene_stop(&s, 2, 1, "1", SCENE_HOSTING);
    scene_request(&s, 3, 1, "2", "/ends");
    scene_request(&s, 3, 1, "3", "/silent");
    scene_request(&s, 3, 1, NULL, "/nameless");
    scene_loss(&s, 4, 9, 1);
    scene_stop(&s, 5, 1, "2", SCENE_HOSTING);
    finish(9);
    expect(
        "[GET /discarded] ? lost; [GET /nameless] ? lost; [GET /ends] 2; [GET /silent] ? open; ");
}

TEST(requests, marks_what_the_end_of_a_burst_cuts_off) {
    begin();
    scene_request(&s, 0, 1, "1", "/a");
    scene_requests_session(&s, 5, NT_RECORDER_SHED);
    scene_requests_session(&s, 50, NT_RECORDER_SESSION_START);
    scene_stop(&s, 51, 1, "1", SCENE_HOSTING);
    expect("[GET /a] 5 open cut; ");
}

TEST(requests, lets_a_later_file_say_what_open_ones_wait_for) {
    const char *open =
        "[GET /a] 900 open calls=890 1xPostgreSQL; [GET /b] 900 open locks=880 blocked; "
        "[GET /a] SELECT ? 890 open; [GET /b] lock open; ";

    begin();
    scene_request(&s, 0, 1, "1", "/a");
    scene_request(&s, 0, 1, "2", "/b");
    scene_command(&s, 10, 1, "1/1", "SELECT 1");
    s.path = "2";
    scene_wait(&s, 20, 2, 77, 5);
    cut(500);
    finish(900);
    CHECK_TEXT(nt_buf_text(&seen_later), open);
    expect(open);
}

TEST(requests, takes_a_command_from_ef_core_only_if_its_driver_is_silent) {
    begin();
    scene_request(&s, 0, 1, "1", "/a");
    ef(1, "1/1", "Activity2Start", "a");
    ef(3, "1/1", "Activity2Stop", "a");
    ef(4, "1/2", "Activity2Start", "b");
    scene_command(&s, 4, 1, "1/2/1", "SELECT driver");
    ef(5, "1/2", "Activity2Stop", "b");
    scene_stop(&s, 9, 1, "1", SCENE_NPGSQL);
    diagnostic(10, "1", "Event", "Microsoft.AspNetCore", (const char *[]){"StatusCode", "503"}, 2);
    scene_stop(&s, 10, 1, "1", SCENE_HOSTING);
    expect("[GET /a] SELECT ef 2; [GET /a] SELECT driver 5; [GET /a] 10 failed calls=7 "
           "1xPostgreSQL; ");
}

TEST(requests, gives_up_the_oldest_past_its_limit) {
    begin();
    nt_analysis_deinit(&analysis);
    nt_analysis_init(&analysis, (nt_clock){0});
    nt_analysis_subscribe(&analysis, &subscriber);
    analysis.activities_memory = 4 * NT_KIB;
    for (int i = 0; i < 100; i++)
        scene_request(&s, i, 1, NULL, i ? "/later" : "/first");
    CHECK_CONTAINS(nt_buf_text(&seen), "[GET /first] ? lost; [GET /later] ? lost; ");
    nt_buf_clear(&seen);
    expect("");
}

#define PLAYED 60

/* This is the truth about one made-up request, whose path and whose calls are named after it. */
static struct played {
    int64_t began, ended, call_began, call_ended, in_calls;
    const char *calling; /* This is the provider of its open call, or NULL. */
    unsigned calls, published, published_later;
    bool has_id;
} played[PLAYED];

static struct played *played_named(const char *name) {
    const char *letters = strchr(name, 'x');

    CHECK(letters);
    return &played[(letters[1] - 'a') * 10 + letters[2] - 'a'];
}

static int compare(void *context, void **state NT_UNUSED, const nt_derived *h) {
    if (h->kind == NT_CALL) {
        const nt_callee *callee = &h->call.callee;
        const struct played *truth =
            played_named(callee->kind == NT_CALL_HTTP ? callee->dependency : callee->operation);

        CHECK(!h->route || played_named(h->route) == truth);
        if (h->ending == NT_ENDED && h->call.outcome.certain)
            CHECK_INT(nt_derived_age(h) / MS, truth->call_ended - truth->call_began);
        return 0;
    }

    struct played *truth = played_named(h->route);
    int64_t sum = 0;
    for (nt_spent part = 0; part < NT_SPENT_PARTS; part++)
        sum += h->request.spent[part];
    CHECK_INT(sum, nt_derived_age(h));
    ++*(context == &seen ? &truth->published : &truth->published_later);
    if (h->ending == NT_ENDED && h->request.outcome.certain)
        CHECK_INT(nt_derived_age(h) / MS, truth->ended - truth->began);
    if (h->ending == NT_ENDED && h->request.followed) {
        CHECK_INT(h->request.calls, truth->calls);
        CHECK_INT(h->request.spent[NT_SPENT_CALLS] / MS, truth->in_calls);
    }
    return 0;
}

static void play_step(size_t number, int64_t ms, uint64_t *seed) {
    struct played *truth = &played[number];
    uint64_t tid = 1 + test_random(seed, 3);
    bool begins_call = truth->began && !truth->calling && test_random(seed, 2);
    char name[8], own[16], call[32];

    truth->calls += begins_call;
    snprintf(name, sizeof(name), "/x%c%c", (int)('a' + number / 10), (int)('a' + number % 10));
    snprintf(own, sizeof(own), "%zu", 1 + number * number * number);
    snprintf(call, sizeof(call), "%s/%u", own, truth->calls * 150);

    const char *own_id = truth->has_id ? own : NULL;
    const char *call_id = truth->has_id ? call : NULL;
    if (!truth->began) {
        truth->began = ms;
        scene_request(&s, ms, tid, own_id, name);
    } else if (begins_call) {
        bool is_http = test_random(seed, 2);

        truth->call_began = truth->call_ended = ms;
        truth->calling = is_http ? SCENE_HTTP : SCENE_NPGSQL;
        (is_http ? scene_http : scene_command)(&s, ms, tid, call_id, name);
    } else if (truth->calling) {
        truth->call_ended = ms;
        truth->in_calls += ms - truth->call_began;
        scene_stop(&s, ms, tid, strcmp(truth->calling, SCENE_HTTP) == 0 ? call_id : own_id,
                   truth->calling);
        truth->calling = NULL;
    } else {
        truth->ended = ms;
        scene_stop(&s, ms, tid, own_id, SCENE_HOSTING);
    }
}

/*
 * Requests overlap at random, and ids are switched on at some point. A file begins, and then events
 * are lost: a file that is read alone cannot know of a loss before it.
 */
TEST(requests, counts_each_once_and_is_right_wherever_it_is_certain) {
    for (uint64_t round = 1; round <= 200; round++) {
        uint64_t seed = round;
        size_t width = 1 + test_random(&seed, 6);
        size_t first_with_id = test_random(&seed, PLAYED);
        int64_t cut_at = 1 + (int64_t)test_random(&seed, 100);
        int64_t loss_at = round % 2 ? cut_at + (int64_t)test_random(&seed, 100) : 0;
        int64_t ms = 0;

        begin_with(compare);
        for (size_t i = 0; i < PLAYED; i++)
            played[i] = (struct played){.has_id = i >= first_with_id};
        for (size_t oldest = 0; oldest < PLAYED;) {
            size_t number = oldest + test_random(&seed, NT_MIN(width, PLAYED - oldest));

            if (++ms == cut_at)
                cut(ms);
            if (ms == loss_at)
                scene_loss(&s, ms, 2, 1);
            if (!played[number].ended)
                play_step(number, ms, &seed);
            while (oldest < PLAYED && played[oldest].ended)
                oldest++;
        }
        finish(ms);
        for (size_t i = 0; i < PLAYED; i++) {
            CHECK_INT(played[i].published, 1);
            if (played[i].has_id && !loss_at)
                CHECK_INT(played[i].published_later, played[i].ended >= cut_at);
        }
        expect("");
    }
}

#define MIDDLEWARE                                                                                 \
    "instance void [Microsoft.AspNetCore.Diagnostics] Microsoft.AspNetCore.Diagnostics."

static void catch_in(int64_t ms, const char *path, const char *method) {
    nt_buf_put_u64(&s.payload, 0);
    nt_buf_put_u64(&s.payload, 0);
    nt_text_to_utf16(&s.payload, nt_span_of(method));
    nt_buf_put_u16(&s.payload, 0);
    s.path = path;
    scene_event(&s, ms, 1, NT_NAME_RUNTIME, NT_CLR_CATCH_START, "");
}

TEST(requests, fails_one_whose_exception_reaches_the_middleware_unless_its_status_is_good) {
    begin();
    scene_request(&s, 0, 1, "1", "/handled");
    scene_request(&s, 0, 1, "2", "/page");
    scene_request(&s, 0, 1, "3", "/own");
    scene_request(&s, 0, 1, "4", "/mapped");
    catch_in(1, "1", MIDDLEWARE "ExceptionHandlerMiddlewareImpl::Invoke()");
    catch_in(1, "2", MIDDLEWARE "DeveloperExceptionPageMiddleware+<Invoke>d__9::MoveNext()");
    catch_in(1, "3", "instance void [Shop] Shop.ExceptionHandlerMiddleware::Invoke()");
    catch_in(1, "3", MIDDLEWARE "Exception");
    catch_in(1, "4", MIDDLEWARE "ExceptionHandlerMiddleware::Invoke()");
    diagnostic(1, "4", "Event", "Microsoft.AspNetCore", (const char *[]){"StatusCode", "409"}, 2);
    for (char id[] = "1"; *id <= '4'; id[0]++)
        scene_stop(&s, 2, 1, id, SCENE_HOSTING);
    expect("[GET /handled] 2 failed; [GET /page] 2 failed; [GET /own] 2; [GET /mapped] 2; ");
}

TEST(requests, counts_handled_failures_without_ids) {
    begin();
    for (int i = 0; i < 3; i++)
        scene_request(&s, 0, 1, NULL, "/a");
    for (int i = 0; i < 2; i++)
        catch_in(1, NULL, MIDDLEWARE "ExceptionHandlerMiddleware::Invoke()");
    for (int i = 0; i < 3; i++)
        scene_stop(&s, 2, 1, NULL, SCENE_HOSTING);
    expect("[GET /a] ? failed; [GET /a] ? failed; [GET /a] ?; ");
}

TEST(requests, keep_their_own_routes_among_more_than_are_remembered) {
    NT_CLEANUP(nt_buf_deinit) nt_buf expected = {0};
    uint64_t seed = 1;
    char url[32];

    begin();
    for (int64_t ms = 0; ms < 1000; ms += 2) {
        unsigned route = (unsigned)test_random(&seed, UINT64_C(2) * NT_RECENT_STARTS);

        snprintf(url, sizeof(url), "/%c/%c/7", 'k' + route / 8, 'k' + route % 8);
        scene_request(&s, ms, 1, "1", url);
        scene_stop(&s, ms + 1, 1, "1", SCENE_HOSTING);
        nt_buf_printf(&expected, "[GET %.5s{n}] 1; ", url);
    }
    expect(nt_buf_text(&expected));
}
