#include "cli/when.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "lib/base/units.h"
#include "os/now.h"

#define TEXT_SIZE 128

/* A date and a time of day as typed. Unless it is `dated`, resolve() has to choose the day. */
struct reading {
    nt_date date;
    bool dated;
    bool named_day;
    int days; /* after today, for a named day */
    bool zoned;
    int64_t zone; /* ahead of UTC */
    bool ends_range;
};

static void skip_spaces(const char **at) {
    *at += strspn(*at, " \t");
}

static bool take_word(const char **at, const char *word) {
    if (strncasecmp(*at, word, strlen(word)) != 0)
        return false;
    *at += strlen(word);
    return true;
}

static bool take_number(const char **at, int least_digits, int most_digits, int *number) {
    int digits = 0;

    for (*number = 0; digits < most_digits && isdigit((unsigned char)**at); digits++)
        *number = *number * 10 + (*(*at)++ - '0');
    return digits >= least_digits;
}

static bool take_fraction(const char **at, int *nanosecond) {
    if (!take_word(at, ".") && !take_word(at, ","))
        return true;
    if (!isdigit((unsigned char)**at))
        return false;
    for (int unit = (int)NT_SECOND / 10; isdigit((unsigned char)**at); unit /= 10)
        *nanosecond += unit * (*(*at)++ - '0');
    return true;
}

static void take_day(const char **at, struct reading *reading) {
    nt_date *date = &reading->date;
    const char *ahead = *at;

    if (take_word(at, "yesterday")) {
        reading->named_day = true;
        reading->days = -1;
    } else if (take_word(at, "today")) {
        reading->named_day = true;
    } else if (take_number(&ahead, 4, 4, &date->year) && take_word(&ahead, "-") &&
               take_number(&ahead, 1, 2, &date->month) && take_word(&ahead, "-") &&
               take_number(&ahead, 1, 2, &date->day)) {
        reading->dated = true;
        *at = ahead;
    }
}

static bool take_time(const char **at, nt_date *date) {
    if (!take_number(at, 1, 2, &date->hour) || !take_word(at, ":") ||
        !take_number(at, 2, 2, &date->minute))
        return false;
    if (!take_word(at, ":"))
        return true;
    return take_number(at, 2, 2, &date->second) && take_fraction(at, &date->nanosecond);
}

static bool take_zone(const char **at, struct reading *reading) {
    int hours;
    int minutes = 0;

    reading->zoned = take_word(at, "Z") || take_word(at, "UTC") || take_word(at, "GMT");
    if (**at != '+' && **at != '-')
        return true;

    int sign = *(*at)++ == '-' ? -1 : 1;
    if (!take_number(at, 1, 2, &hours) ||
        ((take_word(at, ":") || **at) && !take_number(at, 2, 2, &minutes)))
        return false;
    reading->zoned = true;
    reading->zone = sign * (hours * NT_HOUR + minutes * NT_MINUTE);
    return hours < 24 && minutes < 60;
}

static bool read_calendar(const char *at, struct reading *reading) {
    take_day(&at, reading);
    bool has_day = reading->dated || reading->named_day;
    bool needs_time = !has_day || (reading->dated && take_word(&at, "T"));

    skip_spaces(&at);
    if ((needs_time || isdigit((unsigned char)*at)) && !take_time(&at, &reading->date))
        return false;
    skip_spaces(&at);
    return take_zone(&at, reading) && !*at;
}

/* Whether the clocks showed `wall` at the moment `utc`. */
static bool showed(int64_t utc, int64_t wall) {
    return utc + local_zone_at(utc) == wall;
}

/*
 * A time that the clocks skipped is read with the offset from before the change. Of a time that
 * they showed twice, a range starts at the first and ends at the second, so that it leaves nothing
 * out. The exception is the very start of the repeated hour, since no earlier time comes again.
 */
static int64_t local_to_utc(int64_t wall, bool ends_range) {
    int64_t by_old_zone = wall - local_zone_at(wall - NT_DAY);
    int64_t by_new_zone = wall - local_zone_at(wall + NT_DAY);

    if (!showed(by_new_zone, wall))
        return by_old_zone;
    if (!showed(by_old_zone, wall) || (ends_range && showed(by_new_zone - 1, wall - 1)))
        return by_new_zone;
    return by_old_zone;
}

/* A reading without a date is taken `days` after the day of `anchor`. */
static bool resolve(const struct reading *reading, int64_t anchor, int days, int64_t *utc) {
    nt_date date = reading->date;
    int64_t wall;

    if (!reading->dated) {
        int64_t zone = reading->zoned ? reading->zone : local_zone_at(anchor);
        nt_date day = nt_date_from_utc(anchor + zone + days * NT_DAY);

        date.year = day.year;
        date.month = day.month;
        date.day = day.day;
    }
    if (!nt_date_to_utc(&date, &wall))
        return false;
    *utc = reading->zoned ? wall - reading->zone : local_to_utc(wall, reading->ends_range);
    return true;
}

/* Whether `text`, which this may shorten, is one of the forms that need no calendar. */
static bool read_offset(char *text, int64_t now, int64_t *utc) {
    size_t size = strlen(text);
    bool ago = size > strlen(" ago") && strcasecmp(text + size - strlen(" ago"), " ago") == 0;
    int64_t duration = 0;

    if (ago)
        text[size - strlen(" ago")] = '\0';
    if (ago || text[0] == '-' || text[0] == '+' || text[0] == '@') {
        if (nt_parse_duration(text + !ago, &duration, NULL) < 0)
            return false;
    } else if (strcasecmp(text, "now") != 0) {
        return false;
    }
    if (text[0] == '@')
        now = 0;
    *utc = nt_time_clamp(ago || text[0] == '-' ? now - duration : now + duration);
    return true;
}

/* Returns 1 for a time of day alone, whose day the caller may want to choose anew. */
static int parse(const char *text, int64_t now, struct reading *reading, int64_t *utc,
                 nt_error *error) {
    const char *start = text + strspn(text, " \t");
    size_t size = strlen(start);
    char copy[TEXT_SIZE];

    while (size && isspace((unsigned char)start[size - 1]))
        size--;
    tzset();
    if (size < sizeof(copy)) {
        snprintf(copy, sizeof(copy), "%.*s", (int)size, start);
        if (read_calendar(copy, reading)) {
            if (!resolve(reading, now, reading->days, utc))
                return nt_fail(error, -EINVAL, "there is no such time as \"%s\" from 1824 to 2115",
                               text);
            return !reading->dated && !reading->named_day;
        }
        if (read_offset(copy, now, utc))
            return 0;
    }
    return nt_fail(error, -EINVAL,
                   "\"%s\" is not a time; try 03:10, \"2026-12-25 03:10\", 2026-12-25T03:10:00Z, "
                   "yesterday or -15m",
                   text);
}

int when_parse_since(const char *text, int64_t now, int64_t *utc, nt_error *error) {
    struct reading reading = {0};
    int r = parse(text, now, &reading, utc, error);

    if (r > 0 && *utc > now + NT_HOUR)
        resolve(&reading, now, -1, utc);
    return NT_MIN(r, 0);
}

int when_parse_until(const char *text, int64_t now, const int64_t *since, int64_t *utc,
                     nt_error *error) {
    struct reading reading = {.ends_range = true};
    int r = parse(text, now, &reading, utc, error);

    if (r > 0 && since && resolve(&reading, *since, 0, utc) && *utc < *since)
        resolve(&reading, *since, 1, utc);
    return NT_MIN(r, 0);
}
