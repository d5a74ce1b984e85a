#include "lib/runtime/plumbing.h"

#include <xxhash.h>

#include "lib/runtime/readable.h"

#define COMPILER "System.Runtime.CompilerServices."
#define THREADING "System.Threading."
#define TASKS "System.Threading.Tasks."

#define STATIC_LAMBDA "<.cctor>"
#define WORK_ITEM THREADING "IThreadPoolWorkItem.Execute"

#define METHODS_MAX 8

/*
 * A row covers a type's nested types and instantiations too, and the first that matches counts.
 * Methods in which a thread waits, or does work that was asked for by name, do not belong here.
 */
static const struct plumbing {
    nt_frame_kind kind;
    const char *type;
    const char *methods[METHODS_MAX]; /* how their names begin; none for all of them */
} table[] = {
    {NT_FRAME_INTERRUPTING, "System.Runtime.EH", {0}},
    {NT_FRAME_INTERRUPTING, THREADING "Thread", {"PollGC", "<PollGC>"}},
    {NT_FRAME_INTERRUPTING,
     "System.Diagnostics.Tracing.NativeRuntimeEventSource",
     {"Contention", "WaitHandleWait"}},

    {NT_FRAME_STARTING, COMPILER "AsyncMethodBuilderCore", {"Start"}},
    {NT_FRAME_STARTING, COMPILER "AsyncIteratorMethodBuilder", {"MoveNext"}},
    {NT_FRAME_STARTING, COMPILER "AsyncTaskMethodBuilder", {"Start"}},
    {NT_FRAME_STARTING, COMPILER "AsyncValueTaskMethodBuilder", {"Start"}},
    {NT_FRAME_STARTING, COMPILER "AsyncVoidMethodBuilder", {"Start"}},
    {NT_FRAME_STARTING, COMPILER "PoolingAsyncValueTaskMethodBuilder", {"Start"}},
    {NT_FRAME_PLUMBING, COMPILER "AsyncMethodBuilderCore", {0}},
    {NT_FRAME_PLUMBING, COMPILER "AsyncIteratorMethodBuilder", {0}},
    {NT_FRAME_PLUMBING, COMPILER "AsyncTaskMethodBuilder", {0}},
    {NT_FRAME_PLUMBING, COMPILER "AsyncValueTaskMethodBuilder", {0}},
    {NT_FRAME_PLUMBING, COMPILER "AsyncVoidMethodBuilder", {0}},
    {NT_FRAME_PLUMBING, COMPILER "PoolingAsyncValueTaskMethodBuilder", {0}},

    {NT_FRAME_PLUMBING, COMPILER "ConfiguredTaskAwaitable", {0}},
    {NT_FRAME_PLUMBING, COMPILER "ConfiguredValueTaskAwaitable", {0}},
    {NT_FRAME_PLUMBING, COMPILER "TaskAwaiter", {0}},
    {NT_FRAME_PLUMBING, COMPILER "ValueTaskAwaiter", {0}},
    {NT_FRAME_PLUMBING, COMPILER "YieldAwaitable", {0}},
    {NT_FRAME_PLUMBING, "System.Runtime.ExceptionServices.ExceptionDispatchInfo", {"Throw"}},

    {NT_FRAME_PLUMBING,
     TASKS "Task",
     {"Execute", "InnerInvoke", "Finish", "RunContinuations", "RunOrQueue", "TrySet",
      STATIC_LAMBDA}},
    {NT_FRAME_PLUMBING, TASKS "Task+DelayPromise", {"CompleteTimedOut", "TimerCallback"}},
    {NT_FRAME_PLUMBING, TASKS "Task+WhenAllPromise", {"Invoke"}},
    {NT_FRAME_PLUMBING, TASKS "AwaitTaskContinuation", {0}},
    {NT_FRAME_PLUMBING, TASKS "ContinuationResultTaskFromResultTask", {"InnerInvoke"}},
    {NT_FRAME_PLUMBING, TASKS "ContinuationResultTaskFromTask", {"InnerInvoke"}},
    {NT_FRAME_PLUMBING, TASKS "ContinuationTaskFromResultTask", {"InnerInvoke"}},
    {NT_FRAME_PLUMBING, TASKS "ContinuationTaskFromTask", {"InnerInvoke"}},
    {NT_FRAME_PLUMBING, TASKS "ContinueWithTaskContinuation", {0}},
    {NT_FRAME_PLUMBING, TASKS "Sources.ManualResetValueTaskSourceCore", {0}},
    {NT_FRAME_PLUMBING, TASKS "SynchronizationContextAwaitTaskContinuation", {0}},
    {NT_FRAME_PLUMBING, TASKS "TaskScheduler", {"TryRunInline"}},
    {NT_FRAME_PLUMBING, TASKS "TaskSchedulerAwaitTaskContinuation", {0}},
    {NT_FRAME_PLUMBING, TASKS "ThreadPoolTaskScheduler", {"TryExecuteTaskInline", STATIC_LAMBDA}},
    {NT_FRAME_PLUMBING, TASKS "UnwrapPromise", {0}},
    {NT_FRAME_PLUMBING, TASKS "ValueTask", {"get_Result", "ThrowIfCompleted"}},

    /* The JIT inlines these into a method once it is hot, which would make two sites of one. */
    {NT_FRAME_CODE, THREADING "Monitor", {"Enter_"}},
    {NT_FRAME_PLUMBING, THREADING "Monitor", {"Enter"}},
    {NT_FRAME_PLUMBING, THREADING "Lock", {"EnterScope"}},

    {NT_FRAME_PLUMBING, THREADING "ExecutionContext", {"Run"}},
    {NT_FRAME_PLUMBING, THREADING "PortableThreadPool", {"WorkerThreadStart", "WorkerDoWork"}},
    {NT_FRAME_PLUMBING, THREADING "QueueUserWorkItemCallback", {"Execute", STATIC_LAMBDA}},
    {NT_FRAME_PLUMBING, THREADING "QueueUserWorkItemCallbackDefaultContext", {"Execute"}},
    {NT_FRAME_PLUMBING, THREADING "Thread", {"StartCallback"}},
    {NT_FRAME_PLUMBING, THREADING "Thread+StartHelper", {"Run", "Callback"}},
    {NT_FRAME_PLUMBING, THREADING "ThreadHelper", {"ThreadStart"}},
    {NT_FRAME_PLUMBING, THREADING "ThreadPool", {STATIC_LAMBDA}},
    {NT_FRAME_PLUMBING, THREADING "ThreadPoolWorkQueue", {"Dispatch"}},
    {NT_FRAME_PLUMBING, THREADING "TimerQueue", {"FireNext", "AppDomainTimerCallback", WORK_ITEM}},
    {NT_FRAME_PLUMBING,
     THREADING "TimerQueueTimer",
     {"Fire", "CallCallback", STATIC_LAMBDA, WORK_ITEM}},
    {NT_FRAME_PLUMBING, THREADING "UnmanagedThreadPoolWorkItem", {0}},
    {NT_FRAME_PLUMBING, THREADING "_ThreadPoolWaitCallback", {0}},

    {NT_FRAME_PLUMBING, "Microsoft.FSharp.Control.AsyncPrimitives", {"Call", "Invoke", "Bind"}},
    {NT_FRAME_PLUMBING, "Microsoft.FSharp.Control.Trampoline", {0}},
    {NT_FRAME_PLUMBING, "Microsoft.FSharp.Control.TrampolineHolder", {0}},
    {NT_FRAME_PLUMBING, "<StartupCode$FSharp-Core>.$Async", {"Invoke"}},
};

