# A shared object, built as a program for want of libtool. It loads ahead of the sanitizers.
noinst_PROGRAMS += disk-shim.so
disk_shim_so_SOURCES = tests/disk-shim/shim.c
disk_shim_so_CFLAGS = $(AM_CFLAGS) -fPIC -fno-sanitize=all
disk_shim_so_LDFLAGS = -shared
