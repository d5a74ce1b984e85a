using Microsoft.Diagnostics.Tracing;
using Microsoft.Diagnostics.Tracing.Etlx;

namespace Reader;

static class Frames
{
    /// <summary>
    /// A line per file: the frames in the stacks of the events that pass --provider and --event, how
    /// many have names, and each address with its count and its name or null.
    /// </summary>
    [Verb("frames")]
    static void Run(string path, Options options)
    {
        using TraceLog log = Traces.Open(path);
        var counts = new Dictionary<(int Pid, ulong Address, string? Name, string Module), long>();
        foreach (TraceEvent e in log.Events.Where(Traces.Filter(options)))
        {
            foreach (TraceCodeAddress frame in Traces.Frames(e.CallStack()))
            {
                var key = (e.ProcessID, frame.Address, frame.Method?.FullMethodName, frame.ModuleName);
                counts[key] = counts.GetValueOrDefault(key) + 1;
            }
        }
        Program.Print(new
        {
            file = path,
            frames = counts.Values.Sum(),
            named = counts.Where(count => count.Key.Name != null).Sum(count => count.Value),
            addresses = counts.Select(count => new
            {
                pid = count.Key.Pid,
                address = count.Key.Address,
                name = count.Key.Name,
                module = count.Key.Module,
                count = count.Value,
            }),
        });
    }
}
