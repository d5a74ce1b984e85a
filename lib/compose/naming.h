/*
 * Writes the events that name the methods in a file's stacks. A method is named ahead of the first
 * stack that touches it, and again when its process or the file ends, or when its addresses pass to
 * another method. Its source file and line follow its name, once in a file.
 *
 * A native function is named once, by an event of Universal.System that follows its mapping's.
 */
#pragma once

#include "lib/compose/composition.h"

/* Names the stack's methods, and remembers the addresses that have no name yet. `sampled` says that
 * it is a CPU sample's. */
void nt_naming_stack(nt_composition *file, nt_file_process *file_process, const nt_stack *stack,
                     bool sampled);

/* Names those of the remembered addresses whose names the process has learned since, and adds new
 * locations. */
void nt_naming_catch_up(nt_composition *file, nt_file_process *file_process);

/* Makes sure of an event of Universal.System, without which PerfView shows no CPU samples. */
void nt_naming_announce_samples(nt_composition *file, nt_process *process);

/* Names what can still be named, and closes the process's methods. */
void nt_naming_finish(nt_composition *file, nt_file_process *file_process, bool file_ends);
