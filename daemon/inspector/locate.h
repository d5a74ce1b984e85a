/* Finds methods' source files and lines, in the PDBs that lie beside or inside their assemblies. */
#pragma once

#include "daemon/inspector/inspected.h"

/* Answers a MESSAGE_LOCATE. It says nothing of a method whose assembly is not in the map. */
void locate_methods(struct inspected *inspected, nt_cursor body, struct answer *answer);
