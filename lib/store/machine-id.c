#include "lib/store/machine-id.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "lib/store/file.h"

#define MACHINE_ID_LENGTH (NT_MACHINE_ID_SIZE - 1)

bool nt_machine_id_valid(const char *text) {
    return strspn(text, "0123456789abcdef") == MACHINE_ID_LENGTH && !text[MACHINE_ID_LENGTH];
}

void nt_machine_id_read(char out[NT_MACHINE_ID_SIZE]) {
    static const char *const paths[] = {"/etc/machine-id", "/var/lib/dbus/machine-id"};

    for (size_t i = 0; i < NT_COUNT(paths); i++) {
        NT_CLEANUP(nt_file_close) int fd = open(paths[i], O_RDONLY | O_CLOEXEC);

        memset(out, 0, NT_MACHINE_ID_SIZE);
        if (fd >= 0 && read(fd, out, MACHINE_ID_LENGTH) > 0 && nt_machine_id_valid(out))
            return;
    }
    memset(out, '0', MACHINE_ID_LENGTH);
}
