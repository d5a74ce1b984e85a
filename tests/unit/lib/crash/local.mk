unit_tests_SOURCES += \
	tests/unit/lib/crash/test-last-words.c
