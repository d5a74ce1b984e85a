unit_tests_SOURCES += \
	tests/unit/lib/export/test-export.c \
	tests/unit/lib/export/test-heph.c
