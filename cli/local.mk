bin_PROGRAMS += nettrace
nettrace_LDADD = $(CONF_LIBS) $(LIB_LIBS)
nettrace_SOURCES = \
	cli/cli.c \
	cli/cli.h \
	cli/info.c \
	cli/inputs.c \
	cli/inputs.h \
	cli/main.c \
	cli/merge.c \
	cli/output.c \
	cli/output.h \
	cli/progress.c \
	cli/progress.h \
	cli/selection.c \
	cli/selection.h \
	cli/repair.c \
	cli/ship.c \
	cli/when.c \
	cli/when.h \
	cli/verify.c
