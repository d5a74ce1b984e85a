libnettrace_a_SOURCES += \
	lib/merge/census.c \
	lib/merge/census.h \
	lib/merge/filter.c \
	lib/merge/filter.h \
	lib/merge/holds.h \
	lib/merge/merger.c \
	lib/merge/merger.h \
	lib/merge/process.c \
	lib/merge/process.h \
	lib/merge/queue.c \
	lib/merge/queue.h \
	lib/merge/record.h \
	lib/merge/rows.c \
	lib/merge/rows.h \
	lib/merge/selection.c \
	lib/merge/selection.h \
	lib/merge/source.c \
	lib/merge/source.h \
	lib/merge/story.c \
	lib/merge/story.h \
	lib/merge/tournament.c \
	lib/merge/tournament.h
