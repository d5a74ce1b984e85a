libnettrace_a_SOURCES += \
	lib/compose/composer.c \
	lib/compose/composer.h \
	lib/compose/composition.c \
	lib/compose/composition.h \
	lib/compose/metadata-ids.c \
	lib/compose/metadata-ids.h \
	lib/compose/naming.c \
	lib/compose/naming.h
