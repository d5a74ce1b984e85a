#include "lib/runtime/method-table.h"
#include "tests/unit/test.h"

#define ADDRESSES 3000

/* The size of the method that starts at each address. */
typedef uint8_t model[ADDRESSES];

static uint64_t model_floor(const model sizes, uint64_t address) {
    while (address && !sizes[address])
        address--;
    return address;
}

static uint64_t model_overlap(const model sizes, const nt_method *method) {
    for (uint64_t start = method->start + method->size - 1; start; start--)
        if (sizes[start] && start + sizes[start] > method->start)
            return start;
    return 0;
}

static uint64_t start_of(const nt_method *method) {
    return method ? method->start : 0;
}

static void check_all(const nt_method_table *table, const model sizes) {
    const nt_method *method = NULL;
    size_t count = 0;

    for (uint64_t address = 0; address < ADDRESSES; address++) {
        CHECK_INT(start_of(nt_method_table_floor(table, address)), model_floor(sizes, address));
        if (sizes[address]) {
            method = nt_method_table_next(table, method);
            CHECK_INT(start_of(method), address);
            count++;
        }
    }
    CHECK(!nt_method_table_next(table, method));
    CHECK_INT(table->count, count);
}

/* Every so often an allocation fails, which must leave the table as it was. */
static void step(nt_method_table *table, model sizes, const nt_method *method, bool starve) {
    const nt_method *found = nt_method_table_overlap(table, method);

    CHECK_INT(start_of(found), model_overlap(sizes, method));
    if (found) {
        sizes[found->start] = 0;
        nt_method_table_remove(table, found);
        return;
    }
    test_fail_allocation_after(starve ? 0 : -1);
    if (nt_method_table_insert(table, method) == 0)
        sizes[method->start] = (uint8_t)method->size;
    else
        CHECK(test_allocation_failed());
    test_fail_allocation_after(-1);
}

TEST(method_table, agrees_with_a_model_in_rising_falling_and_random_order) {
    NT_CLEANUP(nt_name_pool_deinit) nt_name_pool pool = {0};
    nt_method_name *name =
        nt_method_name_intern(&pool, 0, (nt_span[3]){BYTES(""), BYTES("a\0"), BYTES("")});

    for (uint64_t order = 0; order < 3; order++) {
        NT_CLEANUP(nt_method_table_deinit) nt_method_table table = {0};
        model sizes = {0};
        uint64_t seed = order;

        for (uint64_t i = 0; i < 4000; i++) {
            uint64_t places[] = {i * 5, 2900 - i * 5, test_random(&seed, 0)};
            nt_method method = {.start = 1 + places[i < 500 ? order : 2] % (ADDRESSES - 20),
                                .size = 1 + (uint32_t)test_random(&seed, 5),
                                .name = name};

            step(&table, sizes, &method, i % 7 == 0);
            if (i % 500 == 499)
                check_all(&table, sizes);
        }
        CHECK_INT(name->refs, table.count + 1);
        for (const nt_method *method; (method = nt_method_table_next(&table, NULL));)
            nt_method_table_remove(&table, method);
        CHECK_INT(table.pages.count + table.name_bytes, 0);
    }
    nt_method_name_unref(name);
    CHECK_INT(pool.names.count, 0);
}

TEST(method_table, scattered_methods_leave_its_pages_well_filled) {
    NT_CLEANUP(nt_name_pool_deinit) nt_name_pool pool = {0};
    NT_CLEANUP(nt_method_table_deinit) nt_method_table table = {0};
    nt_method method = {
        .size = 1,
        .name = nt_method_name_intern(&pool, 0, (nt_span[3]){BYTES(""), BYTES("a\0"), BYTES("")})};
    uint64_t seed = 1;

    /* Methods come in rising order, and then a fifth as many in between. */
    for (uint64_t i = 0; i < 12000; i++) {
        method.start = i < 10000 ? i << 16 : test_random(&seed, 10000) << 16 | i;
        CHECK_INT(nt_method_table_insert(&table, &method), 0);
    }
    CHECK(table.count / table.pages.count >= 24);
    nt_method_name_unref(method.name);
}
