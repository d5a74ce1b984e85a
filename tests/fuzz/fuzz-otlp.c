/* Any bytes as an OTLP receiver's answer, as a file of headers, and as a destination's state. */
#include "lib/otlp/http.h"
#include "lib/otlp/incidents.h"
#include "tests/fuzz/fuzz.h"

static void read_answer(nt_span input, bool success) {
    nt_otlp_answer answer;
    bool readable = nt_otlp_parse_answer(input, success, &answer);

    REQUIRE(answer.rejected <= INT64_MAX && (!answer.rejected || (readable && success)));
    REQUIRE(!answer.message.size ||
            (readable && answer.message.data >= input.data &&
             answer.message.data + answer.message.size <= input.data + input.size));
}

static void read_headers(nt_span input) {
    NT_CLEANUP(nt_strings_deinit) nt_strings headers = {0};
    nt_error error = {""};

    if (nt_otlp_parse_headers(input, &headers, &error) < 0) {
        REQUIRE(*error.message);
        return;
    }
    REQUIRE(headers.count % 2 == 0 && headers.count / 2 <= NT_OTLP_HEADERS_MAX);
    for (size_t i = 0; i < headers.count; i++)
        REQUIRE(*headers.items[i] && !strpbrk(headers.items[i], i % 2 ? "\r\n" : "\r\n: "));
}

static void read_state(nt_span input) {
    NT_CLEANUP(nt_otlp_outbox_deinit) nt_otlp_outbox outbox = {0};
    NT_CLEANUP(nt_otlp_metrics_deinit) nt_otlp_metrics metrics;
    NT_CLEANUP(nt_otlp_incidents_deinit) nt_otlp_incidents incidents = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf saved = {0};
    nt_cursor cursor = nt_cursor_over(input.data, input.size);

    nt_otlp_metrics_init(&metrics, NULL, &outbox);
    REQUIRE(nt_otlp_incidents_load(&incidents, &cursor) == 0);
    REQUIRE(nt_otlp_metrics_load(&metrics, &cursor) == 0);
    if (cursor.failed)
        return;
    nt_otlp_incidents_save(&incidents, &saved);
    nt_otlp_metrics_save(&metrics, &saved);
    REQUIRE(saved.size <= input.size);
}

FUZZ(otlp) {
    read_answer(input, true);
    read_answer(input, false);
    read_headers(input);
    read_state(input);
}
