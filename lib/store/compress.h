/*
 * Streaming zstd compression of files: one frame with a checksum, in a few megabytes of memory
 * whatever the size. The same input gives the same bytes. Everything here blocks.
 */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/error.h"
#include "lib/store/names.h"

/* Compresses the rest of `fd` into `sink`. A sink that fails, as with -ECANCELED, ends the work. */
int nt_compress(int fd, nt_sink sink, nt_error *error);

/*
 * Replaces the finished trace X.nettrace by X.nettrace.zst, with the same time of modification. At
 * every moment, and after a crash, at least one of them is whole. On failure the original stays.
 */
int nt_compress_trace(int directory_fd, const nt_stem *stem, nt_error *error);
