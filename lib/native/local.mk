libnettrace_a_SOURCES += \
	lib/native/cfi.c \
	lib/native/cfi.h \
	lib/native/elf.c \
	lib/native/elf.h \
	lib/native/follow.c \
	lib/native/follow.h \
	lib/native/kernel.c \
	lib/native/kernel.h \
	lib/native/library.c \
	lib/native/library.h \
	lib/native/path-arm64.c \
	lib/native/path-x64.c \
	lib/native/path.h \
	lib/native/sample.c \
	lib/native/sample.h \
	lib/native/thread.h \
	lib/native/unwinder.c \
	lib/native/unwinder.h
