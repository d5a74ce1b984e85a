#include "daemon/process/stderr-place.h"

#include <inttypes.h>

#define REDIRECT "Send it to the journal, to a container's log or to a file."

static const struct stderr_traits table[STDERR_KINDS] = {
    [STDERR_UNSEEN] = {"unknown", "the daemon has not seen where its standard error goes",
                       "The daemon must share its PID namespace, or be in one around it."},
    [STDERR_DENIED] = {"denied", "the daemon may not see where its standard error goes",
                       "Run nettraced as that process's user, as root, or as its unit does."},
    [STDERR_CLOSED] = {"closed", "its standard error is not open for writing", REDIRECT},
    [STDERR_UNPROVEN] = {"unproven",
                         "its standard error is another user's file, which takes Linux 5.14",
                         "Give the file to the process's user."},
    [STDERR_NULL] = {"null", "its standard error is /dev/null", REDIRECT},
    [STDERR_TERMINAL] = {"terminal", "its standard error is a terminal", REDIRECT},
    [STDERR_DEVICE] = {"device", "its standard error is a device", REDIRECT},
    [STDERR_PIPE] = {"pipe", "its standard error is a pipe", REDIRECT},
    [STDERR_CONTAINER] = {"container", "its container has no log that the daemon can read",
                          "Use the log driver json-file, k8s-file or journald."},
    [STDERR_FILE] = {"file"},
    [STDERR_JOURNAL] = {"journal", .is_late = true},
    [STDERR_CONTAINER_JOURNAL] = {"container_journal", .is_late = true},
    [STDERR_DOCKER_FILE] = {"docker_log", .format = NT_LOG_DOCKER, .is_late = true},
    [STDERR_CRI_FILE] = {"cri_log", .format = NT_LOG_CRI, .is_late = true},
};

const struct stderr_traits *stderr_place_traits(const struct stderr_place *place) {
    return &table[place->kind];
}

void stderr_place_advise(nt_buf *out, const struct stderr_place *place, uint64_t pid,
                         const nt_process_labels *labels) {
    const char *container = nt_process_labels_get(labels, NT_PROCESS_CONTAINER);
    bool is_contained = place->kind == STDERR_CONTAINER || place->kind == STDERR_CONTAINER_JOURNAL;

    if (place->kind == STDERR_NULL || place->kind == STDERR_CLOSED)
        nt_buf_put_text(out, "The text is lost; 'coredumpctl list' may have a core dump.");
    else if (place->kind == STDERR_JOURNAL)
        nt_buf_printf(out, "Try 'journalctl _PID=%" PRIu64 "' and 'coredumpctl list'.", pid);
    else if (*place->path && (place->kind != STDERR_TERMINAL || !*container))
        nt_buf_printf(out, "Look at %s.", place->path);
    else if (is_contained || *container)
        nt_buf_printf(out, "Look at the log of its container%s%s.", *container ? " " : "",
                      container);
    else if (place->kind == STDERR_PIPE)
        nt_buf_put_text(out,
                        "Look at the output of the program that started it or read that pipe.");
    else
        nt_buf_put_text(out, "Look where its standard error went.");
}
