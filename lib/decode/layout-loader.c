/* The loader: the runtime itself, assemblies, modules and types. */
#include "lib/decode/table.h"

static const nt_field runtime[] = {
    INSTANCE,
    FIELD(U16, "Sku"),
    FIELD(U16, "BclMajorVersion"),
    FIELD(U16, "BclMinorVersion"),
    FIELD(U16, "BclBuildNumber"),
    FIELD(U16, "BclQfeNumber"),
    FIELD(U16, "VMMajorVersion"),
    FIELD(U16, "VMMinorVersion"),
    FIELD(U16, "VMBuildNumber"),
    FIELD(U16, "VMQfeNumber"),
    STYLED(U32, "StartupFlags", HEX),
    STYLED(U8, "StartupMode", HEX),
    TEXT("CommandLine"),
    FIELD(GUID, "ComObjectGuid"),
    TEXT("RuntimeDllPath"),
};

static const nt_field checkpoint[] = {INSTANCE, TEXT("Name"), FIELD(I64, "Timestamp")};

static const nt_field domain[] = {
    ID("AppDomainID"),
    STYLED(U32, "AppDomainFlags", HEX),
    TEXT("AppDomainName"),
    FIELD(U32, "AppDomainIndex"),
    INSTANCE,
};

static const nt_field assembly[] = {
    ID("AssemblyID"),
    ID("AppDomainID"),
    ID("BindingID"),
    STYLED(U32, "AssemblyFlags", HEX),
    TEXT("FullyQualifiedAssemblyName"),
    INSTANCE,
};

static const nt_field module[] = {
    ID("ModuleID"),
    ID("AssemblyID"),
    STYLED(U32, "ModuleFlags", HEX),
    FIELD(U32, "Reserved1"),
    TEXT("ModuleILPath"),
    TEXT("ModuleNativePath"),
    INSTANCE,
    FIELD(GUID, "ManagedPdbSignature"),
    FIELD(U32, "ManagedPdbAge"),
    TEXT("ManagedPdbBuildPath"),
    FIELD(GUID, "NativePdbSignature"),
    FIELD(U32, "NativePdbAge"),
    TEXT("NativePdbBuildPath"),
    TEXT("NativeBuildId"),
};

static const nt_field domain_module[] = {
    ID("ModuleID"),           ID("AssemblyID"),
    ID("AppDomainID"),        STYLED(U32, "ModuleFlags", HEX),
    FIELD(U32, "Reserved1"),  TEXT("ModuleILPath"),
    TEXT("ModuleNativePath"), INSTANCE,
};

static const nt_field symbols[] = {
    ID("ModuleId"),
    FIELD(U16, "TotalChunks"),
    FIELD(U16, "ChunkNumber"),
    FIELD(U32, "ChunkLength"),
    COUNTED("Chunk", 3, FIELD(U8, "")),
    INSTANCE,
};

static const nt_field type_start[] = {FIELD(U32, "TypeLoadStartID"), INSTANCE};

static const nt_field type_stop[] = {
    FIELD(U32, "TypeLoadStartID"),
    INSTANCE,
    FIELD(U16, "LoadLevel"),
    ID("TypeID"),
    TEXT("TypeName"),
};

static const nt_field bind_start[] = {
    INSTANCE,
    TEXT("AssemblyName"),
    TEXT("AssemblyPath"),
    TEXT("RequestingAssembly"),
    TEXT("AssemblyLoadContext"),
    TEXT("RequestingAssemblyLoadContext"),
};

static const nt_field bind_stop[] = {
    INSTANCE,
    TEXT("AssemblyName"),
    TEXT("AssemblyPath"),
    TEXT("RequestingAssembly"),
    TEXT("AssemblyLoadContext"),
    TEXT("RequestingAssemblyLoadContext"),
    FIELD(BOOL32, "Success"),
    TEXT("ResultAssemblyName"),
    TEXT("ResultAssemblyPath"),
    FIELD(BOOL32, "Cached"),
};

static const nt_field bind_attempt[] = {
    INSTANCE,
    TEXT("AssemblyName"),
    STYLED(U16, "Stage", BIND_STAGE),
    TEXT("AssemblyLoadContext"),
    STYLED(U16, "Result", BIND_RESULT),
    TEXT("ResultAssemblyName"),
    TEXT("ResultAssemblyPath"),
    TEXT("ErrorMessage"),
};

static const nt_field context_handler[] = {
    INSTANCE,
    TEXT("AssemblyName"),
    TEXT("HandlerName"),
    TEXT("AssemblyLoadContext"),
    TEXT("ResultAssemblyName"),
    TEXT("ResultAssemblyPath"),
};

static const nt_field domain_handler[] = {
    INSTANCE,
    TEXT("AssemblyName"),
    TEXT("HandlerName"),
    TEXT("ResultAssemblyName"),
    TEXT("ResultAssemblyPath"),
};

static const nt_field load_from_handler[] = {
    INSTANCE,
    TEXT("AssemblyName"),
    FIELD(BOOL32, "IsTrackedLoad"),
    TEXT("RequestingAssemblyPath"),
    TEXT("ComputedRequestedAssemblyPath"),
};

