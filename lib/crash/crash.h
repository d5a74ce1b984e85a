/* Why a process crashed, as the event Crash holds it. docs/recording.md says where it is from. */
#pragma once

#include <stdbool.h>

typedef enum nt_crash_kind {
    NT_CRASH_UNKNOWN,     /* It crashed, but the runtime's text could not be had. */
    NT_CRASH_UNCONFIRMED, /* Nor could its exit status, so it may as well have been killed. */
    NT_CRASH_UNHANDLED_EXCEPTION,
    NT_CRASH_FAIL_FAST,
    NT_CRASH_STACK_OVERFLOW,
    NT_CRASH_OUT_OF_MEMORY,
    NT_CRASH_FATAL_ERROR, /* This is an access violation, or a fault of the runtime itself. */
    NT_CRASH_KINDS,
} nt_crash_kind;

/* With these limits in bytes, the event stays within the 64 KB that TraceEvent allows. */
#define NT_CRASH_STACK_MAX 8192
#define NT_CRASH_INNER_MAX 4096

/* This begins "[the 2 frames above, 9 times]" and "[the frame above, 9 times]". */
#define NT_CRASH_REPEATS "[the "

/*
 * The texts come from a traced process, and are empty if unknown. A stack has a frame on each line,
 * innermost first and as the runtime spelled it. A line in square brackets is no frame, but says
 * that some repeat or were left out.
 */
typedef struct nt_crash {
    const char *kind; /* This is a word of nt_crash_kind_name(). */
    const char *type, *message, *stack;
    const char *inner; /* Each inner exception has a line "Type: message", the outermost first. */
    const char *cause_type, *cause_message, *cause_stack; /* These are the innermost one's. */
    const char *source;  /* This is where standard error went, such as "journal". */
    const char *problem; /* This says why there is no text, and the next where to look. */
    const char *advice;
} nt_crash;

const char *nt_crash_kind_name(nt_crash_kind kind);

/* A word that this release does not know gives NT_CRASH_UNKNOWN. */
nt_crash_kind nt_crash_kind_of(const nt_crash *crash);

static inline bool nt_crash_has_text(nt_crash_kind kind) {
    return kind > NT_CRASH_UNCONFIRMED;
}
