using System.Diagnostics.Tracing;
using System.Threading;

namespace Workload;

/// <summary>
/// Counts the rundowns that anyone asks of this process. The runtime begins one by enabling every
/// provider of the rundown provider's name, so a namesake hears of it.
/// </summary>
[EventSource(Name = "Microsoft-Windows-DotNETRuntimeRundown")]
sealed class Rundowns : EventSource
{
    static Rundowns? namesake;
    static int count;

    /// <summary>How many there have been since this was first asked; .NET 6 and later.</summary>
    [Command("rundowns")]
    static object Count()
    {
        namesake ??= new Rundowns();
        return new { rundowns = Volatile.Read(ref count) };
    }

    protected override void OnEventCommand(EventCommandEventArgs command)
    {
        if (command.Command == EventCommand.Enable)
        {
            Interlocked.Increment(ref count);
        }
    }
}
