unit_tests_SOURCES += \
	tests/unit/lib/decode/test-decode.c \
	tests/unit/lib/decode/test-normalize.c \
	tests/unit/lib/decode/test-redact.c \
	tests/unit/lib/decode/test-request-text.c
