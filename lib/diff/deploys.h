/* A deploy is a process that has another version than the one of its service before it. */
#pragma once

#include "lib/diff/diff.h"

/* Sets the service's `versions` and `deploys`. Fails only with -ENOMEM. */
int nt_deploys_find(const nt_diff *diff, nt_diff_service *service);
