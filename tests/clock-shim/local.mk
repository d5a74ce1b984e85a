# A shared object, built as a program for want of libtool. It loads ahead of the sanitizers.
noinst_PROGRAMS += clock-shim.so
clock_shim_so_SOURCES = tests/clock-shim/shim.c
clock_shim_so_CFLAGS = $(AM_CFLAGS) -fPIC -fno-sanitize=all
clock_shim_so_LDFLAGS = -shared
