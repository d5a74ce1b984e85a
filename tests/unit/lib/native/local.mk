unit_tests_SOURCES += \
	tests/unit/lib/native/test-follow.c \
	tests/unit/lib/native/test-names.c \
	tests/unit/lib/native/test-unwinder.c \
	tests/unit/lib/native/toy.c \
	tests/unit/lib/native/toy.h
