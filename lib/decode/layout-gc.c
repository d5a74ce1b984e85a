/* The garbage collector, allocations and heap dumps. */
#include "lib/decode/table.h"

static const nt_field instance[] = {INSTANCE};

static const nt_field start[] = {
    FIELD(U32, "Count"),
    FIELD(U32, "Depth"),
    STYLED(U32, "Reason", GC_REASON),
    STYLED(U32, "Type", GC_TYPE),
    INSTANCE,
    FIELD(U64, "ClientSequenceNumber"),
};

static const nt_field stop[] = {FIELD(U32, "Count"), FIELD(U32, "Depth"), INSTANCE};

static const nt_field heap_stats[] = {
    FIELD(U64, "GenerationSize0"),
    FIELD(U64, "TotalPromotedSize0"),
    FIELD(U64, "GenerationSize1"),
    FIELD(U64, "TotalPromotedSize1"),
    FIELD(U64, "GenerationSize2"),
    FIELD(U64, "TotalPromotedSize2"),
    FIELD(U64, "GenerationSize3"),
    FIELD(U64, "TotalPromotedSize3"),
    FIELD(U64, "FinalizationPromotedSize"),
    FIELD(U64, "FinalizationPromotedCount"),
    FIELD(U32, "PinnedObjectCount"),
    FIELD(U32, "SinkBlockCount"),
    FIELD(U32, "GCHandleCount"),
    INSTANCE,
    FIELD(U64, "GenerationSize4"),
    FIELD(U64, "TotalPromotedSize4"),
};

static const nt_field create_segment[] = {
    ID("Address"),
    FIELD(U64, "Size"),
    STYLED(U32, "Type", GC_SEGMENT),
    INSTANCE,
};

static const nt_field free_segment[] = {ID("Address"), INSTANCE};

static const nt_field suspend[] = {
    STYLED(U32, "Reason", SUSPEND_REASON),
    FIELD(U32, "Count"),
    INSTANCE,
};

static const nt_field count[] = {FIELD(U32, "Count"), INSTANCE};

static const nt_field triggered[] = {STYLED(U32, "Reason", GC_REASON), INSTANCE};

static const nt_field allocation_tick[] = {
    FIELD(U32, "AllocationAmount"),
    STYLED(U32, "AllocationKind", ALLOCATION_KIND),
    INSTANCE,
    FIELD(U64, "AllocationAmount64"),
    POINTER("TypeID"),
    TEXT("TypeName"),
    FIELD(U32, "HeapIndex"),
    POINTER("Address"),
    FIELD(U64, "ObjectSize"),
};

static const nt_field allocation_sampled[] = {
    STYLED(U32, "AllocationKind", ALLOCATION_KIND),
    INSTANCE,
    POINTER("TypeID"),
    TEXT("TypeName"),
    POINTER("Address"),
    FIELD(U64, "ObjectSize"),
    FIELD(U64, "SampledByteOffset"),
};

static const nt_field sampled_object[] = {
    POINTER("Address"),
    POINTER("TypeID"),
    FIELD(U32, "ObjectCountForTypeSample"),
    FIELD(U64, "TotalSizeForTypeSample"),
    INSTANCE,
};

static const nt_field type[] = {
    ID("TypeID"),
    ID("ModuleID"),
    STYLED(U32, "TypeNameID", HEX),
    STYLED(U32, "Flags", HEX),
    FIELD(U8, "CorElementType"),
    TEXT("Name"),
    FIELD(U32, "TypeParameterCount"),
    COUNTED("TypeParameters", 6, ID("")),
};

static const nt_field types[] = {
    FIELD(U32, "Count"),
    INSTANCE,
    COUNTED("Values", 0, OBJECT("", type)),
};

static const nt_field root_edge[] = {
    POINTER("RootedNodeAddress"),
    STYLED(U8, "GCRootKind", GC_ROOT),
    STYLED(U32, "GCRootFlag", HEX),
    POINTER("GCRootID"),
};

