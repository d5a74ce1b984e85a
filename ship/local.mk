noinst_LIBRARIES += libship.a
SHIP_LIBS = libship.a $(CURL_LIBS) $(MD_LIBS) $(SYSTEMD_LIBS) -lpthread
libship_a_SOURCES = \
	ship/clickhouse.c \
	ship/command.c \
	ship/courier.c \
	ship/courier.h \
	ship/digest.c \
	ship/digest.h \
	ship/http.c \
	ship/http.h \
	ship/parcel.c \
	ship/parcel.h \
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
	ship/system.c \
	ship/system.h \
	ship/transport.h

bin_PROGRAMS += nettrace-ship
nettrace_ship_SOURCES = ship/main.c
nettrace_ship_LDADD = $(SHIP_LIBS) $(CONF_LIBS) $(LIB_LIBS)

sqldir = $(pkgdatadir)/sql
dist_sql_DATA = \
	sql/clickhouse-cluster.sql \
	sql/clickhouse.sql \
	sql/duckdb.sql
