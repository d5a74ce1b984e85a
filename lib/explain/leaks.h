/* This is shared by the causes that are about memory that grew and stayed. */
#pragma once

#include "lib/explain/cause.h"

/* This is a cause's `find`, for each growth of a process. */
bool nt_leaks_find(const nt_observed *observed, size_t index, nt_interval *span);

/* Returns the scene's growth if it is a sign of trouble, and of one of two kinds. */
const nt_growth *nt_leaks_growth(const nt_scene *scene, nt_growth_kind kind, nt_growth_kind other);

/* Begins the summary with `what` grew, and adds the evidence. */
void nt_leaks_describe(const nt_scene *scene, nt_case *found, const char *what,
                       const nt_growth *growth);
