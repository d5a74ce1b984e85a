#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "tests/unit/test.h"

#include <errno.h>

static int64_t size_of(const char *text) {
    uint64_t bytes = 0;
    int r = nt_parse_size(text, &bytes, NULL);

    return r < 0 ? r : (int64_t)bytes;
}

static int64_t duration_of(const char *text) {
    int64_t duration = 0;
    int r = nt_parse_duration(text, &duration, NULL);

    return r < 0 ? r : duration;
}

TEST(units, sizes_are_binary_however_spelled) {
    static const char *const same[] = {"64M", "64 MB", "64MiB", " 64m ", "65536k", "67108864"};
    static const char *const bad[] = {"", "M", "-1M", "1,5G", "1G1M", "1.5", "64 X", "1 000", "."};

    for (size_t i = 0; i < NT_COUNT(same); i++)
        CHECK_INT(size_of(same[i]), 64 * NT_MIB);
    for (size_t i = 0; i < NT_COUNT(bad); i++)
        CHECK_INT(size_of(bad[i]), -EINVAL);
    CHECK_INT(size_of("1.5G"), 1536 * NT_MIB);
    CHECK_INT(size_of("99999999T"), -ERANGE);
    CHECK_INT(size_of("99999999999999999999999"), -ERANGE);
}

TEST(units, durations_add_up_their_terms) {
    static const char *const bad[] = {"", "s", "-1s", "1h30", "30m1h", "1M", "1 month", "1,5s"};

    CHECK_INT(duration_of("90s"), 90 * NT_SECOND);
    CHECK_INT(duration_of("90"), 90 * NT_SECOND);
    CHECK_INT(duration_of("7D"), 7 * NT_DAY);
    CHECK_INT(duration_of("10 min"), 10 * NT_MINUTE);
    CHECK_INT(duration_of("1h30m"), 90 * NT_MINUTE);
    CHECK_INT(duration_of("1.5 hours"), 90 * NT_MINUTE);
    CHECK_INT(duration_of("0.1s"), 100 * NT_MILLISECOND);
    CHECK_INT(duration_of("99999999d"), -ERANGE);
    for (size_t i = 0; i < NT_COUNT(bad); i++)
        CHECK_INT(duration_of(bad[i]), -EINVAL);
}

TEST(units, formats_round_into_the_next_unit) {
    char text[NT_UNITS_TEXT_SIZE];

    CHECK_TEXT(nt_format_size(0, text), "0 B");
    CHECK_TEXT(nt_format_size(1023, text), "1023 B");
    CHECK_TEXT(nt_format_size(NT_MIB - 1, text), "1 MiB");
    CHECK_TEXT(nt_format_size(1536 * NT_MIB, text), "1.5 GiB");
    CHECK_TEXT(nt_format_duration(0, text), "0 s");
    CHECK_TEXT(nt_format_duration(12345678, text), "12.3 ms");
    CHECK_TEXT(nt_format_duration(-NT_SECOND + 1, text), "-1 s");
    CHECK_TEXT(nt_format_duration(NT_HOUR - 1, text), "1 h");
    CHECK_TEXT(nt_format_duration(90 * NT_MINUTE, text), "1 h 30 min");
    CHECK_TEXT(nt_format_duration(7 * NT_DAY, text), "7 d");
    CHECK_TEXT(nt_format_duration(INT64_MIN, text), "-106752 d");
}
