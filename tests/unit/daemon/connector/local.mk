unit_tests_SOURCES += \
	tests/unit/daemon/connector/test-blocking-job.c \
	tests/unit/daemon/connector/test-build-options.c \
	tests/unit/daemon/connector/test-bus-guard.c \
	tests/unit/daemon/connector/test-cgroup.c \
	tests/unit/daemon/connector/test-cpu-events.c \
	tests/unit/daemon/connector/test-found-process.c \
	tests/unit/daemon/connector/test-maps.c \
	tests/unit/daemon/connector/test-oom.c \
	tests/unit/daemon/connector/test-proc.c \
	tests/unit/daemon/connector/test-protocol.c \
	tests/unit/daemon/connector/test-tasks.c
