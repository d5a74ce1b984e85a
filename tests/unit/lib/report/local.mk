unit_tests_SOURCES += \
	tests/unit/lib/report/test-figures.c \
	tests/unit/lib/report/test-report.c
