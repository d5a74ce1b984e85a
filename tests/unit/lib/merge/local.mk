unit_tests_SOURCES += \
	tests/unit/lib/merge/rig.c \
	tests/unit/lib/merge/rig.h \
	tests/unit/lib/merge/test-merger.c \
	tests/unit/lib/merge/test-month.c \
	tests/unit/lib/merge/test-place.c \
	tests/unit/lib/merge/test-queue.c
