libnettrace_a_SOURCES += \
	lib/store/compress.c \
	lib/store/compress.h \
	lib/store/file.c \
	lib/store/file.h \
	lib/store/follower.c \
	lib/store/follower.h \
	lib/store/input.c \
	lib/store/input.h \
	lib/store/names.c \
	lib/store/names.h \
	lib/store/paths.c \
	lib/store/position.c \
	lib/store/position.h \
	lib/store/reader.c \
	lib/store/reader.h \
	lib/store/receipts.c \
	lib/store/receipts.h \
	lib/store/relevance.c \
	lib/store/relevance.h \
	lib/store/repair.c \
	lib/store/repair.h \
	lib/store/summary.c \
	lib/store/summary.h \
	lib/store/survey.c \
	lib/store/tail.c \
	lib/store/tail.h \
	lib/store/survey.h
