/* What the main process gives up before it reads a byte from any traced process. */
#pragma once

#include "lib/base/error.h"

/* Drops every capability for good. Call it before starting threads: it holds for this one. */
int privileges_drop(nt_error *error);
