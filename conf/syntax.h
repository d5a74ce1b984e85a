/*
 * The text of one configuration file: encodings, lines, comments and quotes. For conf/load.c.
 *
 * A file is UTF-8, or UTF-16 with a byte order mark, and may have any line ends. Lines may be
 * indented and of any length.
 */
#pragma once

#include "conf/conf.h"

/* Adds the sections and keys in `text`. `file` must last as long as `config`. */
int conf_syntax_read(conf *config, const char *file, nt_span text, nt_error *error);
