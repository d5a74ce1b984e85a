check_PROGRAMS += unit-tests
TESTS += unit-tests
unit_tests_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup
unit_tests_LDADD = $(DAEMON_LIBS) $(SHIP_LIBS) $(IPC_LIBS) $(CONF_LIBS) $(LIB_LIBS) $(CUNIT_LIBS)
unit_tests_SOURCES = \
	tests/unit/allocation.c \
	tests/unit/test.c \
	tests/unit/test.h

include tests/unit/conf/local.mk
include tests/unit/daemon/connector/local.mk
include tests/unit/daemon/local.mk
include tests/unit/daemon/process/local.mk
include tests/unit/daemon/inspector/local.mk
include tests/unit/daemon/names/local.mk
include tests/unit/daemon/spool/local.mk
include tests/unit/ipc/local.mk
include tests/unit/lib/analysis/local.mk
include tests/unit/lib/heap/local.mk
include tests/unit/lib/base/local.mk
include tests/unit/lib/container/local.mk
include tests/unit/lib/crash/local.mk
include tests/unit/lib/decode/local.mk
include tests/unit/lib/explain/local.mk
include tests/unit/lib/otlp/local.mk
include tests/unit/lib/export/local.mk
include tests/unit/lib/nettrace/local.mk
include tests/unit/lib/runtime/local.mk
include tests/unit/lib/image/local.mk
include tests/unit/lib/clr/local.mk
include tests/unit/lib/native/local.mk
include tests/unit/lib/merge/local.mk
include tests/unit/lib/compose/local.mk
include tests/unit/lib/report/local.mk
include tests/unit/lib/diff/local.mk
include tests/unit/lib/store/local.mk
include tests/unit/ship/local.mk
