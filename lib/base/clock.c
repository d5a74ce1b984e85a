#include "lib/base/clock.h"

#include <string.h>
#include <time.h>

#define TM_EPOCH_YEAR 1900

int64_t nt_time_from_ticks(int64_t ticks, int64_t frequency) {
    if (frequency == NT_SECOND)
        return nt_time_clamp(ticks);

    int64_t seconds = ticks / frequency;
    int64_t rest = ticks % frequency;
    int64_t scaled;

    if (seconds >= NT_TIME_MAX / NT_SECOND || seconds <= -NT_TIME_MAX / NT_SECOND)
        return seconds < 0 ? -NT_TIME_MAX : NT_TIME_MAX;
    if (__builtin_mul_overflow(rest, NT_SECOND, &scaled))
        return seconds * NT_SECOND + (int64_t)((double)rest / (double)frequency * 1e9);
    return seconds * NT_SECOND + scaled / frequency;
}

nt_date nt_date_from_utc(int64_t utc) {
    time_t seconds = (time_t)(utc / NT_SECOND - (utc % NT_SECOND < 0));
    struct tm tm = {0};

    gmtime_r(&seconds, &tm);
    return (nt_date){
        .year = tm.tm_year + TM_EPOCH_YEAR,
        .month = tm.tm_mon + 1,
        .day = tm.tm_mday,
        .weekday = tm.tm_wday,
        .hour = tm.tm_hour,
        .minute = tm.tm_min,
        .second = tm.tm_sec,
        .nanosecond = (int)nt_time_past(utc, NT_SECOND),
    };
}

bool nt_date_to_utc(const nt_date *date, int64_t *utc) {
    struct tm tm = {
        .tm_year = date->year - TM_EPOCH_YEAR,
        .tm_mon = date->month - 1,
        .tm_mday = date->day,
        .tm_hour = date->hour,
        .tm_min = date->minute,
        .tm_sec = date->second,
    };
    int64_t seconds = timegm(&tm);

    /* timegm() carries a field that is out of range into the next, which shows here. */
    if (tm.tm_mon != date->month - 1 || tm.tm_mday != date->day || tm.tm_hour != date->hour ||
        tm.tm_min != date->minute || date->nanosecond < 0 || date->nanosecond >= NT_SECOND)
        return false;
    if (seconds >= NT_TIME_MAX / NT_SECOND || seconds <= -NT_TIME_MAX / NT_SECOND)
        return false;
    *utc = seconds * NT_SECOND + date->nanosecond;
    return true;
}

static void store_digits(char *at, int width, int value) {
    for (; width--; value /= 10)
        at[width] = (char)('0' + value % 10);
}

char *nt_time_rfc3339(int64_t utc, char out[NT_RFC3339_SIZE]) {
    nt_date date = nt_date_from_utc(utc);

    memcpy(out, "YYYY-MM-DDThh:mm:ss.nnnnnnnnnZ", NT_RFC3339_SIZE);
    store_digits(out, 4, date.year);
    store_digits(out + 5, 2, date.month);
    store_digits(out + 8, 2, date.day);
    store_digits(out + 11, 2, date.hour);
    store_digits(out + 14, 2, date.minute);
    store_digits(out + 17, 2, date.second);
    store_digits(out + 20, 9, date.nanosecond);
    return out;
}
