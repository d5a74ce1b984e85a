libnettrace_a_SOURCES += \
	lib/nettrace/event-labels.c \
	lib/nettrace/event-labels.h \
	lib/nettrace/event.h \
	lib/nettrace/format.h \
	lib/nettrace/header.c \
	lib/nettrace/header.h \
	lib/nettrace/metadata-codec.h \
	lib/nettrace/metadata-read.c \
	lib/nettrace/metadata-write.c \
	lib/nettrace/metadata.c \
	lib/nettrace/metadata.h \
	lib/nettrace/parser-errors.c \
	lib/nettrace/parser-events.c \
	lib/nettrace/parser-private.h \
	lib/nettrace/parser-tables.c \
	lib/nettrace/parser.c \
	lib/nettrace/parser.h \
	lib/nettrace/payload.c \
	lib/nettrace/payload.h \
	lib/nettrace/verifier.c \
	lib/nettrace/verifier.h \
	lib/nettrace/writer.c \
	lib/nettrace/writer.h
