/* Words for where a process's standard error goes, and for what that means when it crashes. */
#pragma once

#include "daemon/connector/protocol.h"
#include "lib/crash/log.h"

struct stderr_traits {
    const char *word;    /* This is for scripts, and never changes. */
    const char *problem; /* It says why a crash's text is out of reach, or else is NULL. */
    const char *cure;
    nt_log_format format;
    bool is_late; /* Another process carries the text there, so it arrives after the death. */
};

const struct stderr_traits *stderr_place_traits(const struct stderr_place *place);

/* Appends a sentence on where to look for the text of a process that has crashed. */
void stderr_place_advise(nt_buf *out, const struct stderr_place *place, uint64_t pid,
                         const nt_process_labels *labels);
