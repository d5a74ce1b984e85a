#include "lib/decode/normalize.h"
#include "tests/unit/test.h"

/* The dialects, and after them one more that stands for a path. */
#define PATH (NT_SQL_UNKNOWN + 1)

static void normalize(nt_buf *out, nt_span text, int kind) {
    if (kind == PATH)
        nt_normalize_path(out, text);
    else
        nt_normalize_statement(out, text, (nt_sql_dialect)kind);
}

/* Checks what holds for any input, and that the result is `expected` unless that is NULL. */
static void check(int kind, const char *text, const char *expected) {
    NT_CLEANUP(nt_buf_deinit) nt_buf once = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf twice = {0};

    normalize(&once, nt_span_of(text), kind);
    normalize(&twice, nt_buf_span(&once), kind);
    if (expected)
        CHECK_TEXT(nt_buf_text(&once), expected);
    CHECK_TEXT(nt_buf_text(&twice), nt_buf_text(&once));
    CHECK(once.size <= (kind == PATH ? NT_ROUTE_MAX : NT_STATEMENT_MAX));
}

TEST(normalize, a_path_loses_its_query_and_its_ids) {
    static const char *const cases[][2] = {
        {"/orders/42?token=secret", "/orders/{n}"},
        {"/orders/42/items/7/#top", "/orders/{n}/items/{n}/"},
        {"/days/2024-02-29/hosts/10.0.0.1", "/days/{n}/hosts/{n}"},
        {"/carts/3F2504E0-4f89-11d3-9a0c-0305e82c3301", "/carts/{guid}"},
        {"/blobs/d41d8cd98f00b204e9800998ecf8427e.json", "/blobs/{hash}.json"},
        {"/users/ann@example.org/ann%40example.org", "/users/{email}/{email}"},
        {"/img/42.png", "/img/{n}.png"},
        {"/invoices/INV-20417", "/invoices/{id}"},
        {"/ulid/01ARZ3NDEKTSV4RRFFQ69G5FAV", "/ulid/{id}"},
        {"/reset/qZxTbKwPmRvLcYhNdGsA", "/reset/{id}"},
        {"/cart;session=abc/People('ann')", "/{id}/{id}"},
        {"/%8F%A3%91%B2%C7/%D0%B0-20417/%D0%B0%40b", "/{id}/{n}/{email}"},
        {"?only=query", ""},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++)
        check(PATH, cases[i][0], cases[i][1]);
}

TEST(normalize, the_fixed_segments_of_a_path_stay) {
    static const char *const cases[] = {
        "",
        "/",
        "//a//",
        "/api/v2/oauth2/sha256/feed",
        "/%D0%BA%D0%B0%D1%82%D0%B0%D0%BB%D0%BE%D0%B3/%E5%95%86%E5%93%81/r%C3%A9sum%C3%A9.pdf",
        "/api/v1.0/favicon.ico",
        "/.well-known/openid-configuration",
        "/shop.v1.OrderService/GetCustomerOrdersByStatus",
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++)
        check(PATH, cases[i], cases[i]);
}

TEST(normalize, a_statement_loses_its_literals_and_comments) {
    static const struct {
        nt_sql_dialect dialect;
        const char *statement, *shape;
    } cases[] = {
        {NT_SQL_POSTGRES, " SELECT a1,\n\t\"b'2\" FROM t WHERE c = 'it''s' AND d > 1.5e-3 ",
         "SELECT a1, \"b'2\" FROM t WHERE c = ? AND d > ?"},
        {NT_SQL_POSTGRES, "SELECT/* a /* nested */ 'b */1 -- ann's\n, $1::int, @p_0",
         "SELECT ? , $1::int, @p_0"},
        {NT_SQL_POSTGRES, "SELECT E'a\\'b', 'c\\', $$d'$$, $x$ $$ e $x$, x'1F'",
         "SELECT ?, ?, ?, ?, ?"},
        {NT_SQL_POSTGRES, "SELECT a[1:2], ARRAY['x', 'y'], b['key']",
         "SELECT a[?:?], ARRAY[?], b[?]"},
        {NT_SQL_POSTGRES, "a IN (1, -2, $3) AND b in (SELECT 4)", "a IN (?) AND b in (SELECT ?)"},
        {NT_SQL_POSTGRES, "INSERT INTO t VALUES (1, 'a'), (@p2, NULL), (now(), 3)",
         "INSERT INTO t VALUES (?), (now(), ?)"},
        {NT_SQL_POSTGRES, "SELECT 'never closed", "SELECT ?"},
        {NT_SQL_SERVER, "UPDATE [it's]]1] SET a = N'x\\', b = 0xFF, c = $12.50 WHERE d = @id",
         "UPDATE [it's]]1] SET a = ?, b = ?, c = $? WHERE d = @id"},
        {NT_SQL_SERVER, "dbo.ReadInvoice2", "dbo.ReadInvoice2"},
        {NT_SQL_UNKNOWN, "SELECT \"o\".\"Id\", `a`, [c] FROM \"t\" WHERE b = \"ann\"",
         "SELECT \"o\".\"Id\", `a`, [c] FROM \"t\" WHERE b = ?"},
        {NT_SQL_UNKNOWN, "SELECT 'a\\', 'secret'", "SELECT ?"},
    };

    for (size_t i = 0; i < NT_COUNT(cases); i++)
        check((int)cases[i].dialect, cases[i].statement, cases[i].shape);
}

TEST(normalize, a_long_result_is_cut_and_a_long_list_is_not) {
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf out = {0};

    nt_buf_put_text(&text, "a IN (0");
    for (int i = 0; i < 10000; i++)
        nt_buf_printf(&text, ", %d", i);
    nt_normalize_statement(&out, nt_buf_span(&text), NT_SQL_POSTGRES);
    CHECK(nt_span_ends_with(nt_buf_span(&out), " ..."));
    nt_buf_put_text(&text, ") AND b");
    check(NT_SQL_POSTGRES, nt_buf_text(&text), "a IN (?) AND b");
}

TEST(normalize, any_result_is_bounded_and_stays_as_it_is) {
    static const char *const parts[] = {
        "/",  "/",  ".",    " ", "a", "e",   "N", "1",      "'",     "\"",
        "$",  "@",  ":",    "-", "*", "(",   ")", "[",      "]",     ",",
        "\\", "\n", " in ", "?", "`", "%40", "=", "VALUES", "array", ".png",
    };
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    uint64_t seed = 1;

    for (int round = 0; round < 20000; round++) {
        nt_buf_clear(&text);
        for (uint64_t left = test_random(&seed, round % 200 ? 12 : 4000); left; left--)
            nt_buf_put_text(&text, parts[test_random(&seed, NT_COUNT(parts))]);
        for (int kind = 0; kind <= PATH; kind++)
            check(kind, nt_buf_text(&text), NULL);
    }
}
