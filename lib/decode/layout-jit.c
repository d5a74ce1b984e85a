/* Methods: their compilation, their code, and their listing in a rundown. */
#include "lib/decode/table.h"

static const nt_field instance[] = {INSTANCE};

static const nt_field method[] = {
    ID("MethodID"),
    ID("ModuleID"),
    ID("MethodStartAddress"),
    FIELD(U32, "MethodSize"),
    STYLED(U32, "MethodToken", HEX),
    STYLED(U32, "MethodFlags", HEX),
    INSTANCE,
    FIELD(U64, "ReJITID"),
};

static const nt_field method_verbose[] = {
    ID("MethodID"),
    ID("ModuleID"),
    ID("MethodStartAddress"),
    FIELD(U32, "MethodSize"),
    STYLED(U32, "MethodToken", HEX),
    STYLED(U32, "MethodFlags", HEX),
    TEXT("MethodNamespace"),
    TEXT("MethodName"),
    TEXT("MethodSignature"),
    INSTANCE,
    FIELD(U64, "ReJITID"),
};

static const nt_field jit_started[] = {
    ID("MethodID"),
    ID("ModuleID"),
    STYLED(U32, "MethodToken", HEX),
    FIELD(U32, "MethodILSize"),
    TEXT("MethodNamespace"),
    TEXT("MethodName"),
    TEXT("MethodSignature"),
    INSTANCE,
};

static const nt_field jit_memory[] = {
    ID("MethodID"),
    ID("ModuleID"),
    FIELD(U64, "JitHotCodeRequestSize"),
    FIELD(U64, "JitRODataRequestSize"),
    FIELD(U64, "AllocatedSizeForJitCode"),
    STYLED(U32, "JitAllocFlag", HEX),
    INSTANCE,
};

static const nt_field details[] = {
    ID("MethodID"),
    ID("TypeID"),
    STYLED(U32, "MethodToken", HEX),
    FIELD(U32, "TypeParameterCount"),
    ID("LoaderModuleID"),
    COUNTED("TypeParameters", 3, ID("")),
};

static const nt_field entry_point[] = {
    ID("MethodID"),          TEXT("MethodNamespace"), TEXT("MethodName"),
    TEXT("MethodSignature"), ID("EntryPoint"),        INSTANCE,
};

static const nt_field entry_point_start[] = {ID("MethodID"), INSTANCE};

static const nt_field il_map[] = {
    ID("MethodID"),
    FIELD(U64, "ReJITID"),
    FIELD(U8, "MethodExtent"),
    FIELD(U16, "CountOfMapEntries"),
    COUNTED("ILOffsets", 3, FIELD(U32, "")),
    COUNTED("NativeOffsets", 3, FIELD(U32, "")),
    INSTANCE,
    FIELD(U64, "ILVersionID"),
};

/* The JIT's decisions about a call name three methods. */
#define METHOD_NAME(role) TEXT(role "Namespace"), TEXT(role "Name"), TEXT(role "NameSignature")
#define CALL_SITE(caller, callee)                                                                  \
    METHOD_NAME("MethodBeingCompiled"), METHOD_NAME(caller), METHOD_NAME(callee)

static const nt_field inlined[] = {
    CALL_SITE("Inliner", "Inlinee"),
    INSTANCE,
};

static const nt_field not_inlined[] = {
    CALL_SITE("Inliner", "Inlinee"),
    FIELD(BOOL32, "FailAlways"),
    TEXT("FailReason"),
    INSTANCE,
};

static const nt_field not_inlined_ansi[] = {
    CALL_SITE("Inliner", "Inlinee"),
    FIELD(BOOL32, "FailAlways"),
    FIELD(STRING8, "FailReason"),
    INSTANCE,
};

static const nt_field tail_call[] = {
    CALL_SITE("Caller", "Callee"),
    FIELD(BOOL32, "TailPrefix"),
    STYLED(U32, "TailCallType", TAIL_CALL),
    INSTANCE,
};

