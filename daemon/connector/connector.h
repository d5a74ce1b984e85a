/*
 * The connector: the daemon's one privileged process. A diagnostics socket can load code into its
 * application, so whoever can reach them all is as good as root. The connector finds .NET
 * processes, checks who is behind each socket, sends only harmless commands, and hands the
 * connections to the main process. It never reads a trace.
 *
 * Each file calls only those below it:
 *
 *     link.c            is the main process's side, and starts the connector
 *     connector.c       runs the loop, and takes the main process's requests
 *     scan-*.c          look for sockets: in given folders, or on the whole host
 *     diagnosis.c       says on request why other processes were not found
 *     answers.c         answers its questions about one process
 *     supply.c          gives the inspector a process's memory, and the files that mapped.c finds
 *     supervisor.c      keeps an inspector running
 *     registry.c        admits processes, and tells when they come and go
 *     container-files.c copies what an engine says of a container, which monitor.c finds
 *     stderr-logs.c     serves the end of a crashed process's standard error, unparsed
 *     stderr-source.c   finds where that goes, with container-log.c, journal-tail.c and log-file.c
 *     found-process.c   holds one process, and reads its facts and its usage
 *     oom.c             decides whether one was killed for lack of memory, with kernel-log.c
 *     cpu-events.c      has the kernel sample processes, and cpu-filter.c only those
 *     delivery.c        gets commands to one process
 *     port.c            listens for runtimes that come to us
 *     runtime-socket.c  finds a runtime's socket, and connects to it
 *     blocking-job.c    runs on threads whatever a process can make block
 *
 * Under those, build-options.c, cgroup*.c, maps.c, meter.c, tasks.c and proc.c read the system's
 * files, and wire.c and protocol.c carry messages.
 */
#pragma once

#include "conf/conf.h"

/*
 * Serves the main process on `fd` until that closes, and returns the exit status. A reload does not
 * change what it uses of `config`. An `only_pid` of zero stands for any.
 */
int connector_run(int fd, const conf *config, uint64_t only_pid);
