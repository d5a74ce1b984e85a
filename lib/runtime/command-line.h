/* What a .NET process is called, going by its command line. */
#pragma once

#include "lib/base/cursor.h"

/* "Shop" for "/usr/bin/dotnet /srv/Shop.dll -v". The result lies within `command_line`. */
nt_span nt_command_line_application(const char *command_line);
