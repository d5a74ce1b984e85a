# One non-recursive build. Each folder lists its own files in a local.mk.

AM_CPPFLAGS = -include config.h -I$(top_srcdir) \
	-DSYSCONFDIR='"$(sysconfdir)"' -DLOCALSTATEDIR='"$(localstatedir)"' \
	-DRUNSTATEDIR='"$(runstatedir)"' \
	$(UV_CFLAGS) $(SYSTEMD_CFLAGS) $(INIH_CFLAGS) $(JANSSON_CFLAGS) $(XXHASH_CFLAGS) \
	$(ZSTD_CFLAGS) $(ZLIB_CFLAGS) $(CURL_CFLAGS) $(MD_CFLAGS) $(SECCOMP_CFLAGS) \
	$(BPF_CFLAGS) $(EXPAT_CFLAGS) \
	$(DW_CFLAGS) $(MHD_CFLAGS) $(CUNIT_CFLAGS)
AM_CFLAGS = -std=gnu11 -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wundef -Wvla \
	-Wstrict-prototypes -Wmissing-prototypes -Wwrite-strings -Wpointer-arith \
	$(CLANG_CFLAGS) $(WERROR_CFLAGS) $(SANITIZER_CFLAGS)
AM_LDFLAGS = -Wl,--as-needed
ARFLAGS = cr

bin_PROGRAMS =
check_PROGRAMS =
noinst_PROGRAMS =
noinst_LIBRARIES =
BUILT_SOURCES =
CLEANFILES =
TESTS =
EXTRA_DIST = LICENSE README.md .clang-format

include lib/local.mk
include os/local.mk
include ipc/local.mk
include conf/local.mk
include rules/local.mk
include ship/local.mk
include systemd/local.mk
include daemon/local.mk
include cli/local.mk

include tests/unit/local.mk
include bench/local.mk
include tests/fuzz/local.mk
include scripts/local.mk
include tests/disk-shim/local.mk
include tests/e2e/local.mk
include tests/clock-shim/local.mk
include tests/fake-runtime/local.mk
include man/local.mk
include completion/local.mk
include debian/local.mk
include rpm/local.mk
include kubernetes/local.mk
include docs/local.mk
