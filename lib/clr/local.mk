libnettrace_a_SOURCES += \
	lib/clr/clr.c \
	lib/clr/clr.h \
	lib/clr/code.c \
	lib/clr/code.h \
	lib/clr/descriptor.c \
	lib/clr/descriptor.h \
	lib/clr/exports.c \
	lib/clr/exports.h \
	lib/clr/layout.c \
	lib/clr/layout.h \
	lib/clr/methods.c \
	lib/clr/methods.h \
	lib/clr/modules.c \
	lib/clr/modules.h \
	lib/clr/reader.c \
	lib/clr/reader.h
