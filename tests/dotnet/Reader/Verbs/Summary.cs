using Microsoft.Diagnostics.Tracing.Etlx;

namespace Reader;

static class Summary
{
    /// <summary>A line per file: events, loss, and each process's name and counts by "provider/event".</summary>
    [Verb("summary")]
    static void Run(string path, Options options)
    {
        var counts = new Dictionary<(int Pid, string Provider, string Event), long>();
        int lost = Traces.Scan(path, e =>
        {
            var key = (e.ProcessID, e.ProviderName, e.EventName);
            counts[key] = counts.GetValueOrDefault(key) + 1;
        });

        using TraceLog log = Traces.Open(path);
        Program.Print(new
        {
            file = path,
            events = counts.Values.Sum(),
            lost,
            processes = counts.GroupBy(count => count.Key.Pid).OrderBy(process => process.Key).Select(process => new
            {
                pid = process.Key,
                name = log.Processes.LastProcessWithID(process.Key)?.Name,
                events = process.Sum(count => count.Value),
                counts = process.ToDictionary(count => $"{count.Key.Provider}/{count.Key.Event}", count => count.Value),
            }),
        });
    }
}
