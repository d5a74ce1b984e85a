/* A request's path, and a statement in each dialect. */
#include "lib/decode/normalize.h"
#include "tests/fuzz/fuzz.h"

FUZZ(normalize) {
    NT_CLEANUP(nt_buf_deinit) nt_buf once = {0};
    NT_CLEANUP(nt_buf_deinit) nt_buf twice = {0};

    nt_normalize_path(&once, input);
    nt_normalize_path(&twice, nt_buf_span(&once));
    REQUIRE(once.size <= NT_ROUTE_MAX);
    REQUIRE(!once.size || !memchr(once.data, '?', once.size));
    REQUIRE(nt_span_equal(nt_buf_span(&once), nt_buf_span(&twice)));
    for (nt_sql_dialect dialect = 0; dialect <= NT_SQL_UNKNOWN; dialect++) {
        nt_buf_clear(&once);
        nt_buf_clear(&twice);
        nt_normalize_statement(&once, input, dialect);
        nt_normalize_statement(&twice, nt_buf_span(&once), dialect);
        REQUIRE(once.size <= NT_STATEMENT_MAX);
        REQUIRE(nt_span_equal(nt_buf_span(&once), nt_buf_span(&twice)));
    }
}
