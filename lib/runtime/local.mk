libnettrace_a_SOURCES += \
	lib/runtime/command-line.c \
	lib/runtime/command-line.h \
	lib/runtime/events.c \
	lib/runtime/events.h \
	lib/runtime/mappings.c \
	lib/runtime/mappings.h \
	lib/runtime/method-table.c \
	lib/runtime/method-table.h \
	lib/runtime/method.c \
	lib/runtime/method.h \
	lib/runtime/plumbing.c \
	lib/runtime/plumbing.h \
	lib/runtime/readable.c \
	lib/runtime/readable.h \
	lib/runtime/symbols.c \
	lib/runtime/symbols.h \
	lib/runtime/universal.c \
	lib/runtime/universal.h
