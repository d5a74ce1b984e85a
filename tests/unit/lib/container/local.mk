unit_tests_SOURCES += \
	tests/unit/lib/container/test-container.c \
	tests/unit/lib/container/test-workload.c
