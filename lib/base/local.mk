libnettrace_a_SOURCES += \
	lib/base/array.c \
	lib/base/array.h \
	lib/base/buf.c \
	lib/base/buf.h \
	lib/base/clock.c \
	lib/base/clock.h \
	lib/base/cursor.h \
	lib/base/dict.c \
	lib/base/dict.h \
	lib/base/error.c \
	lib/base/error.h \
	lib/base/idmap.c \
	lib/base/idmap.h \
	lib/base/list.h \
	lib/base/macros.h \
	lib/base/map.c \
	lib/base/map.h \
	lib/base/strings.c \
	lib/base/strings.h \
	lib/base/text.c \
	lib/base/text.h \
	lib/base/units.c \
	lib/base/units.h
