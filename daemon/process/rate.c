#include "daemon/process/rate.h"

/* This much may be saved up, for a burst or for a backlog after a stall. */
#define BURST_SECONDS 4

void rate_limit_init(struct rate_limit *limit, bool retry, int64_t time) {
    *limit = (struct rate_limit){
        .bucket.full_at = retry ? time + (BURST_SECONDS - 1) * NT_SECOND : time,
        .burst_began = time,
    };
}

bool rate_limit_spend(struct rate_limit *limit, uint64_t rate, size_t bytes, int64_t time) {
    if (nt_bucket_is_full(&limit->bucket, time))
        rate_limit_init(limit, false, time);
    limit->burst_bytes += bytes;
    limit->spent_at = time;
    return nt_bucket_take(&limit->bucket, time, bytes, rate,
                          NT_MIN(rate, INT32_MAX) * BURST_SECONDS);
}

int64_t rate_limit_burst_rate(const struct rate_limit *limit) {
    int64_t duration = NT_MAX(limit->spent_at - limit->burst_began, NT_MILLISECOND);

    return (int64_t)((double)limit->burst_bytes * (double)NT_SECOND / (double)duration);
}
