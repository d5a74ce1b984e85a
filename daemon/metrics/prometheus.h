/* The daemon's metrics in Prometheus's text format. docs/metrics.md lists them. */
#pragma once

#include "lib/base/buf.h"

struct core;

void prometheus_write(const struct core *core, nt_buf *out);
