unit_tests_SOURCES += \
	tests/unit/lib/decode/test-decode.c
