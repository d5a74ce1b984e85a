unit_tests_SOURCES += \
	tests/unit/daemon/inspector/test-image.c \
	tests/unit/daemon/inspector/test-inspected.c \
	tests/unit/daemon/inspector/test-ring.c
