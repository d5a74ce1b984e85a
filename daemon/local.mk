noinst_LIBRARIES += libdaemon.a
DAEMON_LIBS = libdaemon.a $(CONF_LIBS) $(IPC_LIBS) $(LIB_LIBS) $(SYSTEMD_LIBS) -lpthread

bin_PROGRAMS += nettraced
nettraced_SOURCES = daemon/main.c
nettraced_LDADD = $(DAEMON_LIBS)

libdaemon_a_SOURCES = \
	daemon/base/allowance.h \
	daemon/base/host.c \
	daemon/base/host.h \
	daemon/base/journal.c \
	daemon/base/journal.h \
	daemon/base/listener.c \
	daemon/base/listener.h \
	daemon/base/log.c \
	daemon/base/log.h \
	daemon/base/now.h \
	daemon/base/privileges.c \
	daemon/base/privileges.h \
	daemon/base/work.h \
	daemon/connector/cgroup.c \
	daemon/connector/cgroup.h \
	daemon/connector/connector.c \
	daemon/connector/connector.h \
	daemon/connector/delivery.c \
	daemon/connector/delivery.h \
	daemon/connector/link.c \
	daemon/connector/link.h \
	daemon/connector/locate.c \
	daemon/connector/locate.h \
	daemon/connector/port.c \
	daemon/connector/port.h \
	daemon/connector/proc.c \
	daemon/connector/proc.h \
	daemon/connector/protocol.c \
	daemon/connector/protocol.h \
	daemon/connector/scan-folders.c \
	daemon/connector/scan-host.c \
	daemon/connector/scan.h \
	daemon/connector/target.c \
	daemon/connector/target.h \
	daemon/connector/wire.c \
	daemon/connector/wire.h \
	daemon/control/access.c \
	daemon/control/access.h \
	daemon/control/attach.c \
	daemon/control/client.c \
	daemon/control/client.h \
	daemon/control/control.c \
	daemon/control/control.h \
	daemon/control/describe.c \
	daemon/control/describe.h \
	daemon/control/ps.c \
	daemon/control/request.c \
	daemon/control/request.h \
	daemon/control/status.c \
	daemon/control/steer.c \
	daemon/daemon.c \
	daemon/daemon.h \
	daemon/metrics/figures.c \
	daemon/metrics/figures.h \
	daemon/notifier.c \
	daemon/notifier.h \
	daemon/options.c \
	daemon/options.h \
	daemon/process/app.c \
	daemon/process/app.h \
	daemon/process/apps.c \
	daemon/process/apps.h \
	daemon/process/attachment.c \
	daemon/process/attachment.h \
	daemon/process/plan.c \
	daemon/process/refresh.c \
	daemon/process/refresh.h \
	daemon/process/session.c \
	daemon/process/session.h \
	daemon/process/stream.c \
	daemon/process/stream.h \
	daemon/spool/disk.c \
	daemon/spool/disk.h \
	daemon/spool/folder.c \
	daemon/spool/folder.h \
	daemon/spool/recorder.c \
	daemon/spool/recorder.h \
	daemon/spool/spool.c \
	daemon/spool/spool.h
