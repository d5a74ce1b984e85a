#include "lib/store/compress.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "lib/store/file.h"

#define COMPRESSION_LEVEL 3
#define CHUNK_SIZE (128 * NT_KIB)

typedef struct compressor {
    ZSTD_CCtx *context;
    uint8_t input[CHUNK_SIZE];
    uint8_t output[CHUNK_SIZE];
} compressor;

static void compressor_free(compressor **state) {
    if (*state)
        ZSTD_freeCCtx((*state)->context);
    free(*state);
}

int nt_compress(int fd, nt_sink sink, nt_error *error) {
    NT_CLEANUP(compressor_free) compressor *state = malloc(sizeof(*state));

    if (!state || !(state->context = ZSTD_createCCtx()))
        return nt_fail_memory(error);
    ZSTD_CCtx_setParameter(state->context, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    ZSTD_CCtx_setParameter(state->context, ZSTD_c_checksumFlag, 1);

    /* The last round reads nothing, and ends the frame. */
    for (ssize_t got = 1; got;) {
        got = nt_file_read(fd, state->input, sizeof(state->input));
        if (got < 0)
            return nt_fail_errno(error, (int)got, "cannot read");

        ZSTD_inBuffer in = {state->input, (size_t)got, 0};
        size_t unflushed;
        do {
            ZSTD_outBuffer out = {state->output, sizeof(state->output), 0};

            unflushed =
                ZSTD_compressStream2(state->context, &out, &in, got ? ZSTD_e_continue : ZSTD_e_end);
            if (ZSTD_isError(unflushed))
                return nt_fail(error, -EIO, "cannot compress: %s", ZSTD_getErrorName(unflushed));

            int r = out.pos ? sink.write(sink.context, out.dst, out.pos) : 0;
            if (r < 0)
                return nt_fail_errno(error, r, "cannot write the compressed copy");
        } while (got ? in.pos < in.size : unflushed > 0);
    }
    return 0;
}

static int compress_into(int fd, int directory_fd, const char *name, nt_error *error) {
    NT_CLEANUP(nt_draft_deinit) nt_draft draft = {0};
    struct stat status;
    int r = nt_draft_begin(&draft, directory_fd, name);

    if (r < 0)
        return nt_fail_errno(error, r, "cannot create the compressed copy");
    r = nt_compress(fd, nt_file_sink(&draft.fd), error);
    if (r < 0)
        return r;

    /* The time of a trace says when it was finished, and ages are counted from it. */
    if (fstat(fd, &status) < 0 ||
        futimens(draft.fd, (struct timespec[]){status.st_atim, status.st_mtim}) < 0)
        return nt_fail_errno(error, -errno, "cannot date the compressed copy");
    r = nt_draft_commit(&draft);
    return r < 0 ? nt_fail_errno(error, r, "cannot finish the compressed copy") : 0;
}

int nt_compress_trace(int directory_fd, const nt_stem *stem, nt_error *error) {
    char plain[NT_SPOOL_NAME_SIZE];
    char compressed[NT_SPOOL_NAME_SIZE];
    NT_CLEANUP(nt_file_close)
    int fd = nt_file_open(directory_fd, nt_spool_name(stem, NT_SPOOL_TRACE, plain), 0);

    if (fd < 0)
        return nt_fail_errno(error, fd, "cannot open %s", plain);

    nt_spool_name(stem, NT_SPOOL_COMPRESSED, compressed);
    int r = compress_into(fd, directory_fd, compressed, error);
    if (r < 0)
        return nt_error_prefix(error, r, "%s", plain);
    if (unlinkat(directory_fd, plain, 0) < 0 && errno != ENOENT)
        return nt_fail_errno(error, -errno, "cannot remove %s", plain);
    return 0;
}
