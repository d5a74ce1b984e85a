unit_tests_SOURCES += \
	tests/unit/lib/store/scratch.c \
	tests/unit/lib/store/scratch.h \
	tests/unit/lib/store/test-compress.c \
	tests/unit/lib/store/test-names.c \
	tests/unit/lib/store/test-position.c \
	tests/unit/lib/store/test-reader.c \
	tests/unit/lib/store/test-receipts.c \
	tests/unit/lib/store/test-selecting.c \
	tests/unit/lib/store/test-repair.c \
	tests/unit/lib/store/test-summary.c
