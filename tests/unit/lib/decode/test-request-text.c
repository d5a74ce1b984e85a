#include "lib/base/text.h"
#include "lib/decode/request-text.h"
#include "lib/decode/table.h"
#include "tests/unit/test.h"

#define SQL_CLIENT "Microsoft.Data.SqlClient.EventSource"
#define TEXTS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define METADATA(source, event, list)                                                              \
    ((nt_metadata){.provider = (source), .name = (event), .fields = LIST(list)})

static const nt_request_privacy usual = {NT_TEXT_NORMALIZE, NT_TEXT_NORMALIZE};

/* A "#" stands for the count of an array, which has as many pairs as follow it. */
static void put_texts(nt_buf *out, const char *const *texts) {
    for (; *texts; texts++) {
        size_t left = 0;

        while (texts[left + 1])
            left++;
        if (strcmp(*texts, "#") == 0)
            nt_buf_put_u16(out, (uint16_t)(left / 2));
        else
            nt_text_to_utf16(out, nt_span_of(*texts));
    }
}

static void check(nt_metadata metadata, nt_request_privacy privacy, const char *const *from,
                  const char *const *to) {
    NT_CLEANUP(nt_buf_deinit) nt_buf payload = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf expected = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};

    put_texts(&payload, from);
    put_texts(&expected, to);
    CHECK(nt_request_text_applies(&metadata, privacy));
    nt_request_text_apply(&out, &metadata, nt_buf_span(&payload), privacy);
    CHECK_BYTES(nt_buf_span(&out), nt_buf_span(&expected));
}

TEST(request_text, a_path_is_normalized_dropped_or_kept) {
    static const nt_field fields[] = {TEXT("method"), TEXT("path")};
    nt_metadata start = METADATA("Microsoft.AspNetCore.Hosting", "RequestStart", fields);

    check(start, usual, TEXTS("GET", "/orders/7"), TEXTS("GET", "/orders/{n}"));
    check(start, (nt_request_privacy){.paths = NT_TEXT_DROP}, TEXTS("GET", "/a"), TEXTS("GET", ""));
    CHECK(!nt_request_text_applies(&start, (nt_request_privacy){.statements = NT_TEXT_DROP}));
    CHECK(!nt_request_text_applies(&METADATA("Acme", "RequestStart", fields), usual));
}

TEST(request_text, what_does_not_fit_its_layout_becomes_zeros) {
    static const nt_field fields[] = {TEXT("sql")};
    static const nt_field renamed[] = {TEXT("text")};

    check(METADATA("Npgsql.Sql", "CommandStart", fields), usual, TEXTS("", "x"), TEXTS("", "", ""));
    check(METADATA("Npgsql.Sql", "CommandStart", renamed), usual, TEXTS("x"), TEXTS("", ""));
}

TEST(request_text, sql_clients_messages_lose_their_copy_of_the_statement) {
    static const nt_field begin[] = {TEXT("commandText"), TEXT("message")};
    static const nt_field trace[] = {TEXT("message")};

    check(METADATA(SQL_CLIENT, "BeginExecute", begin), usual,
          TEXTS("SELECT [1], 2", "it is SELECT 2"), TEXTS("SELECT [1], ?", ""));
    check(METADATA(SQL_CLIENT, "Trace", trace), usual, TEXTS("Id 1, Command Text 'SELECT 2'"),
          TEXTS("Id 1, "));
}

TEST(request_text, a_connection_string_loses_who_connects) {
    static const nt_field fields[] = {TEXT("tags")};

    check(METADATA(NT_NAME_METRICS, "HistogramValuePublished", fields), usual,
          TEXTS("pool.name=Host=a,b;Username=ann,server.port=5432"),
          TEXTS("pool.name=Host=a,b;Username=,server.port=5432"));
}

TEST(request_text, diagnostic_sources_pairs_are_known_by_their_keys) {
    check((nt_metadata){.provider = "Microsoft-Diagnostics-DiagnosticSource", .name = "Event"},
          usual,
          TEXTS("s", "e", "#", "Id", "Path", "Path", "/7", "QueryString", "?a", "CommandText",
                "SELECT 7", "ConnectionString", "User ID=ann; Password='a;b',c;Host=h"),
          TEXTS("s", "e", "#", "Id", "Path", "Path", "/{n}", "QueryString", "", "CommandText",
                "SELECT ?", "ConnectionString", "User ID=; Password=;Host=h"));
}
