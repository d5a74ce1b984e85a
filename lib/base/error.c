#include "lib/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

NT_PRINTF(3, 0)
static void compose(nt_error *error, const char *tail, const char *format, va_list arguments) {
    nt_error result;
    size_t room = sizeof(result.message);
    int length = vsnprintf(result.message, room, format, arguments);

    if (tail && length >= 0 && (size_t)length < room)
        length += snprintf(result.message + length, room - (size_t)length, ": %s", tail);
    if (length < 0 || (size_t)length >= room)
        memcpy(result.message + room - sizeof("..."), "...", sizeof("..."));
    *error = result;
}

int nt_fail(nt_error *error, int code, const char *format, ...) {
    va_list arguments;

    va_start(arguments, format);
    if (error)
        compose(error, NULL, format, arguments);
    va_end(arguments);
    return code;
}

int nt_fail_errno(nt_error *error, int code, const char *format, ...) {
    char text[128];
    va_list arguments;

    va_start(arguments, format);
    if (error)
        compose(error, strerror_r(-code, text, sizeof(text)), format, arguments);
    va_end(arguments);
    return code;
}

int nt_fail_memory(nt_error *error) {
    return nt_fail(error, -ENOMEM, "out of memory");
}

int nt_error_prefix(nt_error *error, int code, const char *format, ...) {
    va_list arguments;

    va_start(arguments, format);
    if (error)
        compose(error, error->message, format, arguments);
    va_end(arguments);
    return code;
}
