using System;
using System.Diagnostics;
using System.Diagnostics.Tracing;
using System.Reflection;
using System.Runtime.InteropServices;
using System.Runtime.Loader;
using System.Threading;

namespace Workload;

/// <summary>Makes the runtime write events that everyday work does not cause.</summary>
static class Variety
{
    [Command("variety")]
    static void Run()
    {
        Handle();
        Pin();
        Bind();
        ThreadPool.SetMinThreads(3, 3);
        using var never = new ManualResetEvent(false);
        never.WaitOne(1);
    }

    /// <summary>One event of a DiagnosticListener, which the runtime forwards with a list of pairs.</summary>
    [Command("diagnostic")]
    static void Diagnostic(string city = "Oslo")
    {
        using var listener = new DiagnosticListener("Test-Listener");
        listener.Write("Shipped", new { city, parcels = 2 });
    }

    static void Handle()
    {
        try
        {
            try
            {
                throw new InvalidOperationException("", new TimeoutException());
            }
            finally
            {
                GC.AddMemoryPressure(1000);
                GC.RemoveMemoryPressure(1000);
            }
        }
        catch (InvalidOperationException exception) when (exception.InnerException != null)
        {
        }
    }

    static void Pin()
    {
        GCHandle handle = GCHandle.Alloc(new byte[100], GCHandleType.Pinned);
        System.Runtime.GCSettings.LargeObjectHeapCompactionMode = System.Runtime.GCLargeObjectHeapCompactionMode.CompactOnce;
        GC.Collect();
        GC.WaitForPendingFinalizers();
        handle.Free();
    }

    static void Bind()
    {
        AssemblyLoadContext.Default.Resolving += (_, _) => null;
        AppDomain.CurrentDomain.AssemblyResolve += (_, _) => null;
        try
        {
            Assembly.Load("No.Such.Assembly");
        }
        catch (System.IO.FileNotFoundException)
        {
        }
    }
}

/// <summary>Ordinary events of every parameter type. They are encoded unlike those of Shapes.</summary>
[EventSource(Name = "Test-Types")]
sealed class Types : EventSource
{
    static readonly Types Log = new();

    [Command("types")]
    static void Run()
    {
        Log.Integers(sbyte.MinValue, byte.MaxValue, short.MinValue, ushort.MaxValue, int.MinValue, uint.MaxValue, long.MinValue, ulong.MaxValue);
        Log.Reals(0.1f, 0.1, double.NaN, double.NegativeInfinity);
        Log.Others(true, '\u00e9', new Guid("01234567-89ab-cdef-0123-456789abcdef"), new DateTime(2020, 2, 29, 3, 12, 0, DateTimeKind.Utc), DayOfWeek.Friday);
        Log.Blob(7, [0xCA, 0xFE, 0x01]);
        Log.Blob(8, []);
        Log.Nothing();
    }

    [Event(1)]
    public void Integers(sbyte i8, byte u8, short i16, ushort u16, int i32, uint u32, long i64, ulong u64) =>
        WriteEvent(1, i8, u8, i16, u16, i32, u32, i64, u64);

    [Event(2)]
    public void Reals(float single, double real, double nan, double infinite) => WriteEvent(2, single, real, nan, infinite);

    [Event(3)]
    public void Others(bool flag, char letter, Guid guid, DateTime time, DayOfWeek day) => WriteEvent(3, flag, letter, guid, time, day);

    [Event(4)]
    public void Blob(long number, byte[] bytes) => WriteEvent(4, number, bytes);

    [Event(5)]
    public void Nothing() => WriteEvent(5);
}
