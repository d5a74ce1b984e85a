/* Compresses into the gzip format, in one piece or in many. */
#pragma once

#include "lib/base/buf.h"

/* Zeroed, it is ready. */
typedef struct nt_gzip {
    struct z_stream_s *stream;
} nt_gzip;

void nt_gzip_deinit(nt_gzip *gzip);

/* Appends what `data` compresses to so far, and with `last` all the rest. Fails with -ENOMEM. */
int nt_gzip_put(nt_gzip *gzip, nt_span data, bool last, nt_buf *out);
