/*
 * Turns CPU samples into addresses, and names those that lie in libraries or in the kernel. The
 * main process asks about them as it does about any stack's. Call these within a turn of the
 * process.
 */
#pragma once

#include "daemon/inspector/inspected.h"
#include "daemon/inspector/kallsyms.h"

/* What all processes share. */
struct unwinding {
    nt_unwinder *unwinder; /* NULL until the first sample */
    struct kallsyms kallsyms;
};

void unwinding_init(struct unwinding *unwinding);
void unwinding_deinit(struct unwinding *unwinding);

/*
 * Always gives frames. `inspected` is NULL for an unknown process. Returns false if they are cut at
 * an address that a newer map may know.
 */
bool unwinding_run(struct unwinding *unwinding, struct inspected *inspected,
                   const nt_sample *sample, int64_t taken_after, int64_t time,
                   nt_sample_frames *frames);

/* Answers for the native addresses in the body of a MESSAGE_LOOK_UP. */
void unwinding_look_up(struct unwinding *unwinding, struct inspected *inspected, nt_cursor body,
                       int64_t time, struct answer *answer);
