/* The views that show samples: cpu and top. */
#include <jansson.h>
#include <stdio.h>

#include "lib/report/page.h"
#include "tests/unit/lib/report/fixture.h"
#include "tests/unit/lib/report/page-data.h"
#include "tests/unit/test.h"

#define PERIOD 50

enum {
    MAIN = 0x100,
    PRICE = 0x200,
    SIGN = 0x300,
    HASH = 0x400,
    DISPATCH = 0x500,
    WORKER = 0x600,
    WAIT = 0x700,
    STUB = 0x800,
};

/* This is the JSON that was read last, which lasts until the next is. */
static json_t *document;

static void begin_unsampled(const nt_view *view) {
    nt_report_init(&report, view, (nt_clock){0}, false);
    report.shared.stacks.fold = true;
    scene_init(&s, nt_analysis_consumer(&report.analysis));
    scene_attach(&s, 0, 0);
    scene_libraries(&s);
    scene_method(&s, MAIN, "Shop.Program", "Main");
    scene_method(&s, PRICE, "Shop.Cart", "Price");
    scene_method(&s, SIGN, "Shop.Tokens", "Sign");
    scene_method(&s, HASH, "Interop+Crypto", "Hash");
    scene_method(&s, DISPATCH, "System.Threading.ThreadPoolWorkQueue", "Dispatch");
    scene_method(&s, WORKER, "System.Threading.PortableThreadPool+WorkerThread",
                 "WorkerThreadStart");
    scene_method(&s, WAIT, "System.Threading.Monitor", "Wait");
}

static void begin(const nt_view *view) {
    begin_unsampled(view);
    scene_cpu_session(&s, 0, NT_RECORDER_SESSION_START);
}

/* Returns the process's part of the JSON. */
static json_t *json_of(const nt_view *view) {
    json_decref(document);
    document = json_loads(render(view, true), 0, NULL);
    return json_array_get(json_object_get(document, "processes"), 0);
}

/* Spells out these members of an object, or of each row of a list, as in "a 1, b 2". */
static const char *pick(json_t *rows, const char *const *keys) {
    nt_buf_clear(&out);
    for (size_t i = 0; i < (json_is_array(rows) ? json_array_size(rows) : 1); i++) {
        for (const char *const *key = keys; *key; key++) {
            json_t *value = json_object_get(json_array_get(rows, i) ?: rows, *key);

            CHECK(value);
            nt_buf_put_text(&out, key > keys ? " " : i ? ", " : "");
            if (json_is_number(value))
                nt_buf_printf(&out, "%g", json_number_value(value));
            else
                nt_buf_put_text(&out, json_string_value(value) ?: "-");
        }
    }
    return nt_buf_text(&out);
}

#define FIGURES(process, ...) pick(process, (const char *[]){__VA_ARGS__, NULL})
#define ROWS(process, list, ...) FIGURES(json_object_get(process, list), __VA_ARGS__)

/* Keeps these threads busy in one method. */
static void burn(int64_t from, int64_t until, uint64_t threads, uint64_t method) {
    for (int64_t ms = from; ms < until; ms += PERIOD)
        for (uint64_t tid = 1; tid <= threads; tid++)
            SCENE_CPU(&s, ms, tid, PERIOD, method, MAIN);
}

TEST(cpu_report, leads_from_native_code_and_the_kernel_to_the_application) {
    begin(&nt_view_cpu);
    SCENE_CPU(&s, 100, 1, 400, SCENE_CRYPTO, HASH, SIGN, MAIN, SCENE_RUNTIME, SCENE_LIBC);
    SCENE_CPU(&s, 200, 1, 100, SCENE_KERNEL, SCENE_LIBC, SCENE_CRYPTO, HASH, SIGN, MAIN);
    SCENE_CPU(&s, 300, 2, 250, PRICE, PRICE, MAIN, SCENE_RUNTIME, SCENE_LIBC);
    SCENE_CPU(&s, 400, 3, 150, SCENE_KERNEL, SCENE_LIBC, SCENE_JIT, SCENE_RUNTIME, SCENE_LIBC);
    SCENE_CPU(&s, 500, 4, 100, DISPATCH, WORKER, SCENE_RUNTIME, SCENE_LIBC);
    finish();

    json_t *cpu = json_of(&nt_view_cpu);
    CHECK_TEXT(FIGURES(cpu, "samples", "cpu_ms", "application_share", "gc_share", "jit_share",
                       "runtime_share", "native_share", "kernel_share", "counted_ms"),
               "5 1000 0.35 0 0.15 0 0.4 0.1 -");
    CHECK_TEXT(
        ROWS(cpu, "callers", "name", "ms", "part", "hottest_callee"),
        "Shop.Tokens.Sign 500 native libcrypto.so.3!sha256, Shop.Cart.Price 250 application -, "
        "[JIT] 150 jit vmlinux!clear_page, "
        "System.Threading.ThreadPoolWorkQueue.Dispatch 100 application -");
    CHECK_CONTAINS(ROWS(cpu, "methods", "method", "ms", "caller"),
                   "libcrypto.so.3!sha256 400 Shop.Tokens.Sign, ");
    CHECK_CONTAINS(ROWS(cpu, "inclusive", "method", "ms"), "Shop.Program.Main() 750, ");
    CHECK_CONTAINS(ROWS(cpu, "inclusive", "method", "ms"), "Shop.Cart.Price() 250, ");
    CHECK_CONTAINS(TEXT(cpu), "sha256 (in libcrypto.so.3)");
    CHECK_CONTAINS(ROWS(cpu, "threads", "thread", "ms", "name"),
                   "1 500 Shop.Tokens.Sign, 2 250 Shop.Cart.Price, 3 150 [JIT], ");
    end();
}

