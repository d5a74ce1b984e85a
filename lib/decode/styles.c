/* The names of the values of the runtime's enumerations, as TraceEvent shows them. */
#include "lib/base/text.h"
#include "lib/decode/layout.h"

#define NAMES_MAX 18

static const char *const names[][NAMES_MAX] = {
    [NT_STYLE_GC_REASON] = {"AllocSmall", "Induced", "LowMemory", "Empty", "AllocLarge",
                            "OutOfSpaceSOH", "OutOfSpaceLOH", "InducedNotForced", "Internal",
                            "InducedLowMemory", "InducedCompacting", "LowMemoryHost", "PMFullGC",
                            "LowMemoryHostBlocking", "BgcTuningSOH", "BgcTuningLOH", "BgcStepping",
                            "InducedAggressive"},
    [NT_STYLE_GC_TYPE] = {"NonConcurrentGC", "BackgroundGC", "ForegroundGC"},
    [NT_STYLE_GC_PAUSE_MODE] = {"Batch", "Interactive", "LowLatency", "SustainedLowLatency",
                                "NoGC"},
    [NT_STYLE_GC_ROOT] = {"Stack", "Finalizer", "Handle", "Older", "SizedRef", "Overflow"},
    [NT_STYLE_GC_MARK] = {"MarkStack", "MarkFQ", "MarkHandles", "MarkOlder", "MarkSizedRef",
                          "MarkOverflow", "MarkDependentHandles", "MarkNewFQ", "MarkSteal",
                          "MarkBGCRoots"},
    [NT_STYLE_GC_HANDLE] = {"WeakShort", "WeakLong", "Strong", "Pinned", "Variable", "RefCounted",
                            "Dependent", "AsyncPinned", "SizedRef"},
    [NT_STYLE_GC_SEGMENT] = {"SmallObjectHeap", "LargeObjectHeap", "ReadOnlyHeap",
                             "PinnedObjectHeap"},
    [NT_STYLE_GC_JOIN_TIME] = {"Start", "End"},
    [NT_STYLE_GC_JOIN_TYPE] = {"LastJoin", "Join", "Restart", "FirstJoin"},
    [NT_STYLE_SUSPEND_REASON] = {"SuspendOther", "SuspendForGC", "SuspendForAppDomainShutdown",
                                 "SuspendForCodePitching", "SuspendForShutdown",
                                 "SuspendForDebugger", "SuspendForGCPrep",
                                 "SuspendForDebuggerSweep"},
    [NT_STYLE_ALLOCATION_KIND] = {"Small", "Large", "Pinned"},
    [NT_STYLE_CONTENTION] = {"Managed", "Native"},
    [NT_STYLE_WAIT_SOURCE] = {"Unknown", "MonitorWait"},
    [NT_STYLE_POOL_REASON] = {"Warmup", "Initializing", "RandomMove", "ClimbingMove", "ChangePoint",
                              "Stabilizing", "Starvation", "ThreadTimedOut", "CooperativeBlocking"},
    [NT_STYLE_TAIL_CALL] = {"OptimizedTailCall", "RecursiveLoop", "HelperAssistedTailCall"},
    [NT_STYLE_BIND_STAGE] = {"FindInLoadContext", "AssemblyLoadContextLoad",
                             "ApplicationAssemblies", "DefaultAssemblyLoadContextFallback",
                             "ResolveSatelliteAssembly", "AssemblyLoadContextResolvingEvent",
                             "AppDomainAssemblyResolveEvent"},
    [NT_STYLE_BIND_RESULT] = {"Success", "AssemblyNotFound", "MismatchedAssemblyName",
                              "IncompatibleVersion", "Failure", "Exception"},
    [NT_STYLE_BIND_SOURCE] = {"ApplicationAssemblies", "AppNativeImagePaths", "AppPaths",
                              "PlatformResourceRoots", "SatelliteSubdirectory"},
    [NT_STYLE_SAMPLE_TYPE] = {"Error", "External", "Managed"},
    [NT_STYLE_LOG_LEVEL] = {"Trace", "Debug", "Information", "Warning", "Error", "Critical",
                            "None"},
};

nt_style nt_field_style(const nt_field *field) {
    switch (field->type) {
    case NT_TYPE_POINTER:
        return field->length ? (nt_style)field->length : NT_STYLE_HEX;
    case NT_TYPE_U8:
    case NT_TYPE_U16:
    case NT_TYPE_U32:
    case NT_TYPE_U64:
    case NT_TYPE_VARUINT:
        return (nt_style)field->length;
    default:
        return NT_STYLE_PLAIN;
    }
}

const char *nt_style_name(nt_style style, uint64_t value) {
    return style < NT_COUNT(names) && value < NAMES_MAX ? names[style][value] : NULL;
}

int nt_level_parse(nt_span text) {
    static const char *const levels[] = {
        "LogAlways", "Critical", "Error", "Warning", "Informational", "Verbose",
    };

    for (int level = 0; level <= NT_LEVEL_VERBOSE; level++)
        if (nt_text_is_caseless(text, levels[level]) ||
            (text.size == 1 && text.data[0] == '0' + level))
            return level;
    return -EINVAL;
}
