FUZZ_FILES = \
	tests/fuzz/fuzz-conf.c \
	tests/fuzz/fuzz-connector.c \
	tests/fuzz/fuzz-control.c \
	tests/fuzz/fuzz-export.c \
	tests/fuzz/fuzz-ipc.c \
	tests/fuzz/fuzz-nettrace.c \
	tests/fuzz/fuzz-payload.c \
	tests/fuzz/fuzz-providers.c \
	tests/fuzz/fuzz.c \
	tests/fuzz/fuzz.h

check_PROGRAMS += fuzz-replay
TESTS += fuzz-replay
fuzz_replay_SOURCES = $(FUZZ_FILES) tests/fuzz/replay.c
fuzz_replay_LDADD = $(DAEMON_LIBS)

# Only scripts/fuzz builds this, with clang.
EXTRA_PROGRAMS = fuzzer
fuzzer_SOURCES = $(FUZZ_FILES) tests/fuzz/libfuzzer.c
fuzzer_LDADD = $(DAEMON_LIBS)
fuzzer_LDFLAGS = $(AM_LDFLAGS) -fsanitize=fuzzer

EXTRA_DIST += tests/fuzz/corpus
