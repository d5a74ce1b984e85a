libnettrace_a_SOURCES += \
	lib/compose/cast.c \
	lib/compose/composer-private.h \
	lib/compose/composer.c \
	lib/compose/composer.h \
	lib/compose/kinds.c \
	lib/compose/naming.c
