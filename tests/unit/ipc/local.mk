unit_tests_SOURCES += \
	tests/unit/ipc/test-client.c \
	tests/unit/ipc/test-message.c \
	tests/unit/ipc/test-sweeper.c
