using System;
using System.Diagnostics;
using System.Linq;
using System.Runtime.CompilerServices;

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
}
