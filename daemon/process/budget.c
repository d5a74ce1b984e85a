#include "daemon/process/budget.h"

#include "lib/base/clock.h"
#include "lib/base/macros.h"

/* This much may be saved up, for a burst or for a backlog after a stall. */
#define BURST_SECONDS 4

static int64_t worth(uint64_t rate, int64_t seconds) {
    return (int64_t)NT_MIN(rate, (uint64_t)INT32_MAX) * seconds;
}

void budget_init(struct budget *budget, uint64_t rate, bool retry, int64_t time) {
    *budget = (struct budget){
        .credit = worth(rate, retry ? 1 : BURST_SECONDS),
        .credited = time,
        .burst_began = time,
    };
}

bool budget_spend(struct budget *budget, uint64_t rate, size_t bytes, int64_t time) {
    double earned = (double)rate * (double)(time - budget->credited) / NT_SECOND;
    int64_t full = worth(rate, BURST_SECONDS);

    budget->credited = time;
    budget->credit += (int64_t)NT_MIN(earned, (double)full);
    if (budget->credit >= full)
        budget_init(budget, rate, false, time);
    budget->credit -= (int64_t)bytes;
    budget->burst_bytes += bytes;
    return budget->credit >= 0;
}

int64_t budget_burst_rate(const struct budget *budget) {
    int64_t duration = NT_MAX(budget->credited - budget->burst_began, NT_MILLISECOND);

    return (int64_t)((double)budget->burst_bytes * (double)NT_SECOND / (double)duration);
}
