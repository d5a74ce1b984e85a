#include "daemon/base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/base/text.h"
#include "lib/store/file.h"

void log_write(int priority, unsigned long pid NT_UNUSED, const char *format, ...) {
    NT_CLEANUP(nt_buf_deinit) nt_buf line = {0};
    char text[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    nt_buf_printf(&line, "nettraced: %s", priority == LOG_WARNING ? "warning: " : "");
    nt_text_printable(&line, nt_span_of(text));
    nt_buf_put_u8(&line, '\n');
    if (!line.failed)
        nt_file_write(STDERR_FILENO, line.data, line.size);
}
