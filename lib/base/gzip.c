#include "lib/base/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#define WINDOW_BITS (MAX_WBITS + 16) /* The 16 asks for gzip's header and trailer. */
#define MEMORY_LEVEL 8
#define CHUNK (64 * NT_KIB)

void nt_gzip_deinit(nt_gzip *gzip) {
    if (gzip->stream)
        deflateEnd(gzip->stream);
    free(gzip->stream);
    gzip->stream = NULL;
}

int nt_gzip_put(nt_gzip *gzip, nt_span data, bool last, nt_buf *out) {
    if (!gzip->stream && (!(gzip->stream = calloc(1, sizeof(*gzip->stream))) ||
                          deflateInit2(gzip->stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, WINDOW_BITS,
                                       MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK))
        return -ENOMEM;

    z_stream *stream = gzip->stream;
    stream->next_in = data.data;
    stream->avail_in = (uInt)data.size;
    do {
        stream->next_out = nt_buf_reserve(out, CHUNK);
        stream->avail_out = CHUNK;
        if (!stream->next_out)
            return -ENOMEM;
        deflate(stream, last ? Z_FINISH : Z_NO_FLUSH);
        out->size += CHUNK - stream->avail_out;
    } while (stream->avail_out == 0);
    return 0;
}
