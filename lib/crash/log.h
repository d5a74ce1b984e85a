/*
 * Recovers the lines that a process wrote to its standard error, from a piece of the log that they
 * went to.
 */
#pragma once

#include "lib/base/array.h"
#include "lib/base/buf.h"

/* A log with more lines than this loses its oldest, and keeps at least half this many. */
#define NT_LOG_LINES_MAX (1 << 20)

typedef enum nt_log_format {
    NT_LOG_PLAIN,
    NT_LOG_DOCKER, /* {"log":"TEXT\n","stream":"stderr","time":"..."} */
    NT_LOG_CRI,    /* TIME stderr F TEXT, which Podman calls k8s-file */
    NT_LOG_FORMATS,
} nt_log_format;

typedef struct nt_log_line {
    uint32_t start, size; /* It lies there in the log's `text`, without its end. */
    uint32_t offset;      /* It began there in the input. */
} nt_log_line;

/* Zeroed, it is ready. */
typedef struct nt_log {
    nt_buf text;
    NT_ARRAY(nt_log_line) lines;
} nt_log;

void nt_log_deinit(nt_log *log);

/*
 * Fills an empty log from less than 4 GiB of `bytes`, and passes over records that make no sense.
 * Where the format tells the two apart, standard output is left out unless `with_stdout`. The only
 * error is -ENOMEM.
 */
int nt_log_decode(nt_log *log, nt_span bytes, nt_log_format format, bool with_stdout);

/* Past the last line, this is empty. The bytes need not be UTF-8, but none is zero. */
static inline nt_span nt_log_line_at(const nt_log *log, size_t index) {
    if (index >= log->lines.count || !log->lines.items[index].size)
        return nt_span_of("");
    return (nt_span){log->text.data + log->lines.items[index].start, log->lines.items[index].size};
}
