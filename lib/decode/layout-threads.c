/* What threads do: exceptions, locks, waits, the thread pool, and samples. */
#include "lib/decode/table.h"

static const nt_field instance[] = {INSTANCE};

static const nt_field exception[] = {
    TEXT("ExceptionType"),
    TEXT("ExceptionMessage"),
    POINTER("ExceptionEIP"),
    STYLED(U32, "ExceptionHRESULT", HEX),
    STYLED(U16, "ExceptionFlags", HEX),
    INSTANCE,
};

static const nt_field handler[] = {ID("EntryEIP"), ID("MethodID"), TEXT("MethodName"), INSTANCE};

static const nt_field contention_start[] = {
    STYLED(U8, "ContentionFlags", CONTENTION),
    INSTANCE,
    POINTER("LockID"),
    POINTER("AssociatedObjectID"),
    FIELD(U64, "LockOwnerThreadID"),
};

static const nt_field contention_stop[] = {
    STYLED(U8, "ContentionFlags", CONTENTION),
    INSTANCE,
    FIELD(F64, "DurationNs"),
};

static const nt_field lock_created[] = {POINTER("LockID"), POINTER("AssociatedObjectID"), INSTANCE};

static const nt_field wait_start[] = {
    STYLED(U8, "WaitSource", WAIT_SOURCE),
    POINTER("AssociatedObjectID"),
    INSTANCE,
};

static const nt_field io_threads[] = {
    FIELD(U32, "IOThreadCount"),
    FIELD(U32, "RetiredIOThreads"),
    INSTANCE,
};

static const nt_field workers[] = {
    FIELD(U32, "ActiveWorkerThreadCount"),
    FIELD(U32, "RetiredWorkerThreadCount"),
    INSTANCE,
};

static const nt_field pool_sample[] = {FIELD(F64, "Throughput"), INSTANCE};

static const nt_field adjustment[] = {
    FIELD(F64, "AverageThroughput"),
    FIELD(U32, "NewWorkerThreadCount"),
    STYLED(U32, "Reason", POOL_REASON),
    INSTANCE,
};

static const nt_field pool_stats[] = {
    FIELD(F64, "Duration"),
    FIELD(F64, "Throughput"),
    FIELD(F64, "ThreadWave"),
    FIELD(F64, "ThroughputWave"),
    FIELD(F64, "ThroughputErrorEstimate"),
    FIELD(F64, "AverageThroughputErrorEstimate"),
    FIELD(F64, "ThroughputRatio"),
    FIELD(F64, "Confidence"),
    FIELD(F64, "NewControlSetting"),
    FIELD(U16, "NewThreadWaveMagnitude"),
    INSTANCE,
};

static const nt_field yield[] = {
    INSTANCE,
    FIELD(F64, "NsPerYield"),
    FIELD(F64, "EstablishedNsPerYield"),
};

static const nt_field min_max[] = {
    FIELD(U16, "MinWorkerThreads"),
    FIELD(U16, "MaxWorkerThreads"),
    FIELD(U16, "MinIOCompletionThreads"),
    FIELD(U16, "MaxIOCompletionThreads"),
    INSTANCE,
};

static const nt_field working[] = {FIELD(U32, "Count"), INSTANCE};

static const nt_field work[] = {POINTER("WorkID"), INSTANCE};

static const nt_field io_enqueue[] = {
    POINTER("NativeOverlapped"),
    POINTER("Overlapped"),
    FIELD(BOOL32, "MultiDequeues"),
    INSTANCE,
};

static const nt_field io_work[] = {POINTER("NativeOverlapped"), POINTER("Overlapped"), INSTANCE};

static const nt_field thread_start[] = {POINTER("ID"), INSTANCE};

static const nt_field thread_created[] = {
    ID("ManagedThreadID"),     ID("AppDomainID"),
    STYLED(U32, "Flags", HEX), FIELD(U32, "ManagedThreadIndex"),
    FIELD(U32, "OSThreadID"),  INSTANCE,
};

static const nt_field thread[] = {ID("ManagedThreadID"), ID("AppDomainID"), INSTANCE};

