#include "daemon/process/budget.h"
#include "lib/base/clock.h"
#include "tests/unit/test.h"

#define RATE 1000

TEST(budget, saves_up_four_seconds_and_no_more) {
    struct budget budget;

    budget_init(&budget, RATE, false, 0);
    CHECK(budget_spend(&budget, RATE, 4000, NT_HOUR));
    CHECK(budget_spend(&budget, RATE, 1000, NT_HOUR + NT_SECOND));
    CHECK(!budget_spend(&budget, RATE, 1002, NT_HOUR + 2 * NT_SECOND));
    CHECK_INT(budget_burst_rate(&budget), 3001);
}

TEST(budget, a_retry_begins_with_one_second) {
    struct budget budget;

    budget_init(&budget, RATE, true, 0);
    CHECK(budget_spend(&budget, RATE, 1000, 0));
    CHECK(!budget_spend(&budget, RATE, 1, 0));
}
