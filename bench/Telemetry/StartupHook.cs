// For DOTNET_STARTUP_HOOKS. Each SIGWINCH turns the OpenTelemetry SDK on or off in the service, and
// is answered with a line, so that the same process can be measured with and without it. The SDK
// traces every request, as it does by default. Its batches are discarded, so a real exporter would
// cost more.

using System.Diagnostics;
using System.Runtime.InteropServices;
using System.Runtime.Loader;
using OpenTelemetry;
using OpenTelemetry.Trace;

static class StartupHook
{
    static PosixSignalRegistration? registration;
    static IDisposable? tracing;

    public static void Initialize()
    {
        string folder = Path.GetDirectoryName(typeof(StartupHook).Assembly.Location)!;
        AssemblyLoadContext.Default.Resolving += (context, name) =>
        {
            string path = Path.Combine(folder, $"{name.Name}.dll");
            return File.Exists(path) ? context.LoadFromAssemblyPath(path) : null;
        };
        registration = PosixSignalRegistration.Create(PosixSignal.SIGWINCH, _ => Toggle());
    }

    static void Toggle()
    {
        tracing?.Dispose();
        tracing = tracing != null ? null : Sdk.CreateTracerProviderBuilder()
            .AddAspNetCoreInstrumentation()
            .AddHttpClientInstrumentation()
            .AddSource("Npgsql")
            .AddProcessor(new BatchActivityExportProcessor(new Discard()))
            .Build();
        Console.WriteLine(tracing != null ? "on" : "off");
    }
}

sealed class Discard : BaseExporter<Activity>
{
    public override ExportResult Export(in Batch<Activity> batch) => ExportResult.Success;
}
