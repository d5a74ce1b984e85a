libnettrace_a_SOURCES += \
	lib/decode/ids.h \
	lib/decode/layout-gc.c \
	lib/decode/layout-jit.c \
	lib/decode/layout-loader.c \
	lib/decode/layout-sources.c \
	lib/decode/layout-threads.c \
	lib/decode/layout.c \
	lib/decode/layout.h \
	lib/decode/render.c \
	lib/decode/render.h \
	lib/decode/scalar.c \
	lib/decode/scalar.h \
	lib/decode/styles.c \
	lib/decode/table.h \
	lib/decode/values.c \
	lib/decode/values.h
