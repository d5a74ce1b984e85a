unit_tests_SOURCES += \
	tests/unit/daemon/connector/test-cgroup.c \
	tests/unit/daemon/connector/test-errand.c \
	tests/unit/daemon/connector/test-inquiry.c \
	tests/unit/daemon/connector/test-proc.c \
	tests/unit/daemon/connector/test-protocol.c
