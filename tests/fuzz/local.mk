FUZZ_FILES = \
	tests/fuzz/fuzz-aws.c \
	tests/fuzz/fuzz-clr.c \
	tests/fuzz/fuzz-conf.c \
	tests/fuzz/fuzz-connector.c \
	tests/fuzz/fuzz-container.c \
	tests/fuzz/fuzz-control.c \
	tests/fuzz/fuzz-crash.c \
	tests/fuzz/fuzz-digest.c \
	tests/fuzz/fuzz-events.c \
	tests/fuzz/fuzz-export.c \
	tests/fuzz/fuzz-heap.c \
	tests/fuzz/fuzz-image.c \
	tests/fuzz/fuzz-inspector.c \
	tests/fuzz/fuzz-ipc.c \
	tests/fuzz/fuzz-native.c \
	tests/fuzz/fuzz-nettrace.c \
	tests/fuzz/fuzz-normalize.c \
	tests/fuzz/fuzz-otlp.c \
	tests/fuzz/fuzz-payload.c \
	tests/fuzz/fuzz-proc.c \
	tests/fuzz/fuzz-providers.c \
	tests/fuzz/fuzz-readable.c \
	tests/fuzz/fuzz-ring.c \
	tests/fuzz/fuzz-spool.c \
	tests/fuzz/fuzz-universal.c \
	tests/fuzz/fuzz.c \
	tests/fuzz/fuzz.h \
	tests/fuzz/script.c \
	tests/fuzz/script.h \
	tests/fuzz/stage.c \
	tests/fuzz/stage.h \
	tests/fuzz/trace.c \
	tests/fuzz/trace.h \
	tests/unit/daemon/names/rig.c \
	tests/unit/lib/clr/memory.c \
	tests/unit/lib/image/assembly.c \
	tests/unit/lib/image/precompiled.c

# So that no target reads this machine's cgroups, or writes to its log or journal.
FUZZ_LINK_FLAGS = $(AM_LDFLAGS) -Wl,--wrap=proc_read,--wrap=proc_read_whole \
	-Wl,--wrap=log_write,--wrap=journal_send

check_PROGRAMS += fuzz-replay
TESTS += fuzz-replay
fuzz_replay_SOURCES = $(FUZZ_FILES) tests/fuzz/replay.c
fuzz_replay_LDADD = $(SHIP_LIBS) $(DAEMON_LIBS)
fuzz_replay_LDFLAGS = $(FUZZ_LINK_FLAGS)

# Only scripts/fuzz builds this, with clang.
EXTRA_PROGRAMS = fuzzer
fuzzer_SOURCES = $(FUZZ_FILES) tests/fuzz/libfuzzer.c
fuzzer_LDADD = $(SHIP_LIBS) $(DAEMON_LIBS)
fuzzer_LDFLAGS = $(FUZZ_LINK_FLAGS) -fsanitize=fuzzer

EXTRA_DIST += tests/fuzz/corpus tests/fuzz/dictionaries tests/fuzz/images tests/fuzz/libraries
