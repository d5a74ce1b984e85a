unit_tests_SOURCES += \
	tests/unit/lib/report/fixture.h \
	tests/unit/lib/report/page-data.h \
	tests/unit/lib/report/test-cpu.c \
	tests/unit/lib/report/test-figures.c \
	tests/unit/lib/report/test-heap.c \
	tests/unit/lib/report/test-report.c \
	tests/unit/lib/report/test-requests.c \
	tests/unit/lib/report/test-slices.c \
	tests/unit/lib/report/test-threads.c
