unit_tests_SOURCES += \
	tests/unit/daemon/test-budget.c \
	tests/unit/daemon/test-connector.c \
	tests/unit/daemon/test-disk.c \
	tests/unit/daemon/test-ledger.c
