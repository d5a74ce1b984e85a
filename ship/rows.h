/* Reading a summary file: its machine id, and its lines as rows for ClickHouse. */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/error.h"
#include "lib/store/machine-id.h"

/* Overwrites `id` if the summary starts with a line that has a valid one. */
void ship_rows_machine_id(int fd, char id[NT_MACHINE_ID_SIZE]);

/*
 * Appends the lines of `summary` in the form of the tables in sql/: the time as a number, which no
 * server's time zone can shift, and the labels as two arrays. -EBADMSG names a damaged line.
 */
int ship_rows_convert(nt_span summary, nt_buf *rows, nt_error *error);