TEST(cpu_report, tells_the_collector_from_the_rest_of_the_runtime) {
    begin(&nt_view_cpu);
    SCENE_CPU(&s, 5, 1, 1, SCENE_RUNTIME, PRICE, MAIN);
    scene_suspend(&s, 10, 1, NT_SUSPEND_FOR_GC);
    SCENE_CPU(&s, 11, 1, 2, SCENE_KERNEL, SCENE_LIBC, SCENE_RUNTIME, PRICE, MAIN);
    SCENE_CPU(&s, 12, 7, 4, SCENE_RUNTIME, SCENE_LIBC);
    SCENE_CPU(&s, 13, 2, 8, SCENE_CRYPTO, HASH, SIGN, MAIN, SCENE_RUNTIME);
    SCENE_CPU(&s, 14, 3, 16, SCENE_JIT, SCENE_RUNTIME, SCENE_LIBC);
    scene_gc_start(&s, 15, 1, 2, NT_GC_BACKGROUND);
    scene_restart(&s, 20, 1);
    SCENE_CPU(&s, 21, 8, 32, SCENE_RUNTIME, SCENE_LIBC);
    SCENE_CPU(&s, 22, 1, 64, SCENE_RUNTIME, STUB);
    scene_gc_stop(&s, 30, 1);
    SCENE_CPU(&s, 31, 8, 128, SCENE_RUNTIME, SCENE_LIBC);

    /* The sampler's suspensions are not the collector's. */
    scene_suspend(&s, 40, 9, 0);
    SCENE_CPU(&s, 41, 9, 256, SCENE_RUNTIME, SCENE_LIBC);
    scene_restart(&s, 42, 9);
    finish();

    json_t *cpu = json_of(&nt_view_cpu);
    CHECK_TEXT(ROWS(cpu, "callers", "name", "ms", "part"),
               "[runtime] 448 runtime, [GC] 36 gc, [JIT] 16 jit, Shop.Tokens.Sign 8 native, "
               "Shop.Cart.Price 3 gc");
    CHECK_INT((int)(json_number_value(json_object_get(cpu, "gc_share")) * 511 + 0.5), 2 + 4 + 32);
    end();
}

TEST(cpu_report, does_not_blame_the_application_for_a_sample_without_frames) {
    begin(&nt_view_cpu);
    SCENE_CPU(&s, 100, 1, 300, NT_ADDRESS_CUT);
    SCENE_CPU(&s, 200, 1, 150, SCENE_KERNEL, NT_ADDRESS_CUT);
    SCENE_CPU(&s, 300, 1, 50, STUB, NT_ADDRESS_CUT);
    finish();

    json_t *cpu = json_of(&nt_view_cpu);
    CHECK_TEXT(FIGURES(cpu, "application_share", "kernel_share", "unknown_share"), "0.1 0.3 0.6");
    CHECK_TEXT(ROWS(cpu, "callers", "name", "part"),
               "[unknown] unknown, [kernel] kernel, [unnamed] application");
    CHECK_CONTAINS(TEXT(cpu), "UNKNOWN");
    CHECK_CONTAINS(TEXT(cpu), "no frame at all: 60");
    end();
}

