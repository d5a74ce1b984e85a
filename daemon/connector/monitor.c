#include "daemon/connector/monitor.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "lib/store/file.h"

#define ANCESTORS_MAX 64

/* Its name and arguments would not do: whoever starts a setuid program chooses those. */
enum monitor_kind monitor_kind_of(int proc_fd) {
    char program[PATH_MAX];
    ssize_t size = readlinkat(proc_fd, "exe", program, sizeof(program) - 1);

    program[NT_MAX(size, 0)] = 0;

    nt_span name = nt_span_of(strrchr(program, '/') ?: "");
    if (nt_span_is(name, "/conmon") || nt_span_is(name, "/conmon" PROC_DELETED))
        return MONITOR_CONMON;
    return nt_span_starts_with(name, "/containerd-shim") ? MONITOR_SHIM : MONITOR_NONE;
}

int monitor_open(int proc_fd) {
    int ancestor_fd = proc_open_parent(proc_fd);
    int monitor_fd = -1;

    for (int i = 0; i < ANCESTORS_MAX && ancestor_fd >= 0; i++) {
        int next_fd = proc_open_parent(ancestor_fd);
        struct proc_status status;

        if (monitor_kind_of(ancestor_fd) && proc_read_status(ancestor_fd, &status) == 0 &&
            !status.namespaced) {
            nt_file_close(&monitor_fd);
            monitor_fd = ancestor_fd;
        } else {
            close(ancestor_fd);
        }
        ancestor_fd = next_fd;
    }
    /* Unless the walk has reached the top, the true monitor may be further up. */
    if (ancestor_fd != -ENOENT)
        nt_file_close(&monitor_fd);
    nt_file_close(&ancestor_fd);
    return monitor_fd < 0 ? -ENOENT : monitor_fd;
}
