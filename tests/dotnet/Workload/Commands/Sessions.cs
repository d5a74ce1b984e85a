using System.Diagnostics.Tracing;
using System.Linq;
using System.Threading;

namespace Workload;

static class Sessions
{
    /// <summary>Whether any session has enabled the EventSource.</summary>
    [Command("enabled")]
    static object Enabled(string source = "Test-Workload") => new { enabled = IsEnabled(source) };

    [Command("wait-enabled")]
    static void WaitEnabled(string source = "Test-Workload") => WaitUntil(source, enabled: true);

    [Command("wait-disabled")]
    static void WaitDisabled(string source = "Test-Workload") => WaitUntil(source, enabled: false);

    static void WaitUntil(string source, bool enabled)
    {
        while (IsEnabled(source) != enabled)
        {
            Thread.Sleep(5);
        }
    }

    static bool IsEnabled(string name) =>
        EventSource.GetSources().Any(source => source.Name == name && source.IsEnabled());
}
