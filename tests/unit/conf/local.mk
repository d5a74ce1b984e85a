unit_tests_SOURCES += \
	tests/unit/conf/test-load.c \
	tests/unit/conf/test-providers.c \
	tests/unit/conf/test-ship.c \
	tests/unit/conf/test-shipped.c
