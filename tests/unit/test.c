#include "tests/unit/test.h"

#include <CUnit/Basic.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Not a measure of speed: it only turns a hang into a failure. */
#define TEST_TIMEOUT_SECONDS 120

void test_register(const char *suite_name, const char *name, void (*run)(void)) {
    if (!CU_registry_initialized() && CU_initialize_registry() != CUE_SUCCESS)
        abort();

    CU_pSuite suite = CU_get_suite(suite_name);
    if (!suite)
        suite = CU_add_suite(suite_name, NULL, NULL);
    if (!suite || !CU_add_test(suite, name, run))
        abort();
}

void test_pass(void) {
    CU_PASS(check);
}

void test_fail(const char *file, int line, const char *format, ...) {
    char message[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    CU_assertImplementation(CU_FALSE, (unsigned)line, message, file, "", CU_TRUE);
    abort();
}

void test_check_int(const char *file, int line, const char *what, int64_t actual,
                    int64_t expected) {
    if (actual != expected)
        test_fail(file, line, "%s is %" PRId64 ", not %" PRId64, what, actual, expected);
    test_pass();
}

void test_check_text(const char *file, int line, const char *what, const char *actual,
                     const char *expected) {
    if (!actual || strcmp(actual, expected) != 0)
        test_fail(file, line, "%s is \"%s\", not \"%s\"", what, actual ?: "(null)", expected);
    test_pass();
}

void test_check_contains(const char *file, int line, const char *what, const char *actual,
                         const char *part) {
    if (!actual || !strstr(actual, part))
        test_fail(file, line, "%s is \"%s\", without \"%s\"", what, actual ?: "(null)", part);
    test_pass();
}

void test_check_bytes(const char *file, int line, const char *what, nt_span actual,
                      nt_span expected) {
    for (size_t i = 0; i < NT_MIN(actual.size, expected.size); i++)
        if (actual.data[i] != expected.data[i])
            test_fail(file, line, "%s has 0x%02x at offset %zu, not 0x%02x", what, actual.data[i],
                      i, expected.data[i]);
    if (actual.size != expected.size)
        test_fail(file, line, "%s has %zu bytes, not %zu", what, actual.size, expected.size);
    test_pass();
}

uint64_t test_random(uint64_t *state, uint64_t bound) {
    uint64_t value = *state += UINT64_C(0x9e3779b97f4a7c15);

    value = (value ^ (value >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ (value >> 27)) * UINT64_C(0x94d049bb133111eb);
    value ^= value >> 31;
    return bound ? value % bound : value;
}

static void before_each(void) {
    test_fail_allocation_after(-1);
    alarm(TEST_TIMEOUT_SECONDS);
}

static bool select_suites(int count, char **names) {
    for (CU_pSuite suite = CU_get_registry()->pSuite; suite; suite = suite->pNext) {
        suite->pSetUpFunc = before_each;
        CU_set_suite_active(suite, count == 0);
    }
    for (int i = 0; i < count; i++) {
        CU_pSuite suite = CU_get_suite(names[i]);

        if (!suite) {
            fprintf(stderr, "no suite is named %s\n", names[i]);
            return false;
        }
        CU_set_suite_active(suite, CU_TRUE);
    }
    return true;
}

int main(int argc, char **argv) {
    signal(SIGPIPE, SIG_IGN);
    if (!select_suites(argc - 1, argv + 1))
        return 2;
    CU_set_fail_on_inactive(CU_FALSE);
    CU_basic_set_mode(CU_BRM_NORMAL);

    /* CUnit reports success even when assertions failed, so they are counted here. */
    bool passed = CU_basic_run_tests() == CUE_SUCCESS && CU_get_number_of_failures() == 0;
    CU_cleanup_registry();
    return passed ? 0 : 1;
}