static const nt_field root_edges[] = {
    FIELD(U32, "Index"),
    FIELD(U32, "Count"),
    INSTANCE,
    COUNTED("Values", 1, OBJECT("", root_edge)),
};

static const nt_field weak_edge[] = {
    POINTER("GCKeyNodeID"),
    POINTER("GCValueNodeID"),
    POINTER("GCRootID"),
};

static const nt_field weak_edges[] = {
    FIELD(U32, "Index"),
    FIELD(U32, "Count"),
    INSTANCE,
    COUNTED("Values", 1, OBJECT("", weak_edge)),
};

static const nt_field node[] = {
    POINTER("Address"),
    FIELD(U64, "Size"),
    ID("TypeID"),
    FIELD(U64, "EdgeCount"),
};

static const nt_field nodes[] = {
    FIELD(U32, "Index"),
    FIELD(U32, "Count"),
    INSTANCE,
    COUNTED("Values", 1, OBJECT("", node)),
};

static const nt_field edge[] = {POINTER("Value"), FIELD(U32, "ReferencingFieldID")};

static const nt_field edges[] = {
    FIELD(U32, "Index"),
    FIELD(U32, "Count"),
    INSTANCE,
    COUNTED("Values", 1, OBJECT("", edge)),
};

static const nt_field survivor[] = {POINTER("RangeBase"), FIELD(U64, "RangeLength")};

static const nt_field survivors[] = {
    FIELD(U32, "Index"),
    FIELD(U32, "Count"),
    INSTANCE,
    COUNTED("Values", 1, OBJECT("", survivor)),
};

static const nt_field move[] = {
    POINTER("OldRangeBase"),
    POINTER("NewRangeBase"),
    FIELD(U64, "RangeLength"),
};

static const nt_field moves[] = {
    FIELD(U32, "Index"),
    FIELD(U32, "Count"),
    INSTANCE,
    COUNTED("Values", 1, OBJECT("", move)),
};

static const nt_field ccw[] = {
    ID("GCRootID"),
    ID("ObjectID"),
    ID("TypeID"),
    ID("IUnknown"),
    FIELD(U32, "RefCount"),
    FIELD(U32, "PeggedRefCount"),
    STYLED(U32, "Flags", HEX),
};

static const nt_field ccws[] = {
    FIELD(U32, "Count"),
    INSTANCE,
    COUNTED("Values", 0, OBJECT("", ccw)),
};

static const nt_field rcw[] = {
    ID("ObjectID"), ID("TypeID"),           ID("IUnknown"),
    ID("VTable"),   FIELD(U32, "RefCount"), STYLED(U32, "Flags", HEX),
};

static const nt_field rcws[] = {
    FIELD(U32, "Count"),
    INSTANCE,
    COUNTED("Values", 0, OBJECT("", rcw)),
};

static const nt_field static_root[] = {
    ID("GCRootID"), ID("ObjectID"), ID("TypeID"), STYLED(U32, "Flags", HEX), TEXT("FieldName"),
};

static const nt_field static_roots[] = {
    FIELD(U32, "Count"),
    ID("AppDomainID"),
    INSTANCE,
    COUNTED("Values", 0, OBJECT("", static_root)),
};

static const nt_field generation_range[] = {
    FIELD(U8, "Generation"),
    POINTER("RangeStart"),
    FIELD(U64, "RangeUsedLength"),
    FIELD(U64, "RangeReservedLength"),
    INSTANCE,
};

static const nt_field finalize[] = {POINTER("TypeID"), POINTER("ObjectID"), INSTANCE};

static const nt_field set_handle[] = {
    POINTER("HandleID"),      POINTER("ObjectID"), STYLED(U32, "Kind", GC_HANDLE),
    FIELD(U32, "Generation"), ID("AppDomainID"),   INSTANCE,
};

static const nt_field destroy_handle[] = {POINTER("HandleID"), INSTANCE};

static const nt_field pin[] = {
    POINTER("HandleID"), POINTER("ObjectID"), FIELD(U64, "ObjectSize"), TEXT("TypeName"), INSTANCE,
};

