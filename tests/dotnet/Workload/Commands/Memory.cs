using System;
using System.Diagnostics;
using System.IO;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

namespace Workload;

static class Memory
{
    static object? kept;
    static object? dropped;

    /// <summary>Forces collections. The answer has the process's counts so far, as GC.CollectionCount gives them.</summary>
    [Command("gc")]
    static object Collect(int count = 1, int generation = 2)
    {
        var clock = Stopwatch.StartNew();
        for (int i = 0; i < count; i++)
        {
            GC.Collect(generation);
        }
        return new { collections = Enumerable.Range(0, 3).Select(GC.CollectionCount), ms = clock.Elapsed.TotalMilliseconds };
    }

    /// <summary>Allocates byte arrays and drops them.</summary>
    [Command("allocate")]
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Allocate(int mb = 10, int size = 1000)
    {
        for (long left = (long)mb << 20; left > 0; left -= size)
        {
            dropped = new byte[size];
        }
    }

    /// <summary>Keeps about this much in small objects, in place of the last lot. It slows full collections.</summary>
    [Command("retain")]
    static void Retain(int mb = 10)
    {
        const int NodeSize = 32;
        kept = null;
        for (long left = (long)mb << 20; left > 0; left -= NodeSize)
        {
            kept = new[] { kept };
        }
    }

    /// <summary>Touches native memory, holds it for a while and gives it back.</summary>
    [Command("peak")]
    static void Peak(int mb = 100, int ms = 0)
    {
        IntPtr memory = Marshal.AllocHGlobal(mb << 20);
        for (int at = 0; at < mb << 20; at += Environment.SystemPageSize)
        {
            Marshal.WriteByte(memory, at, 1);
        }
        Thread.Sleep(ms);
        Marshal.FreeHGlobal(memory);
    }

    /// <summary>The process's memory in bytes: what no file backs, all that is resident, and the peak of that.</summary>
    [Command("memory")]
    static object Usage(bool reset_peak = false)
    {
        const string ResetPeak = "5";
        if (reset_peak)
        {
            File.WriteAllText("/proc/self/clear_refs", ResetPeak);
        }
        string[] status = File.ReadAllLines("/proc/self/status");
        long Bytes(string key) => 1024 * long.Parse(
            status.Single(line => line.StartsWith(key, StringComparison.Ordinal))[key.Length..^"kB".Length]);
        return new { anonymous = Bytes("RssAnon:"), resident = Bytes("VmRSS:"), peak = Bytes("VmHWM:") };
    }

    /// <summary>
    /// Takes native memory for good, until the number in the file usage, such as a cgroup's
    /// memory.current, reaches a percentage of the limit.
    /// </summary>
    [Command("fill")]
    static object Fill(string usage = "", long limit = 0, int percent = 90)
    {
        const int Piece = 256 << 10;
        long used;
        // It never takes more than the goal itself, should the file be about some other process.
        for (long taken = 0, goal = limit / 100 * percent; (used = long.Parse(File.ReadAllText(usage))) < goal && taken < goal; taken += Piece)
        {
            IntPtr piece = Marshal.AllocHGlobal(Piece);
            for (int offset = 0; offset < Piece; offset += Environment.SystemPageSize)
            {
                Marshal.WriteByte(piece, offset, 1);
            }
        }
        return new { used };
    }

    /// <summary>The second collection frees what the finalizers have let go.</summary>
    public static void CollectAndFinalize()
    {
        GC.Collect();
        GC.WaitForPendingFinalizers();
        GC.Collect();
    }
}
