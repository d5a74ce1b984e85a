#include "lib/merge/place.h"
#include "tests/unit/test.h"

/* These are the labels of one process, as constants. */
typedef const char *row[NT_PROCESS_LABELS];

#define SHOP [NT_PROCESS_SERVICE] = "Shop", [NT_PROCESS_ASSEMBLY] = "Shop"
#define UNIT(name)                                                                                 \
    { SHOP, [NT_PROCESS_UNIT] = (name) }
#define POD(namespace, pod, workload, container)                                                   \
    {                                                                                              \
        SHOP, [NT_PROCESS_NAMESPACE] = (namespace), [NT_PROCESS_POD] = (pod),                      \
              [NT_PROCESS_WORKLOAD] = (workload), [NT_PROCESS_CONTAINER_NAME] = (container)        \
    }

#define CHECK_PLACES(scope, expected, ...)                                                         \
    check_places(scope, expected, (row[]){__VA_ARGS__}, NT_COUNT(((row[]){__VA_ARGS__})))

/* The result borrows the constants. */
static nt_process_labels labels_of(row values) {
    nt_process_labels labels;

    memcpy(labels.values, values, sizeof(labels.values));
    return labels;
}

static void check_places(nt_place_scope scope, const char *expected, row *rows, size_t count) {
    NT_CLEANUP(nt_namesakes_deinit) nt_namesakes namesakes = {.scope = scope};
    NT_CLEANUP(nt_buf_deinit) nt_buf text = {0};
    nt_process_labels processes[4];

    for (size_t i = 0; i < count; i++) {
        processes[i] = labels_of(rows[i]);
        nt_namesakes_add(&namesakes, &processes[i]);
    }
    for (size_t i = 0; i < count; i++) {
        nt_namesakes_put_place(&namesakes, &text, "", &processes[i]);
        nt_buf_put_u8(&text, '|');
    }
    CHECK_TEXT(nt_buf_text(&text), expected);
}

TEST(place, is_shown_only_as_far_as_it_differs) {
    CHECK_PLACES(NT_PLACE_OF_PROCESS, "||", UNIT("a.service"), UNIT("a.service"));
    CHECK_PLACES(NT_PLACE_OF_PROCESS, "||", UNIT("a.service"),
                 {[NT_PROCESS_SERVICE] = "Other", [NT_PROCESS_UNIT] = "b.service"});
    CHECK_PLACES(NT_PLACE_OF_PROCESS, "a.service||shop|4f1d|", UNIT("a.service"), {SHOP},
                 {SHOP, [NT_PROCESS_UNIT] = "x.scope", [NT_PROCESS_CONTAINER_NAME] = "shop"},
                 {SHOP, [NT_PROCESS_UNIT] = "x.scope", [NT_PROCESS_CONTAINER] = "4f1d"});
    CHECK_PLACES(NT_PLACE_OF_PROCESS, "db-0|db-1|", POD("prod", "db-0", "db", "app"),
                 POD("prod", "db-1", "db", "app"));
    CHECK_PLACES(NT_PLACE_OF_PROCESS, "prod/db-0|test/db-0|", POD("prod", "db-0", "db", "app"),
                 POD("test", "db-0", "db", "app"));
    CHECK_PLACES(NT_PLACE_OF_PROCESS, "db-0/app|db-0/jobs|", POD("prod", "db-0", "db", "app"),
                 POD("prod", "db-0", "db", "jobs"));
}

TEST(place, of_a_service_is_shared_by_replicas_and_restarts) {
    CHECK_PLACES(NT_PLACE_OF_SERVICE, "||", POD("prod", "db-0", "db", "app"),
                 POD("prod", "db-1", "db", "app"));
    CHECK_PLACES(NT_PLACE_OF_SERVICE, "db|bare|", POD("prod", "db-0", "db", "app"),
                 POD("prod", "bare", NULL, "app"));
    CHECK_PLACES(NT_PLACE_OF_SERVICE, "||", UNIT("session-1.scope"), UNIT("session-2.scope"));
    CHECK_PLACES(NT_PLACE_OF_SERVICE, "||",
                 {[NT_PROCESS_SERVICE] = "Named",
                  [NT_PROCESS_ASSEMBLY] = "Shop",
                  [NT_PROCESS_UNIT] = "blue.service"},
                 {[NT_PROCESS_SERVICE] = "Named",
                  [NT_PROCESS_ASSEMBLY] = "Shop",
                  [NT_PROCESS_UNIT] = "green.service"});
}

TEST(place, answers_to_each_form_that_a_list_shows) {
    static const char *const names[] = {"db-0",          "prod/db-0", "db-0/app",
                                        "prod/db-0/app", "db",        "app"};
    static const char *const others[] = {"", "prod", "prod/", "db-", "db-0/", "db-01", "test/db-0"};
    const nt_process_labels labels = labels_of((row)POD("prod", "db-0", "db", "app"));

    for (size_t i = 0; i < NT_COUNT(names); i++)
        CHECK(nt_place_is_called(&labels, names[i]));
    for (size_t i = 0; i < NT_COUNT(others); i++)
        CHECK(!nt_place_is_called(&labels, others[i]));
    CHECK(!nt_place_is_called(&(nt_process_labels){0}, ""));
}
