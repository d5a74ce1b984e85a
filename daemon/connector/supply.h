/*
 * Gives the inspector what it needs of a process: its memory, a list of the files that it has
 * mapped, and those of the files that the inspector lacks, with their PDBs and debug files. Nothing
 * is remembered here, and no descriptor passes through the main process.
 *
 * The body of MESSAGE_INSPECT is one byte, whether to open the memory, and then a wanted_file for
 * each file to open. So it can ask only for what the process has mapped, and for ELF files beside
 * those or among the system's debug files. The answer is MESSAGE_INSPECT_FAILED, or else comes from
 * the inspector:
 *
 *     -ESRCH    the process has ended
 *     -ENXIO    it lives in a PID namespace that we cannot see into
 *     -EACCES   we may not look at it
 *     others    something that may pass
 */
#pragma once

#include "daemon/connector/found-process.h"

/*
 * Serves a MESSAGE_INSPECT. `process` is NULL if it is unknown, and `inspector_fd` is negative
 * while there is no inspector.
 */
void supply_begin(struct wire *wire, struct blocking_jobs *jobs, int inspector_fd,
                  struct found_process *process, const struct message *message);