static const nt_field dynamic[] = {
    TEXT("Name"),
    FIELD(U32, "DataSize"),
    COUNTED("Data", 1, FIELD(U8, "")),
    INSTANCE,
};

static const nt_field add_pressure[] = {FIELD(U64, "BytesAllocated"), INSTANCE};

static const nt_field remove_pressure[] = {FIELD(U64, "BytesFreed"), INSTANCE};

static const nt_field mark[] = {
    FIELD(U32, "HeapNum"),
    INSTANCE,
    STYLED(U32, "Type", GC_MARK),
    FIELD(U64, "Bytes"),
};

static const nt_field join[] = {
    FIELD(U32, "Heap"),
    STYLED(U32, "JoinTime", GC_JOIN_TIME),
    STYLED(U32, "JoinType", GC_JOIN_TYPE),
    INSTANCE,
    FIELD(U32, "JoinID"),
};

static const nt_field generation[] = {
    STYLED(POINTER, "SizeBefore", AMOUNT),
    STYLED(POINTER, "FreeListSpaceBefore", AMOUNT),
    STYLED(POINTER, "FreeObjSpaceBefore", AMOUNT),
    STYLED(POINTER, "SizeAfter", AMOUNT),
    STYLED(POINTER, "FreeListSpaceAfter", AMOUNT),
    STYLED(POINTER, "FreeObjSpaceAfter", AMOUNT),
    STYLED(POINTER, "In", AMOUNT),
    STYLED(POINTER, "PinnedSurv", AMOUNT),
    STYLED(POINTER, "NonePinnedSurv", AMOUNT),
    STYLED(POINTER, "NewAllocation", AMOUNT),
};

static const nt_field per_heap_history[] = {
    INSTANCE,
    STYLED(POINTER, "FreeListAllocated", AMOUNT),
    STYLED(POINTER, "FreeListRejected", AMOUNT),
    STYLED(POINTER, "EndOfSegAllocated", AMOUNT),
    STYLED(POINTER, "CondemnedAllocated", AMOUNT),
    STYLED(POINTER, "PinnedAllocated", AMOUNT),
    STYLED(POINTER, "PinnedAllocatedAdvance", AMOUNT),
    FIELD(U32, "RunningFreeListEfficiency"),
    STYLED(U32, "CondemnReasons0", HEX),
    STYLED(U32, "CondemnReasons1", HEX),
    STYLED(U32, "CompactMechanisms", HEX),
    STYLED(U32, "ExpandMechanisms", HEX),
    FIELD(U32, "HeapIndex"),
    STYLED(POINTER, "ExtraGen0Commit", AMOUNT),
    FIELD(U32, "Count"),
    COUNTED("Values", 14, OBJECT("", generation)),
};

static const nt_field global_history[] = {
    FIELD(U64, "FinalYoungestDesired"),
    FIELD(I32, "NumHeaps"),
    FIELD(U32, "CondemnedGeneration"),
    FIELD(U32, "Gen0ReductionCount"),
    STYLED(U32, "Reason", GC_REASON),
    STYLED(U32, "GlobalMechanisms", HEX),
    INSTANCE,
    STYLED(U32, "PauseMode", GC_PAUSE_MODE),
    FIELD(U32, "MemoryPressure"),
    STYLED(U32, "CondemnReasons0", HEX),
    STYLED(U32, "CondemnReasons1", HEX),
    FIELD(U32, "Count"),
    COUNTED("Times", 11, FIELD(U32, "")),
};

/* The runtime sends a C structure as it lies in memory. The manifest omits its padding. */
static const nt_field loh_heap[] = {
    FIELD(U32, "TimePlan"),
    FIELD(U32, "TimeCompact"),
    FIELD(U32, "TimeRelocate"),
    FIELD(U32, "Padding"),
    STYLED(POINTER, "TotalRefs", AMOUNT),
    STYLED(POINTER, "ZeroRefs", AMOUNT),
};

