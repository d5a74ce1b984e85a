bin_PROGRAMS += nettrace
nettrace_LDADD = $(CONF_LIBS) $(LIB_LIBS)
nettrace_SOURCES = \
	cli/cli.c \
	cli/cli.h \
	cli/follow.c \
	cli/follow.h \
	cli/convert-folder.c \
	cli/convert-folder.h \
	cli/convert.c \
	cli/info.c \
	cli/inputs.c \
	cli/inputs.h \
	cli/lines.c \
	cli/lines.h \
	cli/main.c \
	cli/merge.c \
	cli/output.c \
	cli/output.h \
	cli/print.c \
	cli/printer.c \
	cli/printer.h \
	cli/progress.c \
	cli/progress.h \
	cli/selection.c \
	cli/selection.h \
	cli/repair.c \
	cli/report.c \
	cli/ship.c \
	cli/when.c \
	cli/when.h \
	cli/verify.c
