#include "ipc/socket-name.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SUFFIX "-socket"
#define DIGITS "0123456789"

int ipc_socket_path(char out[IPC_SOCKET_PATH_SIZE], const char *tmpdir, uint32_t pid,
                    uint64_t key) {
    const char *folder = tmpdir && *tmpdir ? tmpdir : "/tmp";
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    int length =
        snprintf(out, IPC_SOCKET_PATH_SIZE, "%s%s" IPC_SOCKET_PREFIX "%" PRIu32 "-%" PRIu64 SUFFIX,
                 folder, slash, pid, key);

    if (strlen(folder) + strlen(slash) >= IPC_SOCKET_PATH_SIZE - 1)
        return -ENAMETOOLONG;
    return length >= IPC_SOCKET_PATH_SIZE;
}

/* No digits read as 0, and too many as UINT64_MAX. */
static uint64_t take_number(const char **text) {
    size_t digits = strspn(*text, DIGITS);
    uint64_t number = digits ? strtoull(*text, NULL, 10) : 0;

    *text += digits;
    return number;
}

bool ipc_socket_name_parse(const char *name, ipc_socket_name *out) {
    if (strncmp(name, IPC_SOCKET_PREFIX, strlen(IPC_SOCKET_PREFIX)) != 0)
        return false;

    const char *at = name + strlen(IPC_SOCKET_PREFIX);
    uint64_t pid = take_number(&at);
    if (pid == 0 || pid > INT32_MAX || *at != '-')
        return false;

    const char *key_start = ++at;
    uint64_t key = take_number(&at);
    if (key == UINT64_MAX || (*at && at == key_start) || strncmp(at, SUFFIX, strlen(at)) != 0)
        return false;
    *out = (ipc_socket_name){.pid = (uint32_t)pid, .key = key, .has_key = *at != '\0'};
    return true;
}