TEST(cpu_report, the_mark_of_a_cut_stack_is_no_method) {
    begin(&nt_view_cpu);
    SCENE_CPU(&s, 100, 1, 300, NT_ADDRESS_CUT);
    SCENE_CPU(&s, 200, 1, 100, PRICE, NT_ADDRESS_CUT);
    finish();

    json_t *cpu = json_of(&nt_view_cpu);
    CHECK_TEXT(ROWS(cpu, "inclusive", "name", "ms"), "Shop.Cart.Price 100");
    CHECK_TEXT(ROWS(cpu, "methods", "name", "ms"), "[unknown] 300, Shop.Cart.Price 100");
    CHECK(!strstr(TEXT(cpu), NT_FRAME_CUT));
    end();
}

TEST(cpu_report, places_a_burn_in_time_however_long_the_range) {
    begin(&nt_view_cpu);
    burn(2 * SECONDS, 4 * SECONDS, 1, PRICE);
    burn(61 * SECONDS, 66 * SECONDS, 2, SIGN);
    scene_usage(&s, 100 * SECONDS, 0);
    finish();
    CHECK_TEXT(ROWS(json_of(&nt_view_cpu), "over_time", "cpu_share", "name"),
               "0.2 Shop.Cart.Price, 0 -, 0 -, 0 -, 0 -, 0 -, 1 Shop.Tokens.Sign, 0 -, 0 -, 0 -");
    end();
}

TEST(cpu_report, compares_with_the_kernel_only_where_both_were_counting) {
    begin_unsampled(&nt_view_cpu);
    scene_usage(&s, 1 * SECONDS, 0);
    scene_cpu_session(&s, 5 * SECONDS, NT_RECORDER_SESSION_START);
    scene_usage(&s, 10 * SECONDS, 4000);
    burn(10 * SECONDS, 15 * SECONDS, 1, PRICE);
    scene_usage(&s, 20 * SECONDS, 9000);
    burn(20 * SECONDS, 21 * SECONDS, 1, PRICE);
    finish();
    CHECK_TEXT(FIGURES(json_of(&nt_view_cpu), "recorded", "cpu_ms", "counted_ms", "sampled_share"),
               "partly 6000 9000 1");
    CHECK(!strstr(TEXT(cpu), "the kernel counted"));
    end();
}

TEST(cpu_report, says_what_the_samples_miss) {
    begin(&nt_view_cpu);
    scene_recorder_event(&s, 0,
                         (nt_recorder_event){.kind = NT_RECORDER_UNSUPPORTED,
                                             .feature = NT_FEATURE_KERNEL_CPU,
                                             .reason = "it is forbidden",
                                             .action = "Allow it."});
    scene_usage(&s, 1 * SECONDS, 0);
    burn(1 * SECONDS, 3 * SECONDS, 1, PRICE);
    scene_usage(&s, 10 * SECONDS, 8000);
    finish();
    CHECK_TEXT(FIGURES(json_of(&nt_view_cpu), "sampled_share", "kernel_share"), "0.25 -");
    CHECK_CONTAINS(TEXT(cpu), "add up to 2 s where the kernel counted 8 s");
    CHECK_CONTAINS(TEXT(cpu),
                   "time in the kernel was not sampled, because it is forbidden. Allow it.");
    end();
}

TEST(cpu_report, tells_idle_from_not_recorded) {
    begin(&nt_view_cpu);
    scene_usage(&s, 10 * SECONDS, 0);
    finish();
    CHECK_TEXT(FIGURES(json_of(&nt_view_cpu), "recorded", "cpu_ms"), "yes 0");
    CHECK_CONTAINS(TEXT(cpu), "No sample found a running thread in Orders");
    end();

    begin_unsampled(&nt_view_cpu);
    scene_recorder_event(&s, 0,
                         (nt_recorder_event){.kind = NT_RECORDER_UNSUPPORTED,
                                             .feature = NT_FEATURE_CPU,
                                             .reason = "it is forbidden",
                                             .action = "Allow it."});
    scene_usage(&s, 10 * SECONDS, 0);
    finish();
    CHECK_TEXT(FIGURES(json_of(&nt_view_cpu), "recorded", "cpu_ms"), "no -");
    CHECK_CONTAINS(TEXT(cpu), "CPU samples were not recorded, because it is forbidden. Allow it.");
    end();
}

