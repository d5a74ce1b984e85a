/*
 * The name of a runtime's socket: TMPDIR/dotnet-diagnostic-PID-KEY-socket. PID is the process's
 * id in its own namespace, and KEY its start time in /proc/PID/stat. The runtime cuts the whole
 * path to what a socket address holds, so under a long TMPDIR the name loses its end.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define IPC_SOCKET_PREFIX "dotnet-diagnostic-"
#define IPC_SOCKET_PATH_SIZE 108

typedef struct ipc_socket_name {
    uint32_t pid;
    uint64_t key;
    bool has_key; /* false if the name is cut so early that digits of the key may be missing */
} ipc_socket_name;

/*
 * The path as the runtime makes it, given its TMPDIR; NULL or empty means /tmp. Returns 0, 1 if
 * the path was cut, or -ENAMETOOLONG if nothing of the name is left.
 */
int ipc_socket_path(char out[IPC_SOCKET_PATH_SIZE], const char *tmpdir, uint32_t pid, uint64_t key);

/* Reads a file's name, without its folder. Takes a cut one as long as the pid is whole. */
bool ipc_socket_name_parse(const char *name, ipc_socket_name *out);
