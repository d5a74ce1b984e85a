using Microsoft.Diagnostics.Tracing;
using Microsoft.Diagnostics.Tracing.Etlx;
using Microsoft.Diagnostics.Tracing.EventPipe;
using Microsoft.Diagnostics.Tracing.Parsers.Clr;

namespace Reader;

/// <summary>TraceEvent's two ways into a file, and what verbs share.</summary>
static class Traces
{
    /// <summary>Every event as stored, with no stacks. Returns the number lost.</summary>
    public static int Scan(string path, Action<TraceEvent> visit)
    {
        using var source = new EventPipeEventSource(path);
        // A parser decodes only the events that someone has subscribed to.
        source.Clr.All += Ignore;
        source.Dynamic.All += Ignore;
        new ClrRundownTraceEventParser(source).All += Ignore;
        new SampleProfilerTraceEventParser(source).All += Ignore;
        source.AllEvents += visit;
        source.Process();
        return source.EventsLost;
    }

    /// <summary>The file as PerfView sees it: with processes and named stacks, without the rundown.</summary>
    public static TraceLog Open(string path)
    {
        string etlx = Path.GetTempFileName();
        try
        {
            TraceLog.CreateFromEventPipeDataFile(path, etlx, new TraceLogOptions { MaxEventCount = int.MaxValue / 2 });
            return new TraceLog(etlx);
        }
        finally
        {
            File.Delete(etlx);
        }
    }

    /// <summary>Innermost first.</summary>
    public static IEnumerable<TraceCodeAddress> Frames(TraceCallStack? stack)
    {
        for (; stack != null; stack = stack.Caller)
        {
            yield return stack.CodeAddress;
        }
    }

    /// <summary>Whether the event passes --provider and --event, which are lists separated by commas.</summary>
    public static Func<TraceEvent, bool> Filter(Options options)
    {
        string[]? providers = options.GetValueOrDefault("provider")?.Split(',');
        string[]? names = options.GetValueOrDefault("event")?.Split(',');
        return e => (providers?.Contains(e.ProviderName) ?? true) && (names?.Contains(e.EventName) ?? true);
    }

    static void Ignore(TraceEvent e)
    {
    }
}
