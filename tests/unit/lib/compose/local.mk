unit_tests_SOURCES += \
	tests/unit/lib/compose/test-composer.c \
	tests/unit/lib/compose/test-naming.c \
	tests/unit/lib/compose/test-native.c
