using System;
using System.Diagnostics;
using System.Linq;
using System.Reflection.Emit;
using System.Threading;

namespace Workload;

/// <summary>
/// Finds stalls from inside. Each probe is a thread that keeps timing one short step: a sleep shows
/// when all threads stand still, and the others when the JIT or the collector has to wait.
/// </summary>
static class Probes
{
    sealed class Probe(Action step, int pauseMs)
    {
        readonly object gate = new();
        double longestMs;
        long steps;

        public void Run()
        {
            for (var clock = new Stopwatch(); ; Thread.Sleep(pauseMs))
            {
                clock.Restart();
                step();
                double ms = clock.Elapsed.TotalMilliseconds;
                lock (gate)
                {
                    longestMs = Math.Max(longestMs, ms);
                }
                Interlocked.Increment(ref steps);
            }
        }

        /// <summary>Waits for the step under way, so that a stall that has not ended yet counts too.</summary>
        public double TakeLongest()
        {
            for (long seen = Interlocked.Read(ref steps); Interlocked.Read(ref steps) == seen;)
            {
                Thread.Sleep(1);
            }
            lock (gate)
            {
                return Interlocked.Exchange(ref longestMs, 0);
            }
        }
    }

    static Probe[] probes = [];

    /// <summary>Starts the probes, which run until the process ends.</summary>
    [Command("probe")]
    static void Start(int every_ms = 20, bool only_sleep = false)
    {
        Action compile = only_sleep ? () => { } : CompileOne;
        Action collect = only_sleep ? () => { } : () => GC.Collect(0);
        probes = [new(() => Thread.Sleep(1), 0), new(compile, every_ms), new(collect, every_ms)];
        Array.ForEach(probes, probe => Threads.Start(probe.Run));
    }

    /// <summary>Each probe's longest step since this was last asked, in milliseconds.</summary>
    [Command("stalls")]
    static object Stalls()
    {
        double[] longest = probes.Select(probe => probe.TakeLongest()).ToArray();
        return longest.Length == 0
            ? new { error = "run probe first" }
            : new { sleeping = longest[0], compiling = longest[1], collecting = longest[2] };
    }

    static void CompileOne()
    {
        var method = new DynamicMethod("Probe", null, null, typeof(Probes).Module);
        method.GetILGenerator().Emit(OpCodes.Ret);
        ((Action)method.CreateDelegate(typeof(Action)))();
    }
}
