unit_tests_SOURCES += \
	tests/unit/lib/otlp/test-http.c \
	tests/unit/lib/otlp/test-mapping.c
