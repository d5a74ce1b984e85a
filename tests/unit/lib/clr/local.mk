unit_tests_SOURCES += \
	tests/unit/lib/clr/memory.c \
	tests/unit/lib/clr/memory.h \
	tests/unit/lib/clr/test-clr.c
