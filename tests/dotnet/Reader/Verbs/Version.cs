using Microsoft.Diagnostics.Tracing;

namespace Reader;

static class Version
{
    /// <summary>The version of TraceEvent that is loaded. The file is not opened.</summary>
    [Verb("version")]
    static void Run(string path, Options options) =>
        Program.Print(new { version = typeof(TraceEvent).Assembly.GetName().Version!.ToString(3) });
}
