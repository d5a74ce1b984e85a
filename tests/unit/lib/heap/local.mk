unit_tests_SOURCES += \
	tests/unit/lib/heap/test-dominators.c
