unit_tests_SOURCES += \
	tests/unit/lib/nettrace/heard.c \
	tests/unit/lib/nettrace/heard.h \
	tests/unit/lib/nettrace/sample.c \
	tests/unit/lib/nettrace/sample.h \
	tests/unit/lib/nettrace/stream.c \
	tests/unit/lib/nettrace/stream.h \
	tests/unit/lib/nettrace/test-metadata.c \
	tests/unit/lib/nettrace/test-parser.c \
	tests/unit/lib/nettrace/test-verifier.c \
	tests/unit/lib/nettrace/test-writer.c
