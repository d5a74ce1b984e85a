using System;
using System.Diagnostics;
using System.Runtime.InteropServices;
using System.Threading;

namespace Workload
{
    /// <summary>
    /// A GC pause of a chosen length that costs no CPU: one thread sleeps in native code without
    /// telling the runtime, so the collector has to wait for it while all others stand still.
    /// </summary>
    static class Pause
    {
        const int SigBlock = 0;
        const int SigsetSize = 128;
        const int HeadStartMs = 20;

        /// <summary>
        /// Answers once a collection has taken at least ms; .NET 5 and later. A loaded machine may
        /// need several attempts, each of which is a collection.
        /// </summary>
        [Command("gc-pause")]
        static object Run(int ms = 300)
        {
            if (Environment.Version.Major < 5)
            {
                return new { error = "gc-pause needs .NET 5; use retain and gc" };
            }
            for (int attempts = 1; ; attempts++)
            {
                double took = Attempt(ms + 2 * HeadStartMs * attempts);
                if (took >= ms)
                {
                    return new { ms = took, attempts };
                }
            }
        }

        static double Attempt(int ms)
        {
            using var ready = new ManualResetEventSlim();
            Thread sleeper = Threads.Start(() =>
            {
                // The runtime would otherwise cut the sleep short with a signal.
                var all = new byte[SigsetSize];
                Array.Fill(all, byte.MaxValue);
                pthread_sigmask(SigBlock, all, IntPtr.Zero);
                usleep(0);
                ready.Set();
                usleep(ms * 1000);
            });
            ready.Wait();
            Thread.Sleep(HeadStartMs);
            var clock = Stopwatch.StartNew();
            GC.Collect();
            clock.Stop();
            sleeper.Join();
            return clock.Elapsed.TotalMilliseconds;
        }

        [DllImport("libc")]
        static extern int pthread_sigmask(int how, byte[] set, IntPtr old);

        [DllImport("libc"), SuppressGCTransition]
        static extern int usleep(int microseconds);
    }
}

namespace System.Runtime.InteropServices
{
    /// <summary>.NET Core 3.1 lacks this attribute, and later runtimes know it by its name alone.</summary>
    [AttributeUsage(AttributeTargets.Method)]
    sealed class SuppressGCTransitionAttribute : Attribute;
}
