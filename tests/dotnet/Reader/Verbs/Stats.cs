using Microsoft.Diagnostics.Tracing;
using Microsoft.Diagnostics.Tracing.Analysis;

namespace Reader;

static class Stats
{
    /// <summary>A line per file: each process's figures from PerfView's GCStats and JITStats.</summary>
    [Verb("stats")]
    static void Run(string path, Options options)
    {
        using var source = new EventPipeEventSource(path);
        source.NeedLoadedDotNetRuntimes();
        source.Process();
        Program.Print(new
        {
            file = path,
            processes = source.Processes().Where(process => process.LoadedDotNetRuntime() != null).Select(process => new
            {
                pid = process.ProcessID,
                gc = Collections(process.LoadedDotNetRuntime()),
                jit = Compilations(process.LoadedDotNetRuntime()),
            }),
        });
    }

    static object Collections(TraceLoadedDotNetRuntime runtime) => new
    {
        collections = runtime.GC.Stats().Count,
        pause_ms = runtime.GC.Stats().TotalPauseTimeMSec,
        max_pause_ms = runtime.GC.Stats().MaxPauseDurationMSec,
        each = runtime.GC.GCs.Select(gc => new
        {
            number = gc.Number,
            generation = gc.Generation,
            reason = gc.Reason.ToString(),
            type = gc.Type.ToString(),
            complete = gc.IsComplete,
            pause_ms = gc.PauseDurationMSec,
        }),
    };

    static object Compilations(TraceLoadedDotNetRuntime runtime) => new
    {
        methods = runtime.JIT.Stats().Count,
        il_bytes = runtime.JIT.Stats().TotalILSize,
        native_bytes = runtime.JIT.Stats().TotalNativeSize,
        names = runtime.JIT.Methods.Select(method => method.MethodName),
    };
}
