/*
 * Decides which service of the base is compared with which of the other side. They must have the
 * same name and place. If each side has only one of a name, they are also compared if a place is
 * unknown, if two containers have one image apart from its tag, or if a workload is in another
 * namespace.
 */
#pragma once

#include "lib/diff/diff.h"

/* Adds every service to the diff, with its name, its place and its sides. Fails with -ENOMEM. */
int nt_pairs_find(nt_diff *diff);
