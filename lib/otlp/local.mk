libnettrace_a_SOURCES += \
	lib/otlp/attributes.c \
	lib/otlp/attributes.h \
	lib/otlp/http.c \
	lib/otlp/http.h \
	lib/otlp/incidents.c \
	lib/otlp/incidents.h \
	lib/otlp/logs.c \
	lib/otlp/logs.h \
	lib/otlp/metrics.c \
	lib/otlp/metrics.h \
	lib/otlp/outbox.c \
	lib/otlp/outbox.h \
	lib/otlp/record.c \
	lib/otlp/record.h \
	lib/otlp/resource.c \
	lib/otlp/resource.h \
	lib/otlp/series.c \
	lib/otlp/series.h
