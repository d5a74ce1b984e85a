/*
 * Stacks by the names of their frames, each kept once. Equal stacks are the same pointer, whichever
 * process, file or addresses they came from, and they last as long as the table.
 *
 * Name a stack while its record is being handed out, because addresses get reused. The table uses
 * the stack's mark, so nothing else that does, such as a composer, may see the same records.
 */
#pragma once

#include "lib/merge/process.h"
#include "lib/nettrace/event.h"

/* Past this, every new stack is the one frame NT_FRAME_OTHER. */
#define NT_STACKS_MEMORY_MAX (128 * NT_MIB)

#define NT_FRAME_UNNAMED "[unnamed]"
#define NT_FRAME_OTHER "[other stacks]"

/* Valid UTF-8, but from a traced process. */
typedef struct nt_frame {
    const char *name;   /* "Namespace.Type.Method(int32,bool)", or one of the two above */
    size_t plain_size;  /* of the name without its parameters */
    const char *module; /* empty if unknown */
    uint32_t id;        /* its index in nt_stacks.frames */
    bool is_plumbing;   /* where the runtime parks a thread, or dispatches an exception */
} nt_frame;

typedef struct nt_named_stack {
    uint32_t id; /* its index in nt_stacks.stacks */
    uint32_t count;
    uint32_t unnamed;       /* how many of its frames are NT_FRAME_UNNAMED */
    const uint32_t *frames; /* their ids, innermost first */
} nt_named_stack;

/* Zeroed, it is ready. It holds methods' names, so release it before the merger. */
typedef struct nt_stacks {
    NT_ARRAY(const nt_frame *) frames;
    NT_ARRAY(const nt_named_stack *) stacks;
    nt_dict frames_by_text;
    nt_map frames_by_name; /* by nt_method_name, with a reference on each */
    nt_dict stacks_by_frames;
    nt_buf text, ids;
} nt_stacks;

void nt_stacks_deinit(nt_stacks *stacks);

/*
 * A NULL stack has no frames. Plumbing at the inner end is left out, so that a sample goes to the
 * code that was really running, and an exception to the code that threw. NULL when out of memory.
 */
const nt_named_stack *nt_stacks_name(nt_stacks *stacks, const nt_process *process, nt_stack *stack);

/* The stack of no frames. NULL when out of memory. */
const nt_named_stack *nt_stacks_empty(nt_stacks *stacks);

static inline const nt_frame *nt_stacks_frame(const nt_stacks *stacks, const nt_named_stack *stack,
                                              size_t depth) {
    return stacks->frames.items[stack->frames[depth]];
}