TEST(cpu_report, a_spike_in_a_busy_service_is_a_finding_of_its_own) {
    begin(&nt_view_overview);
    burn(10 * SECONDS, 40 * SECONDS, 1, PRICE);
    burn(40 * SECONDS, 43 * SECONDS, 4, SIGN);
    burn(43 * SECONDS, 50 * SECONDS, 1, PRICE);

    /* One busy second is no episode. */
    burn(70 * SECONDS, 71 * SECONDS, 4, SIGN);
    scene_suspend(&s, 80 * SECONDS, 1, NT_SUSPEND_FOR_GC);
    for (int64_t ms = 80 * SECONDS; ms < 82 * SECONDS; ms += PERIOD)
        SCENE_CPU(&s, ms, 1, PERIOD, SCENE_RUNTIME, PRICE, MAIN);
    scene_restart(&s, 82 * SECONDS, 1);
    finish();

    const char *findings = ROWS(json_of(&nt_view_overview), "findings", "time", "kind", "text");
    CHECK_CONTAINS(findings, "00:00:10.000000000Z cpu Used 30 s of CPU");
    CHECK_CONTAINS(findings, "00:00:40.000000000Z cpu Used 12 s of CPU within 2.95 s, "
                             "100% for Shop.Tokens.Sign, ");
    CHECK_CONTAINS(findings, "00:00:43.000000000Z cpu Used 7 s of CPU");
    CHECK_CONTAINS(findings, "100% of it in the GC; 100% for Shop.Cart.Price");
    CHECK(!strstr(findings, "00:01:10"));
    end();
}

TEST(cpu_report, an_episodes_time_includes_its_lulls_and_nothing_around_it) {
    begin(&nt_view_overview);
    burn(8 * SECONDS, 8 * SECONDS + 300, 1, PRICE);
    burn(10 * SECONDS, 13 * SECONDS, 1, PRICE);
    burn(13 * SECONDS, 13 * SECONDS + 400, 1, PRICE);
    burn(14 * SECONDS, 17 * SECONDS, 1, PRICE);
    burn(17 * SECONDS, 17 * SECONDS + 200, 1, PRICE);
    finish();
    CHECK_CONTAINS(TEXT(overview), "Used 6.4 s of CPU within 6.95 s");
    end();
}

TEST(cpu_report, an_episode_ends_when_another_method_takes_over_for_good) {
    begin(&nt_view_overview);
    burn(10 * SECONDS, 14 * SECONDS, 1, PRICE);
    burn(14 * SECONDS, 15 * SECONDS, 1, SIGN);
    burn(15 * SECONDS, 20 * SECONDS, 1, PRICE);
    burn(20 * SECONDS, 22 * SECONDS, 1, SIGN);
    burn(22 * SECONDS, 25 * SECONDS, 1, PRICE);

    /* These only take turns. */
    for (int64_t i = 0; i < 9; i++)
        burn((60 + i) * SECONDS, (61 + i) * SECONDS, 1, (uint64_t[]){PRICE, SIGN, MAIN}[i % 3]);
    finish();

    const char *findings = ROWS(json_of(&nt_view_overview), "findings", "text");
    CHECK_CONTAINS(findings, "Used 10 s of CPU within 9.95 s, 90% for Shop.Cart.Price, "
                             "Used 2 s of CPU within 1.95 s, 100% for Shop.Tokens.Sign, "
                             "Used 3 s of CPU within 2.95 s, 100% for Shop.Cart.Price, "
                             "Used 9 s of CPU");
    CHECK(!strstr(TEXT(overview), "no frame at all"));
    end();
}

TEST(cpu_report, top_shows_cpu_samples_only_of_another_tools_trace) {
    begin(&nt_view_top);
    burn(0, 500, 1, PRICE);
    finish();

    json_t *top = json_of(&nt_view_top);
    CHECK_TEXT(FIGURES(top, "recorded"), "no");
    end();

    nt_report_init(&report, &nt_view_top, (nt_clock){0}, false);
    scene_init(&s, nt_analysis_consumer(&report.analysis));
    scene_method(&s, PRICE, "Shop.Cart", "Price");
    burn(0, 500, 1, PRICE);
    finish();
    top = json_of(&nt_view_top);
    CHECK_TEXT(FIGURES(top, "recorded", "sampler", "samples", "thread_ms"), "yes kernel 10 500");
    CHECK_TEXT(ROWS(top, "methods", "name", "self_ms"), "Shop.Cart.Price 500");
    end();

    begin(&nt_view_top);
    burn(0, 500, 1, PRICE);
    s.stack = scene_stack(SIGN, MAIN);
    scene_sample(&s, 600, 1);
    finish();
    top = json_of(&nt_view_top);
    CHECK_TEXT(FIGURES(top, "sampler", "samples", "thread_ms"), "runtime 1 1");
    CHECK_TEXT(ROWS(top, "methods", "name"), "Shop.Tokens.Sign");
    end();
}

