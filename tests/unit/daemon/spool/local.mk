unit_tests_SOURCES += \
	tests/unit/daemon/spool/test-agreement.c \
	tests/unit/daemon/spool/test-heap-sink.c \
	tests/unit/daemon/spool/test-retention.c \
	tests/unit/daemon/spool/test-spool.c \
	tests/unit/daemon/spool/test-unwritten.c
