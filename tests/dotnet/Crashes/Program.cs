// A .NET process that dies as it is told. It says who it is in a line of JSON, and then takes
// lines of "WAY TEXT" from its arguments or else from stdin.

using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.IO;
using System.Runtime.InteropServices;
using System.Threading;
using System.Threading.Tasks;

namespace Shop;

static class Program
{
    static readonly Dictionary<string, Action<string>> Ways = new()
    {
        ["throw"] = text => Orders.Place(text),
        ["await"] = text => Orders.PlaceAsync(text).GetAwaiter().GetResult(),
        ["pool"] = text => ThreadPool.QueueUserWorkItem(_ => Orders.Place(text)),
        ["aggregate"] = text => Task.WaitAll(Orders.PlaceAsync(text), Orders.PlaceAsync(text)),
        ["fail-fast"] = text => Orders.GiveUp(text, null),
        ["fail-fast-caught"] = Orders.CatchAndGiveUp,
        ["assert"] = text => Trace.Assert(false, text),
        ["overflow"] = _ => Orders.Total(0),
        ["overflow-in-leaf"] = _ => Orders.Descend(),
        ["out-of-memory"] = _ => Orders.Hoard(),
        ["access-violation"] = _ => Orders.Corrupt(),
        ["abort"] = _ => Abort(),
        ["exit"] = text => Environment.Exit(int.Parse(text)),
        ["sleep"] = text => Thread.Sleep(int.Parse(text)),
        ["say"] = text =>
        {
            Console.Error.WriteLine(text);
            Console.WriteLine("{}");
        },
    };

    [DllImport("libc", EntryPoint = "abort")]
    static extern void Abort();

    [DllImport("libc", EntryPoint = "getpid")]
    static extern int ProcessId();

    static void Main(string[] args)
    {
        Console.WriteLine($"{{\"pid\": {ProcessId()}, \"runtime\": \"{Environment.Version}\"}}");
        Array.ForEach(args, Run);
        while (Console.ReadLine() is string line)
        {
            Run(line);
        }
    }

    static void Run(string line)
    {
        string[] words = (line + " ").Split(' ', 2);
        Ways[words[0]](Uri.UnescapeDataString(words[1].TrimEnd()));
    }
}

static class Orders
{
    static readonly List<object> Kept = [];

    public static void Place(string message)
    {
        try
        {
            Stock<int>.Reserve(message);
        }
        catch (IOException cause)
        {
            throw new InvalidOperationException(message, cause);
        }
    }

    public static async Task PlaceAsync(string message)
    {
        await Task.Yield();
        Place(message);
    }

    public static void GiveUp(string message, Exception? cause) => Environment.FailFast(message, cause);

    public static void CatchAndGiveUp(string message)
    {
        try
        {
            Place(message);
        }
        catch (InvalidOperationException cause)
        {
            GiveUp("giving up on " + message, cause);
        }
    }

    public static int Total(int depth) => Discount(depth + 1) + 1;

    static int Discount(int depth) => Total(depth + 1) + 1;

    // The innermost frame is not the one that repeats, so before .NET 9 the runtime folds nothing.
    public static void Descend()
    {
        UseStack();
        Descend();
    }

    static void UseStack()
    {
        Span<byte> room = stackalloc byte[2000];
        room.Fill(1);
    }

    // It takes a limit on the heap, such as DOTNET_GCHeapHardLimit.
    public static void Hoard()
    {
        while (true)
        {
            Kept.Add(new byte[1000]);
        }
    }

    public static void Corrupt() => Marshal.StructureToPtr(Guid.Empty, new IntPtr(0x12345678), false);
}

static class Stock<T>
{
    public static void Reserve(string message) => throw new IOException("inner " + message);
}
