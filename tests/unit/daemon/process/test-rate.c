#include "daemon/process/rate.h"
#include "lib/base/clock.h"
#include "tests/unit/test.h"

#define RATE 1000

TEST(rate_limit, saves_up_four_seconds_and_no_more) {
    struct rate_limit limit;

    rate_limit_init(&limit, false, 0);
    CHECK(rate_limit_spend(&limit, RATE, 4000, NT_HOUR));
    CHECK(rate_limit_spend(&limit, RATE, 1000, NT_HOUR + NT_SECOND));
    CHECK(!rate_limit_spend(&limit, RATE, 1002, NT_HOUR + 2 * NT_SECOND));
    CHECK_INT(rate_limit_burst_rate(&limit), 3001);
}

TEST(rate_limit, a_retry_begins_with_one_second) {
    struct rate_limit limit;

    rate_limit_init(&limit, true, 0);
    CHECK(rate_limit_spend(&limit, RATE, 1000, 0));
    CHECK(!rate_limit_spend(&limit, RATE, 1, 0));
}
