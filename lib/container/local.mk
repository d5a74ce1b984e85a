libnettrace_a_SOURCES += \
	lib/container/container.c \
	lib/container/container.h \
	lib/container/workload.c \
	lib/container/workload.h
