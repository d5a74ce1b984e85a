using System;
using System.Diagnostics;
using System.Threading;

namespace Workload;

/// <summary>Repeats a step and reports {steps, seconds}. One loop at a time runs in the background.</summary>
sealed class Loop
{
    static Loop background = new();

    readonly Stopwatch clock = Stopwatch.StartNew();
    Thread? thread;
    long steps;
    volatile bool stopping;

    /// <summary>Takes count steps; with 0, starts a background loop and returns at once.</summary>
    public static object Run(long count, Action<long> step)
    {
        var loop = new Loop();
        if (count > 0)
        {
            loop.Repeat(count, step);
        }
        else
        {
            Stop();
            background = loop;
            loop.thread = Threads.Start(() => loop.Repeat(long.MaxValue, step));
        }
        return loop.Report();
    }

    [Command("progress")]
    static object Progress() => background.Report();

    [Command("stop")]
    static object Stop()
    {
        background.stopping = true;
        background.thread?.Join();
        return background.Report();
    }

    void Repeat(long count, Action<long> step)
    {
        while (steps < count && !stopping)
        {
            step(steps);
            Volatile.Write(ref steps, steps + 1);
        }
        clock.Stop();
    }

    object Report() => new { steps = Volatile.Read(ref steps), seconds = clock.Elapsed.TotalSeconds };
}
