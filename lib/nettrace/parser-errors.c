/* The messages with which every part of the parser fails. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "lib/nettrace/parser-private.h"

int nt_parser_fail(nt_parser *parser, int code, const uint8_t *at, const char *format, ...) {
    char text[256];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    return nt_fail(parser->error, code, "offset %" PRIu64 ": %s",
                   parser->offset + (uint64_t)(at - parser->unit), text);
}

int nt_parser_fail_row(nt_parser *parser, int code, const uint8_t *at, const char *what) {
    if (code == -ENOMEM)
        return nt_fail_memory(parser->error);
    return nt_parser_fail(parser, code, at, "%s is %s", what,
                          code == -E2BIG ? "past a limit on size or nesting" : "damaged");
}