static const nt_field no_tail_call[] = {
    CALL_SITE("Caller", "Callee"),
    FIELD(BOOL32, "TailPrefix"),
    TEXT("FailReason"),
    INSTANCE,
};

static const nt_field no_tail_call_ansi[] = {
    CALL_SITE("Caller", "Callee"),
    FIELD(BOOL32, "TailPrefix"),
    FIELD(STRING8, "FailReason"),
    INSTANCE,
};

static const nt_field stub[] = {
    INSTANCE,
    ID("ModuleID"),
    ID("StubMethodID"),
    STYLED(U32, "StubFlags", HEX),
    STYLED(U32, "ManagedInteropMethodToken", HEX),
    TEXT("ManagedInteropMethodNamespace"),
    TEXT("ManagedInteropMethodName"),
    TEXT("ManagedInteropMethodSignature"),
    TEXT("NativeMethodSignature"),
    TEXT("StubMethodSignature"),
    TEXT("StubMethodILCode"),
};

static const nt_field stub_hit[] = {
    INSTANCE,
    ID("ModuleID"),
    ID("StubMethodID"),
    STYLED(U32, "ManagedInteropMethodToken", HEX),
    TEXT("ManagedInteropMethodNamespace"),
    TEXT("ManagedInteropMethodName"),
    TEXT("ManagedInteropMethodSignature"),
};

static const nt_field tiered_settings[] = {INSTANCE, STYLED(U32, "Flags", HEX)};

static const nt_field tiered_resume[] = {INSTANCE, FIELD(U32, "NewMethodCount")};

static const nt_field background_start[] = {INSTANCE, FIELD(U32, "PendingMethodCount")};

static const nt_field background_stop[] = {
    INSTANCE,
    FIELD(U32, "PendingMethodCount"),
    FIELD(U32, "JittedMethodCount"),
};

static const nt_field profile[] = {
    INSTANCE,       STYLED(U32, "MethodFlags", HEX),   FIELD(U32, "DataSize"),
    ID("MethodID"), COUNTED("Data", 2, FIELD(U8, "")),
};

static const nt_field profile_verbose[] = {
    INSTANCE,
    STYLED(U32, "MethodFlags", HEX),
    FIELD(U32, "DataSize"),
    ID("MethodID"),
    ID("ModuleID"),
    STYLED(U32, "MethodToken", HEX),
    TEXT("MethodNamespace"),
    TEXT("MethodName"),
    TEXT("MethodSignature"),
    COUNTED("Data", 2, FIELD(U8, "")),
};

