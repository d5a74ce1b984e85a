unit_tests_SOURCES += \
	tests/unit/lib/base/test-bytes.c \
	tests/unit/lib/base/test-containers.c \
	tests/unit/lib/base/test-units.c
