#include "lib/store/summary.h"
#include "tests/unit/test.h"

TEST(summary, a_line_tells_zero_from_not_recorded) {
    NT_CLEANUP(nt_buf_deinit) nt_buf line = {0};
    nt_summary_label labels[] = {{"env", "prod"}, {"team", "a\"b"}};
    nt_summary_source source = {nt_stem_make("web", 0, 7), "ab", labels, NT_COUNT(labels)};
    nt_summary_row row = {
        .time = 19 * NT_SECOND,
        .labels[NT_PROCESS_SERVICE] = "two\nlines",
        .coverage = {[NT_SUMMARY_GC] = NT_COVERAGE_FULL, [NT_SUMMARY_LOCKS] = NT_COVERAGE_PARTIAL},
        .processes = 1,
        .lost_events = UINT64_MAX,
        .gc_pause = 12050999,
        .exceptions = 5,
    };

    nt_summary_format(&line, &source, &row);
    CHECK_TEXT(nt_buf_text(&line),
               "{\"version\":1,\"time\":\"1970-01-01T00:00:10Z\",\"host\":\"web\","
               "\"machine_id\":\"ab\",\"sequence\":7,\"trace_key\":\"traces/date=1970-01-01/"
               "host=web/machine=ab/web-19700101T000000Z-000007.nettrace.zst\","
               "\"labels\":{\"env\":\"prod\",\"team\":\"a\\\"b\"},\"service\":\"two\\nlines\","
               "\"processes\":1,\"events\":0,\"lost_events\":9223372036854775807,"
               "\"discarded_events\":0,\"late_events\":0,\"gc_count\":0,\"gc_gen2_count\":0,"
               "\"gc_pause_ms\":12.050,\"gc_pause_max_ms\":0.000,\"heap_bytes\":null,"
               "\"exceptions\":null,\"lock_waits\":0,\"lock_wait_ms\":0.000,"
               "\"lock_wait_max_ms\":0.000,\"starvations\":null,\"cpu_ms\":null,\"rss_bytes\":null,"
               "\"throttled_ms\":null,\"large_heap_bytes\":null,"
               "\"attached_ms\":0.000,\"requests\":null,\"requests_failed\":null,"
               "\"requests_ms\":null,\"requests_recorded_ms\":null,\"calls_recorded_ms\":null,"
               "\"cpu_sampled_ms\":null,\"cpu_methods\":[],"
               "\"cpu_methods_ms\":[],\"partly_recorded\":[\"locks\"]}\n");
}
