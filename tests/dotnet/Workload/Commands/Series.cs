using System.Runtime.CompilerServices;
using System.Threading;

namespace Workload;

static class Series
{
    // Without optimisation there are no tail calls, so each of these methods keeps its frame.
    const MethodImplOptions OwnFrame = MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization;

    /// <summary>
    /// Each thread writes Numbered(text, its index, first...) from Even or Odd, by the number.
    /// The answer has the threads' OS ids by index.
    /// </summary>
    [Command("series")]
    static object Run(int threads = 1, int count = 1000, int first = 0, string text = "", int pause_ms = 0) =>
        new { tids = Threads.Run(threads, series => Write(text, series, first, count, pause_ms)) };

    /// <summary>Small events as fast as they go: count of them, or with 0 in the background until stop.</summary>
    [Command("flood")]
    static object Flood(long count = 0) => Loop.Run(count, Events.Log.Flood);

    /// <summary>Flood events at a leisurely pace, in the background until stop.</summary>
    [Command("tick")]
    static object Tick(int every_ms = 10) => Loop.Run(0, number =>
    {
        Events.Log.Flood(number);
        Thread.Sleep(every_ms);
    });

    [Command("mark")]
    static object Mark(string text = "")
    {
        Events.Log.Mark(text);
        return new { tid = Threads.OsId() };
    }

    [MethodImpl(OwnFrame)]
    static void Write(string text, int series, int first, int count, int pauseMs)
    {
        for (int number = first; number < first + count; number++)
        {
            if (number % 2 == 0)
            {
                Even(text, series, number);
            }
            else
            {
                Odd(text, series, number);
            }
            if (pauseMs > 0)
            {
                Thread.Sleep(pauseMs);
            }
        }
    }

    [MethodImpl(OwnFrame)]
    static void Even(string text, int series, int number) => Events.Log.Numbered(text, series, number);

    [MethodImpl(OwnFrame)]
    static void Odd(string text, int series, int number) => Events.Log.Numbered(text, series, number);
}