static const nt_table_row *const threads_rows[] = {
    [NT_CLR_EXCEPTION_THROWN] = EVENT("Exception/Start", START, exception, 1),
    [NT_CLR_EXCEPTION_STOP] = EMPTY_EVENT("Exception/Stop", STOP),
    [NT_CLR_CATCH_START] = EVENT("ExceptionCatch/Start", START, handler, 0),
    [NT_CLR_CATCH_STOP] = EMPTY_EVENT("ExceptionCatch/Stop", STOP),
    [NT_CLR_FINALLY_START] = EVENT("ExceptionFinally/Start", START, handler, 0),
    [NT_CLR_FINALLY_STOP] = EMPTY_EVENT("ExceptionFinally/Stop", STOP),
    [NT_CLR_FILTER_START] = EVENT("ExceptionFilter/Start", START, handler, 0),
    [NT_CLR_FILTER_STOP] = EMPTY_EVENT("ExceptionFilter/Stop", STOP),
    [NT_CLR_CONTENTION_START] = EVENT("Contention/Start", START, contention_start, 1, 2),
    [NT_CLR_CONTENTION_STOP] = EVENT("Contention/Stop", STOP, contention_stop, 0, 2),
    [NT_CLR_LOCK_CREATED] = EVENT("Contention/LockCreated", INFO, lock_created, 0),
    [NT_CLR_WAIT_START] = EVENT("WaitHandleWait/Start", START, wait_start, 0),
    [NT_CLR_WAIT_STOP] = EVENT("WaitHandleWait/Stop", STOP, instance, 0),
    [NT_CLR_IO_THREAD_CREATE] = EVENT("IOThreadCreation/Start", START, io_threads, 1),
    [NT_CLR_IO_THREAD_TERMINATE] = EVENT("IOThreadCreation/Stop", STOP, io_threads, 1),
    [NT_CLR_IO_THREAD_RETIRE] = EVENT("IOThreadRetirement/Start", START, io_threads, 1),
    [NT_CLR_IO_THREAD_UNRETIRE] = EVENT("IOThreadRetirement/Stop", STOP, io_threads, 1),
    [NT_CLR_POOL_WORKER_START] = EVENT("ThreadPoolWorkerThread/Start", START, workers, 0),
    [NT_CLR_POOL_WORKER_STOP] = EVENT("ThreadPoolWorkerThread/Stop", STOP, workers, 0),
    [NT_CLR_POOL_WORKER_WAIT] = EVENT("ThreadPoolWorkerThread/Wait", INFO, workers, 0),
    [NT_CLR_POOL_WORKER_RETIRE] =
        EVENT("ThreadPoolWorkerThreadRetirement/Start", START, workers, 0),
    [NT_CLR_POOL_WORKER_UNRETIRE] =
        EVENT("ThreadPoolWorkerThreadRetirement/Stop", STOP, workers, 0),
    [NT_CLR_POOL_SAMPLE] = EVENT("ThreadPoolWorkerThreadAdjustment/Sample", INFO, pool_sample, 0),
    [NT_CLR_POOL_ADJUSTMENT] =
        EVENT("ThreadPoolWorkerThreadAdjustment/Adjustment", INFO, adjustment, 0),
    [NT_CLR_POOL_STATS] = EVENT("ThreadPoolWorkerThreadAdjustment/Stats", INFO, pool_stats, 0),
    [NT_CLR_YIELD_MEASUREMENT] = EVENT("YieldProcessorMeasurement", INFO, yield, 0),
    [NT_CLR_POOL_MIN_MAX] = EVENT("ThreadPoolMinMaxThreads", INFO, min_max, 0),
    [NT_CLR_POOL_WORKING_COUNT] = EVENT("ThreadPoolWorkingThreadCount/Start", START, working, 0),
    [NT_CLR_POOL_ENQUEUE] = EVENT("ThreadPool/Enqueue", INFO, work, 0),
    [NT_CLR_POOL_DEQUEUE] = EVENT("ThreadPool/Dequeue", INFO, work, 0),
    [NT_CLR_POOL_IO_ENQUEUE] = EVENT("ThreadPool/IOEnqueue", INFO, io_enqueue, 0),
    [NT_CLR_POOL_IO_DEQUEUE] = EVENT("ThreadPool/IODequeue", INFO, io_work, 0),
    [NT_CLR_POOL_IO_PACK] = EVENT("ThreadPool/IOPack", INFO, io_work, 0),
    [NT_CLR_THREAD_CREATING] = EVENT("Thread/Creating", INFO, thread_start, 0),
    [NT_CLR_THREAD_RUNNING] = EVENT("Thread/Running", INFO, thread_start, 0),
    [NT_CLR_THREAD_CREATED] =
        EVENT("AppDomainResourceManagement/ThreadCreated", INFO, thread_created, 0),
    [NT_CLR_THREAD_TERMINATED] =
        EVENT("AppDomainResourceManagement/ThreadTerminated", INFO, thread, 0),
    [NT_CLR_THREAD_DOMAIN_ENTER] =
        EVENT("AppDomainResourceManagement/DomainEnter", INFO, thread, 0),
};

const nt_table nt_table_threads = LIST(threads_rows);

static const nt_table_row *const threads_rundown_rows[] = {
    [NT_DC_THREAD] = EVENT("Loader/ThreadDCStop", INFO, thread_created, 0),
};

const nt_table nt_table_threads_rundown = LIST(threads_rundown_rows);

static const nt_field sample[] = {STYLED(U32, "Type", SAMPLE_TYPE)};

static const nt_table_row *const sampler_rows[] = {
    [NT_SAMPLER_SAMPLE] = EVENT("Thread/Sample", INFO, sample, 0),
};

const nt_table nt_table_sampler = LIST(sampler_rows);
