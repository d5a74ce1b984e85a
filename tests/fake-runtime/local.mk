noinst_PROGRAMS += fake-runtime
fake_runtime_LDADD = $(LIB_LIBS) -lpthread
fake_runtime_SOURCES = \
	tests/fake-runtime/fake.h \
	tests/fake-runtime/faults.c \
	tests/fake-runtime/forgery.c \
	tests/fake-runtime/main.c \
	tests/fake-runtime/replay.c \
	tests/fake-runtime/series.c \
	tests/fake-runtime/server.c \
	tests/fake-runtime/session.c \
	tests/fake-runtime/stream.c

EXTRA_DIST += tests/fake-runtime/recordings
