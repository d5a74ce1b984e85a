/* What a reader must know about a service's changes, and above all about their absence. */
#pragma once

#include "lib/diff/service.h"

/* Sets the service's `caveats`. Fails only with -ENOMEM. */
int nt_caveats_find(nt_diff_service *service);
