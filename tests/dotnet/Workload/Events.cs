using System.Diagnostics.Tracing;

namespace Workload;

/// <summary>The workload's ordinary events, whose ids and layouts are the same in every process.</summary>
[EventSource(Name = "Test-Workload")]
sealed class Events : EventSource
{
    public static readonly Events Log = new();

    [Event(1)]
    public void Numbered(string text, int series, int number) => WriteEvent(1, text, series, number);

    [Event(2)]
    public void Flood(long number) => WriteEvent(2, number);

    [Event(3)]
    public void Mark(string text) => WriteEvent(3, text);

    [Event(4)]
    public void RequestStart(string url) => WriteEvent(4, url);

    [Event(5)]
    public void RequestStop(int status) => WriteEvent(5, status);

    [Event(6)]
    public void QueryStart(string text) => WriteEvent(6, text);

    [Event(7)]
    public void QueryStop(int rows) => WriteEvent(7, rows);
}