static void wait_sample(int64_t ms, uint64_t tid, const uint64_t *frames) {
    s.stack = scene_stack_of(frames);
    nt_buf_put_u32(&s.payload, NT_SAMPLE_MANAGED - 1);
    scene_event(&s, ms, tid, NT_NAME_SAMPLER, NT_SAMPLER_SAMPLE, "");
}

TEST(cpu_report, top_puts_idle_threads_aside_but_not_blocked_work) {
    begin(&nt_view_top);
    for (int64_t ms = 1; ms <= 100; ms++) {
        wait_sample(ms, 1, (uint64_t[]){STUB, WAIT, MAIN, 0});
        wait_sample(ms, 2,
                    ms <= 70 ? (uint64_t[]){WAIT, WORKER, 0}
                             : (uint64_t[]){HASH, SIGN, DISPATCH, WORKER, 0});
        wait_sample(ms, 3, (uint64_t[]){WAIT, PRICE, DISPATCH, WORKER, 0});
        wait_sample(ms, 4, (uint64_t[]){ms <= 40 ? WAIT : HASH, SIGN, 0});
        wait_sample(ms, 5, (uint64_t[]){HASH, MAIN, 0});
        wait_sample(ms, 6, (uint64_t[]){HASH, WORKER, 0});
    }
    finish();

    json_t *top = json_of(&nt_view_top);
    CHECK_TEXT(FIGURES(top, "thread_ms", "idle_ms"), "600 170");
    CHECK_TEXT(ROWS(top, "idle", "idle_ms", "caller"),
               "100 Shop.Program.Main, 70 System.Threading.Monitor.Wait");
    CHECK_TEXT(ROWS(top, "methods", "name", "self_ms"),
               "Interop.Crypto.Hash 290, System.Threading.Monitor.Wait 210, [unnamed] 100");
    CHECK_TEXT(ROWS(top, "active_methods", "name", "self_ms"),
               "Interop.Crypto.Hash 290, System.Threading.Monitor.Wait 140");
    end();
}

TEST(cpu_report, lost_samples_count_in_every_range_that_they_may_be_of) {
    for (int64_t until = 5; until <= 25; until += 10) {
        nt_report_init(&report, &nt_view_overview, (nt_clock){0}, false);
        report.analysis.range.until = until * NT_SECOND;
        scene_init(&s, nt_analysis_consumer(&report.analysis));
        scene_attach(&s, 0, 0);
        scene_cpu_session(&s, 0, NT_RECORDER_SESSION_START);
        scene_recorder_event(&s, 20 * SECONDS,
                             (nt_recorder_event){.kind = NT_RECORDER_SAMPLES_LOST,
                                                 .since = 10 * NT_SECOND,
                                                 .until = 20 * NT_SECOND,
                                                 .count = 7});
        finish();
        CHECK_TEXT(FIGURES(json_of(&nt_view_cpu), "lost_samples", "lost"),
                   until > 10 ? "7 0" : "0 0");
        CHECK_CONTAINS(TEXT(cpu), until > 10 ? "7 CPU samples were lost" : "No sample found");
        CHECK(until < 10 || !strstr(TEXT(cpu), "No sample found"));
        CHECK_CONTAINS(TEXT(gc), "None happened");
        end();
    }
}

TEST(cpu_report, a_page_gives_up_detail_to_stay_within_its_size) {
    nt_page page = {"web", 10, .look = &look};

    begin(&nt_view_overview);
    CHECK_INT(nt_page_prepare(&page, &report), 0);
    for (uint32_t tenth = 0, chance = 1; tenth < 600; tenth++) {
        int64_t ms = 10 * SECONDS + 100 * (int64_t)tenth;

        chance = chance * 1103515245 + 12345;
        burn(ms, ms + 100, 1, chance >> 31 ? PRICE : SIGN);
    }
    finish();
    nt_buf_clear(&out);
    CHECK_INT(nt_page_render(&out, &page, &report), 0);
    page.size_max = out.size - 1;
    CHECK_CONTAINS(page_unpack(&out), "\"reduced\":\"\"");
    CHECK_CONTAINS(nt_buf_text(&out), "\"step\":100,");

    nt_buf_clear(&out);
    CHECK_INT(nt_page_render(&out, &page, &report), 0);
    CHECK(out.size <= page.size_max);
    CHECK_CONTAINS(page_unpack(&out), "\"reduced\":\"To stay small");
    CHECK(!strstr(nt_buf_text(&out), "\"step\":100,"));
    end();
}