static const nt_table_row *const jit_rows[] = {
    [NT_CLR_METHOD_LOAD] = EVENT("Method/Load", INFO, method, 0, 6, 7),
    [NT_CLR_METHOD_UNLOAD] = EVENT("Method/Unload", INFO, method, 0, 6, 7),
    [NT_CLR_METHOD_LOAD_VERBOSE] = EVENT("Method/LoadVerbose", INFO, method_verbose, 0, 9, 10),
    [NT_CLR_METHOD_UNLOAD_VERBOSE] = EVENT("Method/UnloadVerbose", INFO, method_verbose, 0, 9, 10),
    [NT_CLR_JIT_STARTED] = EVENT("Method/JittingStarted", INFO, jit_started, 0, 7),
    [NT_CLR_JIT_MEMORY] = EVENT("Method/MemoryAllocatedForJitCode", INFO, jit_memory, 0),
    [NT_CLR_METHOD_DETAILS] = EVENT("Method/MethodDetails", INFO, details, 0),
    [NT_CLR_R2R_ENTRY_POINT] = EVENT("Method/R2RGetEntryPoint", INFO, entry_point, 0),
    [NT_CLR_R2R_ENTRY_POINT_START] =
        EVENT("Method/R2RGetEntryPointStart", INFO, entry_point_start, 0),
    [NT_CLR_IL_MAP] = EVENT("Method/ILToNativeMap", INFO, il_map, 0, 7),
    [NT_CLR_JIT_INLINED] = EVENT("Method/InliningSucceeded", INFO, inlined, 0),
    [NT_CLR_JIT_NOT_INLINED] = EVENT("Method/InliningFailed", INFO, not_inlined, 0),
    [NT_CLR_JIT_NOT_INLINED_ANSI] = EVENT("Method/InliningFailedAnsi", INFO, not_inlined_ansi, 0),
    [NT_CLR_JIT_TAIL_CALL] = EVENT("Method/TailCallSucceeded", INFO, tail_call, 0),
    [NT_CLR_JIT_NO_TAIL_CALL] = EVENT("Method/TailCallFailed", INFO, no_tail_call, 0),
    [NT_CLR_JIT_NO_TAIL_CALL_ANSI] = EVENT("Method/TailCallFailedAnsi", INFO, no_tail_call_ansi, 0),
    [NT_CLR_STUB_GENERATED] = EVENT("ILStub/StubGenerated", INFO, stub, 0),
    [NT_CLR_STUB_CACHE_HIT] = EVENT("ILStub/StubCacheHit", INFO, stub_hit, 0),
    [NT_CLR_TIERED_SETTINGS] = EVENT("TieredCompilation/Settings", INFO, tiered_settings, 0),
    [NT_CLR_TIERED_PAUSE] = EVENT("TieredCompilation/Pause", INFO, instance, 0),
    [NT_CLR_TIERED_RESUME] = EVENT("TieredCompilation/Resume", INFO, tiered_resume, 0),
    [NT_CLR_TIERED_BACKGROUND_START] =
        EVENT("TieredCompilation/BackgroundJitStart", START, background_start, 0),
    [NT_CLR_TIERED_BACKGROUND_STOP] =
        EVENT("TieredCompilation/BackgroundJitStop", STOP, background_stop, 0),
    [NT_CLR_JIT_PROFILE] = EVENT("JitInstrumentationData/InstrumentationData", INFO, profile, 0),
    [NT_CLR_JIT_PROFILE_VERBOSE] =
        EVENT("JitInstrumentationDataVerbose/InstrumentationData", INFO, profile_verbose, 0),
};

const nt_table nt_table_jit = LIST(jit_rows);

static const nt_table_row *const jit_rundown_rows[] = {
    [NT_DC_METHOD_START] = EVENT("Method/DCStart", INFO, method, 0, 6, 7),
    [NT_DC_METHOD_STOP] = EVENT("Method/DCStop", INFO, method, 0, 6, 7),
    [NT_DC_METHOD_START_VERBOSE] = EVENT("Method/DCStartVerbose", INFO, method_verbose, 0, 9, 10),
    [NT_DC_METHOD_STOP_VERBOSE] = EVENT("Method/DCStopVerbose", INFO, method_verbose, 0, 9, 10),
    [NT_DC_START_COMPLETE] = EVENT("Method/DCStartComplete", INFO, instance, 1),
    [NT_DC_STOP_COMPLETE] = EVENT("Method/DCStopComplete", INFO, instance, 1),
    [NT_DC_START_INIT] = EVENT("Method/DCStartInit", INFO, instance, 1),
    [NT_DC_STOP_INIT] = EVENT("Method/DCStopInit", INFO, instance, 1),
    [NT_DC_IL_MAP_START] = EVENT("Method/ILToNativeMapDCStart", INFO, il_map, 0, 7),
    [NT_DC_IL_MAP_STOP] = EVENT("Method/ILToNativeMapDCStop", INFO, il_map, 0, 7),
    [NT_DC_TIERED_SETTINGS] =
        EVENT("TieredCompilationRundown/SettingsDCStart", INFO, tiered_settings, 0),
};

const nt_table nt_table_jit_rundown = LIST(jit_rundown_rows);