static bool matches(const struct plumbing *row, nt_span type, nt_span name) {
    /* The row's name must end the type's, or be followed by one of these. strchr() accepts both. */
    if (!nt_span_starts_with(type, row->type) || !strchr("`+[", type.data[strlen(row->type)]))
        return false;
    for (size_t i = 0; i < METHODS_MAX && row->methods[i]; i++)
        if (nt_span_starts_with(name, row->methods[i]))
            return true;
    return !row->methods[0];
}

static nt_frame_kind kind_of(const nt_method_parts *method) {
    nt_span type = nt_span_of(method->type), name = nt_span_of(method->name);

    for (size_t i = 0; i < NT_COUNT(table); i++)
        if (matches(&table[i], type, name))
            return table[i].kind;

    /* An iterator's MoveNext returns a bool, and whoever calls it is its real caller. */
    if (nt_span_is(name, "MoveNext") && strstr(method->signature, "void") &&
        nt_readable_is_state_machine(method))
        return NT_FRAME_ASYNC;
    return NT_FRAME_CODE;
}

nt_fold_frame nt_fold_frame_of(const nt_method_parts *method, nt_span readable) {
    nt_span type = nt_span_of(method->type);

    return (nt_fold_frame){
        .name_hash = XXH3_64bits(readable.data, readable.size),
        .kind = kind_of(method),
        .is_expression = nt_span_is(type, "dynamicClass") &&
                         nt_span_starts_with(nt_span_of(method->name), "lambda_method"),
        .is_dispatcher = nt_span_starts_with(type, "Microsoft.AspNetCore.") ||
                         nt_span_starts_with(type, "Microsoft.Extensions.Internal.ObjectMethod"),
    };
}

bool nt_fold_stack(nt_fold_frame *frames, size_t count) {
    const nt_fold_frame *kept = NULL; /* the last so far */
    bool resumed = false;

    for (size_t i = 0; i < count; i++) {
        nt_fold_frame *frame = &frames[i];

        /* A stub of the same name starts each async method. */
        bool is_stub = kept && kept->kind == NT_FRAME_ASYNC && frame->kind == NT_FRAME_CODE &&
                       frame->name_hash == kept->name_hash;

        /* If it is the innermost, the handler may have been inlined into it. */
        bool is_glue = kept && frame->is_expression && i + 1 < count && frames[i + 1].is_dispatcher;

        resumed |=
            i > 0 && frames[i - 1].kind == NT_FRAME_ASYNC && frame->kind == NT_FRAME_PLUMBING;
        frame->folded = resumed || is_stub || is_glue || frame->kind > NT_FRAME_ASYNC;
        if (!frame->folded)
            kept = frame;
    }

    /* Where there is only plumbing, that is what was running. */
    for (size_t i = 0; !kept && i < count; i++) {
        if (frames[i].kind != NT_FRAME_INTERRUPTING || i + 1 == count) {
            frames[i].folded = false;
            break;
        }
    }
    return resumed;
}
