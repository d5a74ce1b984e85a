AC_PREREQ([2.70])
AC_INIT([nettraced], [0.2.0])
AC_CONFIG_SRCDIR([lib/base/buf.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Werror])
AM_SILENT_RULES([yes])

AC_USE_SYSTEM_EXTENSIONS
AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB
AC_SYS_LARGEFILE
AC_C_BIGENDIAN([AC_MSG_ERROR([big-endian hosts are not supported])])

PKG_CHECK_MODULES([UV], [libuv >= 1.42])
PKG_CHECK_MODULES([SYSTEMD], [libsystemd])
PKG_CHECK_MODULES([SECCOMP], [libseccomp >= 2.5])
PKG_CHECK_MODULES([BPF], [libbpf >= 0.5])
PKG_CHECK_MODULES([INIH], [inih])
PKG_CHECK_MODULES([JANSSON], [jansson])
PKG_CHECK_MODULES([XXHASH], [libxxhash >= 0.8])
PKG_CHECK_MODULES([ZSTD], [libzstd >= 1.4])
PKG_CHECK_MODULES([ZLIB], [zlib])
PKG_CHECK_MODULES([DW], [libdw >= 0.186])
PKG_CHECK_MODULES([CURL], [libcurl >= 7.75])
PKG_CHECK_MODULES([MD], [libmd])
PKG_CHECK_MODULES([EXPAT], [expat])
PKG_CHECK_MODULES([MHD], [libmicrohttpd >= 0.9.71])
AC_CHECK_LIB([iberty], [cplus_demangle_v3_callback], [AC_SUBST([IBERTY_LIBS], [-liberty])],
    [AC_MSG_ERROR([libiberty was not found; it demangles C++ names])])
PKG_CHECK_MODULES([CUNIT], [cunit], [],
    [AC_MSG_WARN([CUnit was not found, so "make check" will not build])])

AC_ARG_ENABLE([werror],
    [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AS_IF([test "x$enable_werror" = xyes], [WERROR_CFLAGS=-Werror])
AC_SUBST([WERROR_CFLAGS])

# Rows of tables leave out their last members where those are zero, which clang's -Wextra flags.
AC_CHECK_DECL([__clang__], [CLANG_CFLAGS=-Wno-missing-field-initializers])
AC_SUBST([CLANG_CFLAGS])

AC_ARG_ENABLE([sanitizers],
    [AS_HELP_STRING([--enable-sanitizers], [build with ASan and UBSan])])
AS_IF([test "x$enable_sanitizers" = xyes],
    [SANITIZER_CFLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"])
AC_SUBST([SANITIZER_CFLAGS])

# A system-wide installation uses /etc, /var and /run unless told otherwise.
AS_CASE([$prefix], [NONE | /usr | /usr/local], [
    AS_IF([test "$sysconfdir" = '${prefix}/etc'], [sysconfdir=/etc])
    AS_IF([test "$localstatedir" = '${prefix}/var'], [localstatedir=/var])
])
AS_IF([test "$localstatedir" = /var && test "$runstatedir" = '${localstatedir}/run'],
    [runstatedir=/run])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