static const nt_field path_probed[] = {
    INSTANCE,
    TEXT("FilePath"),
    STYLED(U16, "Source", BIND_SOURCE),
    FIELD(I32, "Result"),
};

static const nt_table_row *const loader_rows[] = {
    [NT_CLR_RUNTIME_START] = EVENT("Runtime/Start", START, runtime, 0),
    [NT_CLR_CHECKPOINT] = EVENT("ExecutionCheckpoint/ExecutionCheckpoint", INFO, checkpoint, 0),
    [NT_CLR_DOMAIN_LOAD] = EVENT("Loader/AppDomainLoad", INFO, domain, 0, 3),
    [NT_CLR_DOMAIN_UNLOAD] = EVENT("Loader/AppDomainUnload", INFO, domain, 0, 3),
    [NT_CLR_ASSEMBLY_LOAD] = EVENT("Loader/AssemblyLoad", INFO, assembly, 1),
    [NT_CLR_ASSEMBLY_UNLOAD] = EVENT("Loader/AssemblyUnload", INFO, assembly, 1),
    [NT_CLR_MODULE_LOAD] = EVENT("Loader/ModuleLoad", INFO, module, 0, 6, 7, 13),
    [NT_CLR_MODULE_UNLOAD] = EVENT("Loader/ModuleUnload", INFO, module, 0, 6, 7, 13),
    [NT_CLR_DOMAIN_MODULE_LOAD] = EVENT("Loader/DomainModuleLoad", INFO, domain_module, 0, 7),
    [NT_CLR_CODE_SYMBOLS] = EVENT("CodeSymbols/Start", START, symbols, 0),
    [NT_CLR_TYPE_LOAD_START] = EVENT("TypeLoad/Start", START, type_start, 0),
    [NT_CLR_TYPE_LOAD_STOP] = EVENT("TypeLoad/Stop", STOP, type_stop, 0),
    [NT_CLR_BIND_START] = EVENT("AssemblyLoader/Start", START, bind_start, 0),
    [NT_CLR_BIND_STOP] = EVENT("AssemblyLoader/Stop", STOP, bind_stop, 0),
    [NT_CLR_BIND_ATTEMPT] = EVENT("AssemblyLoader/ResolutionAttempted", INFO, bind_attempt, 0),
    [NT_CLR_BIND_CONTEXT_HANDLER] = EVENT(
        "AssemblyLoader/AssemblyLoadContextResolvingHandlerInvoked", INFO, context_handler, 0),
    [NT_CLR_BIND_DOMAIN_HANDLER] =
        EVENT("AssemblyLoader/AppDomainAssemblyResolveHandlerInvoked", INFO, domain_handler, 0),
    [NT_CLR_BIND_LOAD_FROM_HANDLER] =
        EVENT("AssemblyLoader/AssemblyLoadFromResolveHandlerInvoked", INFO, load_from_handler, 0),
    [NT_CLR_BIND_PATH_PROBED] = EVENT("AssemblyLoader/KnownPathProbed", INFO, path_probed, 0),
};

const nt_table nt_table_loader = LIST(loader_rows);

static const nt_table_row *const loader_rundown_rows[] = {
    [NT_DC_RUNTIME] = EVENT("Runtime/Start", START, runtime, 0),
    [NT_DC_CHECKPOINT] =
        EVENT("ExecutionCheckpointRundown/ExecutionCheckpointDCEnd", INFO, checkpoint, 0),
    [NT_DC_DOMAIN_START] = EVENT("Loader/AppDomainDCStart", INFO, domain, 0, 3),
    [NT_DC_DOMAIN_STOP] = EVENT("Loader/AppDomainDCStop", INFO, domain, 0, 3),
    [NT_DC_ASSEMBLY_START] = EVENT("Loader/AssemblyDCStart", INFO, assembly, 1),
    [NT_DC_ASSEMBLY_STOP] = EVENT("Loader/AssemblyDCStop", INFO, assembly, 1),
    [NT_DC_MODULE_START] = EVENT("Loader/ModuleDCStart", INFO, module, 0, 6, 7, 13),
    [NT_DC_MODULE_STOP] = EVENT("Loader/ModuleDCStop", INFO, module, 0, 6, 7, 13),
    [NT_DC_DOMAIN_MODULE_START] = EVENT("Loader/DomainModuleDCStart", INFO, domain_module, 0, 7),
    [NT_DC_DOMAIN_MODULE_STOP] = EVENT("Loader/DomainModuleDCStop", INFO, domain_module, 0, 7),
};

const nt_table nt_table_loader_rundown = LIST(loader_rundown_rows);

static const nt_field process[] = {
    TEXT("CommandLine"),
    TEXT("OSInformation"),
    TEXT("ArchInformation"),
};

static const nt_table_row *const eventpipe_rows[] = {
    [NT_EVENTPIPE_PROCESS_INFO] = EVENT("ProcessInfo", INFO, process, 0, 1),
};

const nt_table nt_table_eventpipe = LIST(eventpipe_rows);
