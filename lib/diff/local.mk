libnettrace_a_SOURCES += \
	lib/diff/caveats.c \
	lib/diff/caveats.h \
	lib/diff/deploys.c \
	lib/diff/deploys.h \
	lib/diff/diff.c \
	lib/diff/diff.h \
	lib/diff/flame.c \
	lib/diff/flame.h \
	lib/diff/measures.c \
	lib/diff/measures.h \
	lib/diff/noise.c \
	lib/diff/noise.h \
	lib/diff/page.c \
	lib/diff/page.h \
	lib/diff/pairs.c \
	lib/diff/pairs.h \
	lib/diff/render-json.c \
	lib/diff/render-text.c \
	lib/diff/render.h \
	lib/diff/service.h \
	lib/diff/side.c \
	lib/diff/side.h
