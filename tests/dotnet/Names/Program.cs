// Every kind of code that a stack can hold, for .NET Core 3.1 and later. The argument is the path
// of a Names.dll, which it loads again from memory. It compiles all its code before it says that it
// is ready, and then answers each line with a line of JSON, as Workload does:
//
//   warm     has the JIT recompile all but the kinds that are to stay precompiled
//   visit    writes a Mark from inside each kind of code, and then the Mark "visited N"
//   fresh    does the same from a library and a dynamic method that have not run before
//   state    only answers

using System;
using System.Diagnostics;
using System.Diagnostics.Tracing;
using System.IO;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Xml.Linq;

namespace Names;

[EventSource(Name = "Test-Names")]
sealed class Events : EventSource
{
    public static readonly Events Log = new();

    [Event(1)]
    public void Mark(string text) => WriteEvent(1, text);
}

/// <summary>A rundown enables every provider of this name, so a namesake can count them.</summary>
[EventSource(Name = "Microsoft-Windows-DotNETRuntimeRundown")]
sealed class Rundowns : EventSource
{
    public int Count;

    protected override void OnEventCommand(EventCommandEventArgs command) =>
        Interlocked.Add(ref Count, command.Command == EventCommand.Enable ? 1 : 0);
}

public static class Program
{
    // The JIT starts counting calls after 100 ms without new code, and recompiles after 30 calls.
    const int WarmRounds = 4, WarmCalls = 40, WarmPauseMs = 150;

    static int visits;

    public static void Main(string[] args)
    {
        var rundowns = new Rundowns();
        (string Name, Action<Action> Call)[] kinds = Kinds.All(File.ReadAllBytes(args[0]));
        Visit(kinds);
        int pid = Process.GetCurrentProcess().Id;
        Console.WriteLine($"{{\"pid\": {pid}, \"runtime\": \"{Environment.Version}\"}}");
        while (Console.ReadLine() is string command)
        {
            switch (command)
            {
                case "warm":
                    Warm(kinds.Where(kind => !kind.Name.StartsWith("precompiled")).ToArray());
                    break;
                case "visit":
                    Visit(kinds);
                    Events.Log.Mark($"visited {++visits}");
                    break;
                case "fresh":
                    Fresh();
                    Events.Log.Mark($"visited {++visits}");
                    break;
                case "state":
                    break;
                default:
                    throw new ArgumentException(command);
            }
            int enabled = Events.Log.IsEnabled() ? 1 : 0;
            Console.WriteLine($"{{\"visits\": {visits}, \"enabled\": {enabled}, \"rundowns\": {rundowns.Count}}}");
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Visit((string Name, Action<Action> Call)[] kinds)
    {
        foreach ((string name, Action<Action> call) in kinds)
        {
            call(() => Events.Log.Mark(name));
        }
    }

    static void Warm((string Name, Action<Action> Call)[] kinds)
    {
        for (int round = 0; round < WarmRounds; round++)
        {
            Thread.Sleep(WarmPauseMs);
            for (int i = 0; i < WarmCalls; i++)
            {
                Visit(kinds);
            }
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Fresh()
    {
        var element = new XElement("order");
        element.Changed += (_, _) => Events.Log.Mark("fresh library");
        element.Add(Enumerable.Repeat("line", 1));
        Emitted.Dynamic("Fresh")(() => Events.Log.Mark("fresh dynamic"));
    }
}
