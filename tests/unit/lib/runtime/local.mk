unit_tests_SOURCES += \
	tests/unit/lib/runtime/code.c \
	tests/unit/lib/runtime/code.h \
	tests/unit/lib/runtime/test-method-table.c \
	tests/unit/lib/runtime/test-readable.c \
	tests/unit/lib/runtime/test-symbols.c \
	tests/unit/lib/runtime/test-universal.c
