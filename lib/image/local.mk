libnettrace_a_SOURCES += \
	lib/image/bundle.c \
	lib/image/bundle.h \
	lib/image/ecma.c \
	lib/image/ecma.h \
	lib/image/functions.c \
	lib/image/functions.h \
	lib/image/instance.c \
	lib/image/instance.h \
	lib/image/pdb.c \
	lib/image/pdb.h \
	lib/image/pe.c \
	lib/image/pe.h \
	lib/image/r2r-tables.c \
	lib/image/r2r-tables.h \
	lib/image/r2r.c \
	lib/image/r2r.h \
	lib/image/references.c \
	lib/image/references.h \
	lib/image/spell.c \
	lib/image/spell.h \
	lib/image/version.c \
	lib/image/version.h
