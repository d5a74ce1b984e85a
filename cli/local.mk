bin_PROGRAMS += nettrace
nettrace_LDADD = $(CONF_LIBS) $(LIB_LIBS)
nettrace_SOURCES = \
	cli/attach.c \
	cli/cli.c \
	cli/cli.h \
	cli/detach.c \
	cli/doctor.c \
	cli/follow.c \
	cli/follow.h \
	cli/convert-folder.c \
	cli/convert-folder.h \
	cli/convert.c \
	cli/info.c \
	cli/inputs.c \
	cli/inputs.h \
	cli/launch.c \
	cli/launch.h \
	cli/lines.c \
	cli/lines.h \
	cli/main.c \
	cli/merge.c \
	cli/output.c \
	cli/output.h \
	cli/print.c \
	cli/printer.c \
	cli/printer.h \
	cli/private-daemon.c \
	cli/private-daemon.h \
	cli/progress.c \
	cli/progress.h \
	cli/ps.c \
	cli/record.c \
	cli/reload.c \
	cli/remote.c \
	cli/remote.h \
	cli/repair.c \
	cli/report.c \
	cli/rotate.c \
	cli/selection.c \
	cli/selection.h \
	cli/ship.c \
	cli/snapshot.c \
	cli/status.c \
	cli/verify.c \
	cli/when.c \
	cli/when.h
