#include "lib/store/position.h"
#include "tests/unit/test.h"

TEST(position, goes_by_file_and_then_by_offset) {
    const nt_position rising[] = {
        {0},
        {true, nt_stem_make("a", 0, 1), 0},
        {true, nt_stem_make("a", 0, 1), 100},
        {true, nt_stem_make("a", 0, 1), NT_POSITION_END},
        {true, nt_stem_make("a", 0, 2), 0},
    };

    for (size_t i = 0; i < NT_COUNT(rising); i++) {
        for (size_t j = 0; j < NT_COUNT(rising); j++) {
            CHECK_INT(nt_position_is_before(&rising[i], &rising[j]), i < j);
            CHECK_INT(nt_position_equal(&rising[i], &rising[j]), i == j);
        }
    }
}
