/*
 * The bytes of a trace file. It may be plain or compressed with zstd, whatever its name, and may be
 * read more than once. Everything here blocks.
 */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"
#include "lib/nettrace/parser.h"

/* Files are read in pieces of this size. */
#define NT_INPUT_READ_SIZE (256 * NT_KIB)

typedef struct nt_input {
    const char *path; /* It is borrowed. */
    int fd;           /* It is -1 while the input is closed. */
    bool kept;        /* `fd` is a copy of a pipe, and stays open between passes. */
    bool growing;     /* It is a .part file, for which being cut short is no damage. */
    uint64_t size;    /* This is the size on disk, or zero for a pipe. */
    uint64_t offset;  /* This much has been read from the disk. */
    struct nt_input_buffer *buffer;
} nt_input;

void nt_input_init(nt_input *input, const char *path);
void nt_input_deinit(nt_input *input);

/*
 * Starts a pass at the first byte. If another will follow, say so with `again`: a pipe is then
 * copied to an unnamed file in TMPDIR. A spool file is followed to its present name.
 */
int nt_input_open(nt_input *input, bool again, nt_error *error);
void nt_input_close(nt_input *input);

/* Returns NT_INPUT_READ_SIZE bytes to read into and to free(), or NULL when out of memory. */
uint8_t *nt_input_room(void);

/* Returns the number of bytes, zero at the end, or -EBADMSG if compressed data is damaged. */
ssize_t nt_input_read(nt_input *input, void *data, size_t size, nt_error *error);

/* `advance` is called after each read, with how many more bytes have been read from the disk. */
typedef struct nt_progress {
    void (*advance)(void *context, uint64_t bytes);
    void *context;
} nt_progress;

/*
 * Feeds the rest of an open input to `parser`, and finishes it. Returns the parser's error, or the
 * input's if that came first. A .part file that is merely unfinished succeeds.
 */
int nt_input_parse(nt_input *input, nt_parser *parser, nt_progress progress, nt_error *error);
