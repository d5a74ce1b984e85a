libnettrace_a_SOURCES += \
	lib/crash/crash.c \
	lib/crash/crash.h \
	lib/crash/last-words.c \
	lib/crash/last-words.h \
	lib/crash/log.c \
	lib/crash/log.h
