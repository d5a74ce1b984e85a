unit_tests_SOURCES += \
	tests/unit/daemon/process/rig.c \
	tests/unit/daemon/process/rig.h \
	tests/unit/daemon/process/test-allocation-burst.c \
	tests/unit/daemon/process/test-container-search.c \
	tests/unit/daemon/process/test-cost.c \
	tests/unit/daemon/process/test-cpu-feed.c \
	tests/unit/daemon/process/test-heap-snapshot.c \
	tests/unit/daemon/process/test-plan.c \
	tests/unit/daemon/process/test-rate.c \
	tests/unit/daemon/process/test-readings.c \
	tests/unit/daemon/process/test-request-ids.c \
	tests/unit/daemon/process/test-rundown.c \
	tests/unit/daemon/process/test-scheduler.c \
	tests/unit/daemon/process/test-stack-snapshot.c \
	tests/unit/daemon/process/test-tools.c
