#include <stdio.h>

#include "lib/base/array.h"
#include "lib/base/dict.h"
#include "lib/base/map.h"
#include "lib/base/side-table.h"
#include "tests/unit/test.h"

TEST(map, agrees_with_an_array_under_random_changes) {
    NT_CLEANUP(nt_map_deinit) nt_map map = {0};
    uint64_t model[300] = {0};
    uint64_t seed = 1;

    for (uint64_t step = 1; step <= 20000; step++) {
        uint64_t key = test_random(&seed, NT_COUNT(model));
        const nt_map_entry *entry = nt_map_find(&map, key << 40);

        CHECK_INT(entry ? entry->number : 0, model[key]);
        model[key] = test_random(&seed, 2) ? step : 0;
        if (model[key])
            nt_map_insert(&map, key << 40)->number = step;
        else
            nt_map_remove(&map, key << 40);
    }
}

TEST(dict, keeps_the_order_of_insertion_across_removals) {
    NT_CLEANUP(nt_dict_deinit) nt_dict dict = {0};
    char key[16];
    int expected = 1;

    for (int i = 0; i < 100; i++) {
        snprintf(key, sizeof(key), "key %d", i);
        *(int *)nt_dict_insert(&dict, nt_span_of(key), sizeof(int)) = i;
    }
    for (int i = 0; i < 100; i += 2) {
        snprintf(key, sizeof(key), "key %d", i);
        nt_dict_remove(&dict, nt_dict_find(&dict, nt_span_of(key)));
    }
    for (const int *value = NULL; (value = nt_dict_next(&dict, value)); expected += 2)
        CHECK_INT(*value, expected);
    CHECK_INT(expected, 101);
    CHECK_TEXT((const char *)nt_dict_key(nt_dict_next(&dict, NULL)).data, "key 1");
}

TEST(array, keeps_its_items_when_it_cannot_grow) {
    NT_ARRAY(int) array = {0};

    while (array.count < 4)
        CHECK(NT_ARRAY_PUSH(&array, 7));
    test_fail_allocation_after(0);
    CHECK(!NT_ARRAY_PUSH(&array, 8));
    CHECK_INT(array.count, 4);
    CHECK_INT(array.items[3], 7);
    free(array.items);
}

struct counted {
    uint64_t refs;
    size_t *alive;
};

static void free_counted(void *object) {
    --*((struct counted *)object)->alive;
    free(object);
}

/* Two tables keep every object. One in ten stays in use, and the others are dropped at once. */
static void churn_side_tables(size_t bytes, size_t unused_max) {
    nt_side_table tables[2] = {0};
    struct counted *used[300];
    size_t alive = 0;

    for (size_t i = 0; i < 10 * NT_COUNT(used); i++) {
        struct counted *object = malloc(sizeof(*object));

        *object = (struct counted){.refs = 1, .alive = &alive};
        alive++;
        for (size_t t = 0; t < NT_COUNT(tables); t++) {
            CHECK(!nt_side_table_find(&tables[t], object));
            nt_side_table_keep(&tables[t], object, i % 10 ? bytes : 1, free_counted)->number =
                i + t;
        }
        if (i % 10)
            object->refs--;
        else
            used[i / 10] = object;
        CHECK(alive <= i / 10 + 1 + unused_max);
    }
    for (size_t t = 0; t < NT_COUNT(tables); t++) {
        for (size_t i = 0; i < NT_COUNT(used); i++)
            CHECK_INT(nt_side_table_find(&tables[t], used[i])->number, 10 * i + t);
        nt_side_table_deinit(&tables[t]);
    }
    CHECK_INT(alive, NT_COUNT(used));
    for (size_t i = 0; i < NT_COUNT(used); i++) {
        CHECK_INT(used[i]->refs, 1);
        free(used[i]);
    }
}

TEST(side_table, keeps_what_is_in_use_and_lets_go_of_the_rest) {
    churn_side_tables(1, 1024);
}

TEST(side_table, lets_go_of_large_objects_at_once) {
    churn_side_tables(NT_MIB, 1);
}
