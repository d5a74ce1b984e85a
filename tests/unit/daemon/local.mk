unit_tests_SOURCES += \
	tests/unit/daemon/hold.h \
	tests/unit/daemon/test-connector.c \
	tests/unit/daemon/test-control.c \
	tests/unit/daemon/test-heaps.c \
	tests/unit/daemon/test-sandbox.c \
	tests/unit/daemon/test-slow-start.c \
	tests/unit/daemon/test-stalls.c \
	tests/unit/daemon/test-triggers.c
