libnettrace_a_SOURCES += \
	lib/store/compress.c \
	lib/store/compress.h \
	lib/store/file.c \
	lib/store/file.h \
	lib/store/names.c \
	lib/store/names.h \
	lib/store/receipts.c \
	lib/store/receipts.h \
	lib/store/summary.c \
	lib/store/summary.h
