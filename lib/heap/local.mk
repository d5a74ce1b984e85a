libnettrace_a_SOURCES += \
	lib/heap/census.c \
	lib/heap/census.h \
	lib/heap/dominators.c \
	lib/heap/dominators.h \
	lib/heap/dump.c \
	lib/heap/dump.h \
	lib/heap/graph.c \
	lib/heap/graph.h \
	lib/heap/paths.c \
	lib/heap/paths.h \
	lib/heap/type-names.c \
	lib/heap/type-names.h
