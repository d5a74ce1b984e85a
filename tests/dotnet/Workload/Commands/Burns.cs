using System;
using System.IO;
using System.IO.Compression;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Security.Cryptography;
using System.Text.RegularExpressions;

namespace Workload;

/// <summary>Ways to spend CPU time, each below a method of its own.</summary>
static class Burns
{
    const MethodImplOptions Kept = MethodImplOptions.NoInlining;
    const MethodImplOptions Optimized = Kept | MethodImplOptions.AggressiveOptimization;
    const int ThreadClock = 3;

    [StructLayout(LayoutKind.Sequential)]
    struct TimeSpec
    {
        public long Seconds, Nanoseconds;
    }

    [DllImport("libc", EntryPoint = "clock_gettime")]
    static extern int ReadClock(int clock, out TimeSpec time);

    delegate void NativeBurn();

    static long until;
    static long sink;

    /// <summary>
    /// Runs In{what} on a new thread for ms of its CPU time, and answers what the kernel has counted.
    /// InLibrary loads a native library, calls one of its functions again and again, and unloads it.
    /// </summary>
    [Command("burn")]
    static object Burn(string what = "Loop", int ms = 300, string library = "", string function = "burn")
    {
        Action burn = what switch
        {
            "Regex" => InRegex,
            "Loop" => InLoop,
            "OpenSsl" => InOpenSsl,
            "Zlib" => InZlib,
            "Collections" => InCollections,
            "SystemCall" => InSystemCall,
            "Clock" => InClock,
            "TinyMethods" => InTinyMethods,
            "Depth" => () => InDepth(80),
            "Abyss" => () => InDepth(400),
            "Library" => () => InLibrary(library, function),
            _ => throw new ArgumentException($"there is no burn in {what}"),
        };
        long spent = 0;
        int tid = Threads.Run(1, _ => spent = Measure(burn, ms))[0];
        return new { cpu_ms = spent, tid };
    }

    /// <summary>Loads a native library for good.</summary>
    [Command("load-library")]
    static void LoadLibrary(string path = "") => NativeLibrary.Load(path);

    [MethodImpl(Kept)]
    static long Measure(Action burn, int ms)
    {
        long start = ThreadTime();
        until = start + ms;
        burn();
        return ThreadTime() - start;
    }

    static long ThreadTime()
    {
        ReadClock(ThreadClock, out TimeSpec time);
        return time.Seconds * 1000 + time.Nanoseconds / 1_000_000;
    }

    static bool GoesOn() => ThreadTime() < until;

    [MethodImpl(Kept)]
    static void InRegex()
    {
        var pattern = new Regex(@"^(\w+\s?)*$", RegexOptions.Compiled);
        while (GoesOn())
        {
            pattern.IsMatch("backtracking is slow!");
        }
    }

    /// <summary>From .NET 7 on, optimized code takes this method's place in the middle of its loop.</summary>
    [MethodImpl(Kept)]
    static void InLoop()
    {
        long value = 1;
        for (long i = 1; i % 1_000_000 != 0 || GoesOn(); i++)
        {
            value = value * 31 + i;
        }
        sink = value;
    }

    [MethodImpl(Kept)]
    static void InOpenSsl()
    {
        using var key = RSA.Create(2048);
        var data = new byte[32];
        while (GoesOn())
        {
            using var derivation = new Rfc2898DeriveBytes(data, data, 2000, HashAlgorithmName.SHA256);
            key.SignData(derivation.GetBytes(32), HashAlgorithmName.SHA256, RSASignaturePadding.Pkcs1);
        }
    }

    [MethodImpl(Kept)]
    static void InZlib()
    {
        var random = new Random(1);
        byte[] text = Enumerable.Range(0, 100_000).Select(_ => (byte)random.Next(8)).ToArray();
        using var stream = new DeflateStream(Stream.Null, CompressionLevel.Optimal);
        while (GoesOn())
        {
            stream.Write(text);
        }
    }

    [MethodImpl(Kept)]
    static void InCollections()
    {
        object[] live = Enumerable.Range(0, 200_000).Select(_ => new object()).ToArray();
        while (GoesOn())
        {
            GC.Collect();
        }
        GC.KeepAlive(live);
    }

    [MethodImpl(Kept)]
    static void InSystemCall()
    {
        using var random = new FileStream("/dev/urandom", FileMode.Open, FileAccess.Read);
        var buffer = new byte[256 * 1024];
        while (GoesOn())
        {
            sink += random.Read(buffer);
        }
    }

    [MethodImpl(Kept)]
    static void InClock()
    {
        for (long i = 1; i % 10_000 != 0 || GoesOn(); i++)
        {
            sink += System.Diagnostics.Stopwatch.GetTimestamp();
        }
    }

    interface IStep
    {
        long Next(long value);
    }

    sealed class Doubling : IStep
    {
        [MethodImpl(Optimized)]
        public long Next(long value) => Add(value, value) + 1;
    }

    sealed class Halving : IStep
    {
        [MethodImpl(Optimized)]
        public long Next(long value) => value / 2;
    }

    [MethodImpl(Optimized)]
    static long Add(long a, long b) => a + b;

    /// <summary>Its callees set no frame pointer, and are reached through the runtime's stubs.</summary>
    [MethodImpl(Optimized)]
    static void InTinyMethods()
    {
        IStep[] steps = { new Doubling(), new Halving() };
        for (long i = 1; i % 1_000_000 != 0 || GoesOn(); i++)
        {
            sink = steps[i & 1].Next(sink);
        }
    }

    [MethodImpl(Kept)]
    static void InDepth(int depth)
    {
        Span<long> room = stackalloc long[32];
        room[0] = depth;
        if (depth > 1)
        {
            InDepth(depth - 1);
        }
        else
        {
            InTinyMethods();
        }
        sink += room[0];
    }

    [MethodImpl(Kept)]
    static void InLibrary(string path, string function)
    {
        IntPtr library = NativeLibrary.Load(path);
        var burn = Marshal.GetDelegateForFunctionPointer<NativeBurn>(NativeLibrary.GetExport(library, function));
        while (GoesOn())
        {
            burn();
        }
        NativeLibrary.Free(library);
    }
}
