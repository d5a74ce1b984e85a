libnettrace_a_SOURCES += \
	lib/export/chart.c \
	lib/export/chart.h \
	lib/export/chromium.c \
	lib/export/ctf-schema.c \
	lib/export/ctf-schema.h \
	lib/export/ctf.c \
	lib/export/export-ids.c \
	lib/export/export-ids.h \
	lib/export/export.c \
	lib/export/export.h \
	lib/export/exporter.h \
	lib/export/folded.c \
	lib/export/folded.h \
	lib/export/formats.c \
	lib/export/heph-attributes.c \
	lib/export/heph-attributes.h \
	lib/export/heph-packet.c \
	lib/export/heph-packet.h \
	lib/export/heph.c \
	lib/export/pprof.c \
	lib/export/speedscope.c \
	lib/export/v5-writer.c \
	lib/export/v5-writer.h \
	lib/export/v5.c \
	lib/export/weights.c \
	lib/export/weights.h
