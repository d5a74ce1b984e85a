unit_tests_SOURCES += \
	tests/unit/ship/test-aws.c \
	tests/unit/ship/test-queue.c \
	tests/unit/ship/test-text.c
