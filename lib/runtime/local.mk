libnettrace_a_SOURCES += \
	lib/runtime/command-line.c \
	lib/runtime/command-line.h \
	lib/runtime/events.c \
	lib/runtime/events.h \
	lib/runtime/method-table.c \
	lib/runtime/method-table.h \
	lib/runtime/method.c \
	lib/runtime/method.h \
	lib/runtime/symbols.c \
	lib/runtime/symbols.h
