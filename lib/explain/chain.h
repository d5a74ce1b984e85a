/*
 * Tells cause from effect. Of all the cases that the causes have found, it joins those that are one
 * thing, hangs each effect under what explains it, also in another process, and ranks what is left.
 */
#pragma once

#include "lib/explain/cause.h"

typedef NT_ARRAY(nt_case) nt_cases;

void nt_cases_deinit(nt_cases *cases);

/* Moves the incidents that reach into `range` from the cases to `explanation`. 0 or -ENOMEM. */
int nt_chain_cases(nt_cases *cases, nt_interval range, nt_explanation *explanation);
