/* This is shared by the causes that are about threads blocked in anything but a lock. */
#pragma once

#include "lib/explain/cause.h"

/*
 * Returns where most threads were seen blocked in this way, if they are enough to account for the
 * scene, and sets how many they were.
 */
const nt_tally *nt_blocked_find(const nt_scene *scene, nt_subject subject, double least,
                                double *threads);

/* Blames `site`, which may be NULL, and adds the evidence. */
void nt_blocked_note(const nt_scene *scene, nt_case *found, const nt_tally *site, double threads);

/* Says how to get the stack that is missing. */
void nt_blocked_doubt_place(nt_case *found);
