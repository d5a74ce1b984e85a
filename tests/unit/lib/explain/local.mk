unit_tests_SOURCES += \
	tests/unit/lib/explain/test-explain.c \
	tests/unit/lib/explain/test-lookout.c
