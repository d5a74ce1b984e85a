noinst_LIBRARIES += libnettrace.a
libnettrace_a_SOURCES =
LIB_LIBS = libnettrace.a $(XXHASH_LIBS) $(ZSTD_LIBS) $(ZLIB_LIBS) $(JANSSON_LIBS) -lm

include lib/base/local.mk
include lib/decode/local.mk
include lib/nettrace/local.mk
include lib/store/local.mk
include lib/runtime/local.mk
include lib/image/local.mk
include lib/clr/local.mk
include lib/native/local.mk
include lib/crash/local.mk
include lib/merge/local.mk
include lib/container/local.mk
include lib/compose/local.mk
include lib/heap/local.mk
include lib/analysis/local.mk
include lib/export/local.mk
include lib/report/local.mk
include lib/diff/local.mk
include lib/explain/local.mk
include lib/otlp/local.mk