static const nt_field loh_compact[] = {
    INSTANCE,
    FIELD(U16, "Count"),
    COUNTED("Values", 1, OBJECT("", loh_heap)),
};

/* Buckets follow. They stay bytes, as no capture has shown whether they are padded too. */
static const nt_field fit_buckets[] = {
    INSTANCE,
    FIELD(U16, "BucketKind"),
    FIELD(U64, "TotalSize"),
    FIELD(U16, "Count"),

};

static const nt_field domain_allocated[] = {ID("AppDomainID"), FIELD(U64, "Allocated"), INSTANCE};

static const nt_field domain_survived[] = {
    ID("AppDomainID"),
    FIELD(U64, "Survived"),
    FIELD(U64, "ProcessSurvived"),
    INSTANCE,
};

static const nt_table_row *const gc_rows[] = {
    [NT_CLR_GC_START] = EVENT("GC/Start", START, start, 1, 5),
    [NT_CLR_GC_STOP] = EVENT("GC/Stop", STOP, stop, 1),
    [NT_CLR_GC_RESTART_STOP] = EVENT("GC/RestartEEStop", INFO, instance, 1),
    [NT_CLR_GC_HEAP_STATS] = EVENT("GC/HeapStats", INFO, heap_stats, 1, 14),
    [NT_CLR_GC_CREATE_SEGMENT] = EVENT("GC/CreateSegment", INFO, create_segment, 1),
    [NT_CLR_GC_FREE_SEGMENT] = EVENT("GC/FreeSegment", INFO, free_segment, 1),
    [NT_CLR_GC_RESTART_START] = EVENT("GC/RestartEEStart", INFO, instance, 1),
    [NT_CLR_GC_SUSPEND_STOP] = EVENT("GC/SuspendEEStop", INFO, instance, 1),
    [NT_CLR_GC_SUSPEND_START] = EVENT("GC/SuspendEEStart", INFO, suspend, 1),
    [NT_CLR_GC_ALLOCATION_TICK] = EVENT("GC/AllocationTick", INFO, allocation_tick, 1, 3, 7, 8),
    [NT_CLR_GC_CREATE_THREAD] = EVENT("GC/CreateConcurrentThread", INFO, instance, 1),
    [NT_CLR_GC_TERMINATE_THREAD] = EVENT("GC/TerminateConcurrentThread", INFO, instance, 1),
    [NT_CLR_GC_FINALIZERS_STOP] = EVENT("GC/FinalizersStop", INFO, count, 1),
    [NT_CLR_GC_FINALIZERS_START] = EVENT("GC/FinalizersStart", INFO, instance, 1),
    [NT_CLR_BULK_TYPE] = EVENT("Type/BulkType", INFO, types, 0),
    [NT_CLR_GC_BULK_ROOT_EDGE] = EVENT("GC/BulkRootEdge", INFO, root_edges, 0),
    [NT_CLR_GC_BULK_WEAK_TABLE_EDGE] =
        EVENT("GC/BulkRootConditionalWeakTableElementEdge", INFO, weak_edges, 0),
    [NT_CLR_GC_BULK_NODE] = EVENT("GC/BulkNode", INFO, nodes, 0),
    [NT_CLR_GC_BULK_EDGE] = EVENT("GC/BulkEdge", INFO, edges, 0),
    [NT_CLR_GC_SAMPLED_ALLOCATION_HIGH] =
        EVENT("GC/SampledObjectAllocation", INFO, sampled_object, 0),
    [NT_CLR_GC_BULK_SURVIVING_RANGES] = EVENT("GC/BulkSurvivingObjectRanges", INFO, survivors, 0),
    [NT_CLR_GC_BULK_MOVED_RANGES] = EVENT("GC/BulkMovedObjectRanges", INFO, moves, 0),
    [NT_CLR_GC_GENERATION_RANGE] = EVENT("GC/GenerationRange", INFO, generation_range, 0),
    [NT_CLR_GC_FINALIZE_OBJECT] = EVENT("GC/FinalizeObject", INFO, finalize, 0),
    [NT_CLR_GC_SET_HANDLE] = EVENT("GC/SetGCHandle", INFO, set_handle, 0),
    [NT_CLR_GC_DESTROY_HANDLE] = EVENT("GC/DestroyGCHandle", INFO, destroy_handle, 0),
    [NT_CLR_GC_SAMPLED_ALLOCATION_LOW] =
        EVENT("GC/SampledObjectAllocation", INFO, sampled_object, 0),
    [NT_CLR_GC_PIN_OBJECT] = EVENT("GC/PinObjectAtGCTime", INFO, pin, 0),
    [NT_CLR_GC_TRIGGERED] = EVENT("GC/Triggered", INFO, triggered, 0),
    [NT_CLR_GC_BULK_ROOT_CCW] = EVENT("GC/BulkRootCCW", INFO, ccws, 0),
    [NT_CLR_GC_BULK_RCW] = EVENT("GC/BulkRCW", INFO, rcws, 0),
    [NT_CLR_GC_BULK_ROOT_STATIC] = EVENT("GC/BulkRootStaticVar", INFO, static_roots, 0),
    [NT_CLR_GC_DYNAMIC] = EVENT("GC/DynamicTraceEvent", INFO, dynamic, 0),
    [NT_CLR_DOMAIN_ALLOCATED] =
        EVENT("AppDomainResourceManagement/MemAllocated", INFO, domain_allocated, 0),
    [NT_CLR_DOMAIN_SURVIVED] =
        EVENT("AppDomainResourceManagement/MemSurvived", INFO, domain_survived, 0),
    [NT_CLR_GC_ADD_PRESSURE] = EVENT("GC/IncreaseMemoryPressure", INFO, add_pressure, 0),
    [NT_CLR_GC_REMOVE_PRESSURE] = EVENT("GC/DecreaseMemoryPressure", INFO, remove_pressure, 0),
    [NT_CLR_GC_MARK] = EVENT("GC/MarkWithType", INFO, mark, 0),
    [NT_CLR_GC_JOIN] = EVENT("GC/Join", INFO, join, 1, 4),
    [NT_CLR_GC_PER_HEAP_HISTORY] = EVENT("GC/PerHeapHistory", INFO, per_heap_history, 3),
    [NT_CLR_GC_GLOBAL_HISTORY] = EVENT("GC/GlobalHeapHistory", INFO, global_history, 1, 7, 9, 11),
    [NT_CLR_GC_GEN_AWARE_BEGIN] = EVENT("GC/GenAwareBegin", INFO, count, 0),
    [NT_CLR_GC_GEN_AWARE_END] = EVENT("GC/GenAwareEnd", INFO, count, 0),
    [NT_CLR_GC_LOH_COMPACT] = EVENT("GC/LOHCompact", INFO, loh_compact, 0),
    [NT_CLR_GC_FIT_BUCKETS] = EVENT("GC/FitBucketInfo", INFO, fit_buckets, 0),
    [NT_CLR_ALLOCATION_SAMPLED] = EVENT("AllocationSampling", INFO, allocation_sampled, 0),
};

const nt_table nt_table_gc = LIST(gc_rows);

static const nt_field settings[] = {
    FIELD(U64, "HardLimit"),
    FIELD(U64, "LOHThreshold"),
    FIELD(U64, "PhysicalMemoryConfig"),
    FIELD(U64, "Gen0MinBudgetConfig"),
    FIELD(U64, "Gen0MaxBudgetConfig"),
    FIELD(U32, "HighMemPercentConfig"),
    STYLED(U32, "BitSettings", HEX),
    INSTANCE,
};

static const nt_table_row *const gc_rundown_rows[] = {
    [NT_DC_GC_SETTINGS] = EVENT("GC/SettingsRundown", INFO, settings, 0),
};

const nt_table nt_table_gc_rundown = LIST(gc_rundown_rows);
