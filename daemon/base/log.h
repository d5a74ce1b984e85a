/*
 * The daemon's messages. Text from traced processes may be passed as it is: control characters are
 * escaped here. They go to the journal with fields if stderr does, are limited in rate, and never
 * block; those left out are counted in the next. Any thread of any process may log.
 */
#pragma once

#include <syslog.h>

#include "lib/base/macros.h"

/* `pid` is the traced process that the message is about, or zero. */
void log_write(int priority, unsigned long pid, const char *format, ...) NT_PRINTF(3, 4);

#define log_error(...) log_write(LOG_ERR, 0, __VA_ARGS__)
#define log_warning(...) log_write(LOG_WARNING, 0, __VA_ARGS__)
#define log_info(...) log_write(LOG_INFO, 0, __VA_ARGS__)
