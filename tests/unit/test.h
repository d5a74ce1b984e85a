/*
 * The unit tests' harness over CUnit. A TEST registers itself, so adding one needs no list:
 *
 *     TEST(map, finds_what_was_inserted) { CHECK_INT(map.count, 1); }
 *
 * A failed CHECK prints its values and ends the test. `unit-tests [SUITE...]` runs some suites.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/cursor.h"

#define TEST(suite, name)                                                                          \
    static void suite##_##name(void);                                                              \
    __attribute__((constructor)) static void register_##suite##_##name(void) {                     \
        test_register(#suite, #name, suite##_##name);                                              \
    }                                                                                              \
    static void suite##_##name(void)

#define CHECK(condition)                                                                           \
    ((condition) ? test_pass() : test_fail(__FILE__, __LINE__, "%s", #condition))
#define CHECK_INT(actual, expected)                                                                \
    test_check_int(__FILE__, __LINE__, #actual, (int64_t)(actual), (int64_t)(expected))
#define CHECK_TEXT(actual, expected) test_check_text(__FILE__, __LINE__, #actual, actual, expected)
#define CHECK_CONTAINS(actual, part) test_check_contains(__FILE__, __LINE__, #actual, actual, part)
#define CHECK_BYTES(actual, expected)                                                              \
    test_check_bytes(__FILE__, __LINE__, #actual, actual, expected)

/* The bytes of a string literal, zeros included. */
#define BYTES(literal) ((nt_span){(const uint8_t *)(literal), sizeof(literal) - 1})

void test_register(const char *suite, const char *name, void (*run)(void));
void test_pass(void);
_Noreturn void test_fail(const char *file, int line, const char *format, ...) NT_PRINTF(3, 4);
void test_check_int(const char *file, int line, const char *what, int64_t actual, int64_t expected);
void test_check_text(const char *file, int line, const char *what, const char *actual,
                     const char *expected);
void test_check_contains(const char *file, int line, const char *what, const char *actual,
                         const char *part);
void test_check_bytes(const char *file, int line, const char *what, nt_span actual,
                      nt_span expected);

/* A seeded generator for property tests. Returns a number below `bound`, or any for 0. */
uint64_t test_random(uint64_t *state, uint64_t bound);

/* Lets `successes` allocations through, then fails one. A negative count turns that off. */
void test_fail_allocation_after(long successes);

/* Whether the failure arranged above has happened. */
bool test_allocation_failed(void);

/* What is left of `successes`, or negative: for arranging the same failure again after a break. */
long test_allocations_left(void);
