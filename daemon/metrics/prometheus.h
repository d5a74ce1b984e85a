/* The daemon's metrics in Prometheus's text format. docs/metrics.md lists them. */
#pragma once

#include "lib/base/buf.h"

struct daemon;

void prometheus_write(const struct daemon *daemon, nt_buf *out);
