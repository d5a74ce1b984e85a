#include "lib/analysis/activity-path.h"

#include <xxhash.h>

/* The checksum is mixed with a pid, which need not be the one that the trace has. */
#define PID_LIMIT (UINT32_C(1) << 24)

/* A nibble is a small number, or one of these. */
#define CODE_END 0x0
#define CODE_OVERFLOW 0xb
#define CODE_ONE_BYTE 0xc /* The three codes above it stand for two to four bytes. */

static uint64_t key_of(const uint8_t *path) {
    return XXH3_64bits(path, NT_PATH_SIZE) ?: 1;
}

uint64_t nt_activity_key(const nt_guid *id) {
    return nt_guid_activity_pid(id) < PID_LIMIT ? key_of(id->bytes) : 0;
}

nt_activity_path nt_activity_path_of(const nt_guid *id) {
    nt_activity_path path = {.id = id};
    size_t size = NT_PATH_SIZE, count = 0;

    while (size && !id->bytes[size - 1])
        size--;
    for (size_t at = 0; at < 2 * size && !path.overflowed;) {
        unsigned code = at % 2 ? id->bytes[at / 2] & 0xf : id->bytes[at / 2] >> 4;

        /* Some runtimes put a spare zero byte after a number from 256 to 4095, and then go on. */
        if (code == CODE_END) {
            at++;
            continue;
        }
        path.overflowed = code == CODE_OVERFLOW;
        at = code < CODE_ONE_BYTE ? at + 1 : 2 * (at / 2 + 2 + code - CODE_ONE_BYTE);
        path.ends[count++] = (uint8_t)NT_MIN(at, NT_PATH_DEPTH_MAX);
    }
    path.ancestors = count > 2 ? count - 2 : 0;
    return path;
}

uint64_t nt_activity_ancestor(const nt_activity_path *path, size_t number) {
    size_t end = path->ends[path->ancestors - number];
    uint8_t bytes[NT_PATH_SIZE] = {0};

    memcpy(bytes, path->id->bytes, end / 2);
    if (end % 2)
        bytes[end / 2] = path->id->bytes[end / 2] & 0xf0;
    return key_of(bytes);
}
