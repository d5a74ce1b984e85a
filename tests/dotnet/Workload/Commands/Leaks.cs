using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

namespace Workload;

static class Leaks
{
    const int EntrySize = 1 << 10;
    const int NativePiece = 32 << 10;
    const long KeptMax = 600 << 20;

    static readonly List<Entry[]> cache = [];
    static object? dropped;

    /// <summary>
    /// In the background, and in MiB a second: keeps objects, keeps native memory, and drops byte
    /// arrays of the given size.
    /// </summary>
    [Command("consume")]
    static object Consume(int managed = 0, int native = 0, int garbage = 0, int size = 1000)
    {
        var clock = Stopwatch.StartNew();
        long kept = 0, taken = 0, wasted = 0;
        return Loop.Run(0, _ =>
        {
            double scale = clock.Elapsed.TotalSeconds * (1 << 20);
            // A test that hangs must not take all of the machine's memory.
            for (; kept < Math.Min(managed * scale, KeptMax); kept += EntrySize)
            {
                Remember();
            }
            for (; taken < Math.Min(native * scale, KeptMax); taken += NativePiece)
            {
                TakeNative();
            }
            for (; wasted < garbage * scale; wasted += size)
            {
                Waste(size);
            }
            Thread.Sleep(10);
        });
    }

    [Command("allocated")]
    static object Allocated() => new { bytes = GC.GetTotalAllocatedBytes(precise: true) };

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Remember() => cache.Add(new Entry[(EntrySize - 24) / sizeof(long)]);

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Waste(int size) => dropped = new byte[size];

    static void TakeNative()
    {
        IntPtr piece = Marshal.AllocHGlobal(NativePiece);
        for (int offset = 0; offset < NativePiece; offset += Environment.SystemPageSize)
        {
            Marshal.WriteByte(piece, offset, 1);
        }
    }

    readonly struct Entry(long value)
    {
        public readonly long Value = value;
    }
}
