noinst_LIBRARIES += libship.a
SHIP_LIBS = libship.a librules.a $(CURL_LIBS) $(EXPAT_LIBS) $(MD_LIBS) $(SYSTEMD_LIBS) -lpthread
libship_a_SOURCES = \
	ship/aws-answer.c \
	ship/aws-answer.h \
	ship/aws-keys.c \
	ship/aws-keys.h \
	ship/aws-source.c \
	ship/aws-source.h \
	ship/bucket.c \
	ship/bucket.h \
	ship/child.c \
	ship/child.h \
	ship/clickhouse.c \
	ship/command.c \
	ship/digest.c \
	ship/digest.h \
	ship/exporter.c \
	ship/exporter.h \
	ship/feed.c \
	ship/feed.h \
	ship/http.c \
	ship/http.h \
	ship/incidents.c \
	ship/incidents.h \
	ship/metrics-server.c \
	ship/metrics-server.h \
	ship/otlp.c \
	ship/otlp.h \
	ship/put.c \
	ship/queue.c \
	ship/queue.h \
	ship/rows.c \
	ship/rows.h \
	ship/s3.c \
	ship/s3.h \
	ship/secrets.c \
	ship/secrets.h \
	ship/service.c \
	ship/service.h \
	ship/sts.c \
	ship/sts.h \
	ship/system.c \
	ship/system.h \
	ship/transport.h \
	ship/upload.c \
	ship/upload.h \
	ship/uploader.c \
	ship/uploader.h

bin_PROGRAMS += nettrace-ship
nettrace_ship_SOURCES = ship/main.c
nettrace_ship_LDADD = $(SHIP_LIBS) $(MHD_LIBS) $(CONF_LIBS) $(LIB_LIBS)

sqldir = $(pkgdatadir)/sql
dist_sql_DATA = \
	sql/clickhouse-cluster-upgrade.sql \
	sql/clickhouse-cluster.sql \
	sql/clickhouse-upgrade.sql \
	sql/clickhouse.sql \
	sql/duckdb.sql \
	sql/queries.sql
