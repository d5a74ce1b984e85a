unit_tests_SOURCES += \
	tests/unit/lib/analysis/scene.c \
	tests/unit/lib/analysis/scene.h \
	tests/unit/lib/analysis/test-analysis.c \
	tests/unit/lib/analysis/test-growth.c \
	tests/unit/lib/analysis/test-requests.c \
	tests/unit/lib/analysis/test-stacks.c \
	tests/unit/lib/analysis/test-summarizer.c \
	tests/unit/lib/analysis/test-traffic.c \
	tests/unit/lib/analysis/test-usage.c
