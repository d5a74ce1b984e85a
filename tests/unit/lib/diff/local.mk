unit_tests_SOURCES += tests/unit/lib/diff/test-diff.c
