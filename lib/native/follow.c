#include "lib/native/follow.h"

#include "lib/native/path.h"

#define JUMPS_MAX 128
#define PENDING_MAX 32

#define WINDOW_SIZE 512
#define PAGE_SIZE_MIN 4096
#define INSTRUCTION_SIZE_MAX 15

/* A read may be a system call, which takes as long as this many instructions. */
#define READ_COST 64

struct search {
    const nt_follow_source *source;
    const nt_thread *thread;
    nt_follow_start start;
    uint64_t start_sp;
    size_t cost;

    uint64_t window_start;
    size_t window_size;
    uint8_t window[WINDOW_SIZE];

    size_t jump_count, pending_count;
    uint64_t jumps[JUMPS_MAX];    /* the addresses of the jumps and branches that were passed */
    nt_path pending[PENDING_MAX]; /* the other ways of those branches */
};

static nt_cursor code_at(struct search *search, uint64_t pc) {
    const nt_follow_source *source = search->source;
    uint64_t offset = pc - search->window_start;

    if (offset >= search->window_size || search->window_size - offset < INSTRUCTION_SIZE_MAX) {
        size_t to_page_end = PAGE_SIZE_MIN - pc % PAGE_SIZE_MIN;

        /* The next page need not be mapped. */
        search->window_size = WINDOW_SIZE;
        if (!source->read(source->context, pc, search->window, WINDOW_SIZE))
            search->window_size =
                to_page_end < WINDOW_SIZE &&
                        source->read(source->context, pc, search->window, to_page_end)
                    ? to_page_end
                    : 0;
        search->window_start = pc;
        search->cost += READ_COST;
        offset = 0;
    }
    return nt_cursor_over(search->window + offset, search->window_size - offset);
}

static bool is_new_jump(struct search *search, uint64_t address) {
    for (size_t i = 0; i < search->jump_count; i++)
        if (search->jumps[i] == address)
            return false;
    if (search->jump_count == JUMPS_MAX)
        return false;
    search->jumps[search->jump_count++] = address;
    return true;
}

/* A call may never return, so the path waits until all those with fewer calls have been tried. */
static void put_off(struct search *search, nt_path *path) {
    path->link = 0;
    path->call_sp = NT_MAX(path->call_sp, path->sp);
    search->pending_count -= search->pending_count == PENDING_MAX;
    memmove(search->pending + 1, search->pending, search->pending_count++ * sizeof(*path));
    search->pending[0] = *path;
}

/* Runs the path until it leaves its function. False if it ends in any other way, or is put off. */
static bool run(struct search *search, nt_path *path) {
    while (search->cost++ < NT_FOLLOW_COST_MAX - READ_COST) {
        nt_cursor code = code_at(search, path->pc);
        uint64_t address = path->pc, target = 0;
        nt_flow flow = search->thread->machine == EM_X86_64
                           ? nt_path_step_x64(path, search->thread, &code, &target)
                           : nt_path_step_arm64(path, search->thread, &code, &target);

        if (code.failed || flow == NT_FLOW_STOP)
            return false;
        if (flow == NT_FLOW_LEAVE || flow == NT_FLOW_INDIRECT)
            return flow == NT_FLOW_LEAVE || search->start == NT_FOLLOW_IN_STUB;
        if (flow == NT_FLOW_ON)
            continue;
        if (flow == NT_FLOW_CALL) {
            put_off(search, path);
            return false;
        }
        if (!is_new_jump(search, address))
            return false;

        /* The way out tends to lie ahead, so the further way of a branch is tried first. */
        if (flow == NT_FLOW_BRANCH && search->pending_count < PENDING_MAX) {
            search->pending[search->pending_count] = *path;
            search->pending[search->pending_count++].pc = NT_MIN(path->pc, target);
        }
        path->pc = flow == NT_FLOW_BRANCH ? NT_MAX(path->pc, target) : target;
    }
    return false;
}

static bool take_return(const struct search *search, nt_path *path, nt_registers *caller) {
    const nt_thread *thread = search->thread;

    if (!path->sp || path->sp < search->start_sp)
        return false;

    /*
     * After a call that never returns, a path runs into the next function. On arm64 that call has
     * spoiled the link. On x86-64 the stack is then as it was at the call, which its alignment
     * rules out for a true return.
     */
    if (thread->machine == EM_X86_64) {
        if (path->sp <= path->call_sp)
            return false;
        path->link = nt_path_load(path, thread, path->sp);
        path->sp += NT_WORD;
    }
    *caller = (nt_registers){.pc = nt_thread_code_address(thread, path->link)};
    caller->values[thread->sp] = path->sp;
    caller->values[thread->fp] = path->fp;
    return caller->pc && search->source->is_caller(search->source->context, caller->pc);
}

bool nt_follow(const nt_follow_source *source, const nt_thread *thread, nt_follow_start start,
               const nt_registers *frame, nt_registers *caller, size_t *cost) {
    uint64_t sp = frame->values[thread->sp];
    struct search search = {
        .source = source, .thread = thread, .start = start, .start_sp = sp, .pending_count = 1};
    bool found = false;

    search.pending[0] = (nt_path){.pc = frame->pc,
                                  .sp = sp,
                                  .fp = frame->values[thread->fp],
                                  .link = frame->values[thread->link],
                                  .call_sp = start == NT_FOLLOW_AFTER_CALL ? sp : 0};
    while (!found && search.pending_count) {
        nt_path path = search.pending[--search.pending_count];

        found = run(&search, &path) && take_return(&search, &path, caller);
    }
    *cost += NT_MIN(search.cost, NT_FOLLOW_COST_MAX);
    return found;
}
