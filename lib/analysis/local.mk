libnettrace_a_SOURCES += \
	lib/analysis/activities.c \
	lib/analysis/activities.h \
	lib/analysis/collections.c \
	lib/analysis/collections.h \
	lib/analysis/happening.h \
	lib/analysis/profile.c \
	lib/analysis/profile.h \
	lib/analysis/stacks.c \
	lib/analysis/stacks.h \
	lib/analysis/summarizer.c \
	lib/analysis/summarizer.h \
	lib/analysis/topics.c \
	lib/analysis/topics.h \
	lib/analysis/tracker.c \
	lib/analysis/tracker.h
