/*
 * Folds away the frames that only carry a call: the machinery of async methods, tasks, timers and
 * the thread pool. They differ with how a method came to run, and say nothing of what it did.
 */
#pragma once

#include "lib/runtime/method.h"

typedef enum nt_frame_kind {
    NT_FRAME_CODE,     /* also a frame without a name */
    NT_FRAME_ASYNC,    /* the body of an async method */
    NT_FRAME_STARTING, /* plumbing that runs an async method up to its first await */
    NT_FRAME_PLUMBING,
    NT_FRAME_INTERRUPTING, /* The runtime parks a thread in it, dispatches a throw, or traces. */
} nt_frame_kind;

/* What folding needs to know of a frame. A zeroed one stands for a frame without a name. */
typedef struct nt_fold_frame {
    uint64_t name_hash; /* of its readable name */
    nt_frame_kind kind;
    bool is_expression; /* It was compiled from an expression tree. */
    bool is_dispatcher; /* It is ASP.NET Core's, which calls handlers through such code. */
    bool folded;        /* nt_fold_stack() sets this */
} nt_fold_frame;

/* `readable` is what nt_readable_method() gives for the method. */
nt_fold_frame nt_fold_frame_of(const nt_method_parts *method, nt_span readable);

/*
 * Marks the frames to leave out of a stack, which has its innermost first. One always stays.
 *
 * Below an async method that has resumed lies whatever completed the awaited task, often the very
 * method that it called. Those are no callers, so the stack ends there, and then this returns true.
 */
bool nt_fold_stack(nt_fold_frame *frames, size_t count);
