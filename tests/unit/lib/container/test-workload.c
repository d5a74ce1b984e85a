#include <stdio.h>

#include "lib/container/workload.h"
#include "tests/unit/test.h"

static void check(const char *pod, const char *workload) {
    nt_span found = nt_workload_of_pod(nt_span_of(pod));
    char text[128];

    snprintf(text, sizeof(text), "%.*s", (int)found.size, found.data);
    CHECK_TEXT(text, workload);
}

TEST(workload, follows_the_rule_of_each_controller) {
    check("shop-7d9f8b6c5d-x2k4p", "shop");
    check("shop-api-2-65d8c7f9b-24567", "shop-api-2");
    check("orders-db-0", "orders-db");
    check("orders-db-12", "orders-db");
    check("agent-x2k4p", "agent");
    check("migrate-db-x2k4p", "migrate-db");
    check("agent-2-x2k4p", "agent-2");
    check("report-29873456-x2k4p", "report");
    check("report-29873456-3-x2k4p", "report");
}

TEST(workload, is_unknown_for_a_name_that_no_controller_gives) {
    static const char *const pods[] = {"",  "shop",   "shop-debug", "etcd-node1",
                                       "-", "-x2k4p", "-0",         "shop-x2k4"};

    for (size_t i = 0; i < NT_COUNT(pods); i++)
        check(pods[i], "");
}

/* Replicas must agree however much of the hash the API server has cut off. */
TEST(workload, of_a_long_name_is_as_much_as_the_pod_has_kept) {
    static const char letters[] = "aeiouaeiouaeiouaeiouaeiouaeiouaeiouaeiouaeiouaeiouaeiouaeiouaei";

    for (int size = 1; size <= 63; size++) {
        char prefix[128], pod[128], workload[128];

        snprintf(prefix, sizeof(prefix), "%.*s-7d9f8b6c5d-", size, letters);
        snprintf(pod, sizeof(pod), "%.58sx2k4p", prefix);
        snprintf(workload, sizeof(workload), "%.*s", NT_MIN(size, 58), letters);
        check(pod, workload);
    }
}
