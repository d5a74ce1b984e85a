// An EventListener of the application's own, as monitoring libraries have. It is "idle", or reads
// the "counters" of ASP.NET Core five times a second. /heard counts its events by name.

using System.Collections.Concurrent;
using System.Diagnostics.Tracing;

namespace Store;

public sealed class Listener : EventListener
{
    static readonly ConcurrentDictionary<string, int> Heard = new();

    public static void Map(WebApplication app)
    {
        app.MapGet("/heard", () => Heard);
        if (Program.Setting("LISTENER") != "")
        {
            app.Lifetime.ApplicationStopped.Register(new Listener().Dispose);
        }
    }

    protected override void OnEventSourceCreated(EventSource source)
    {
        if (source.Name == "Microsoft.AspNetCore.Hosting" && Program.Setting("LISTENER") == "counters")
        {
            EnableEvents(source, EventLevel.Critical, EventKeywords.None,
                new Dictionary<string, string?> { ["EventCounterIntervalSec"] = "0.2" });
        }
    }

    protected override void OnEventWritten(EventWrittenEventArgs written) =>
        Heard.AddOrUpdate(written.EventName ?? "", 1, (_, count) => count + 1);
}
