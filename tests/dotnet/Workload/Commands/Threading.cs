using System;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

namespace Workload;

static class Threading
{
    /// <summary>Makes WaitForLock wait count times, for at least ms each.</summary>
    [Command("contend")]
    static void Contend(int count = 1, int ms = 20)
    {
        for (int i = 0; i < count; i++)
        {
            var gate = new object();
            Thread waiter;
            lock (gate)
            {
                waiter = Threads.Start(() => WaitForLock(gate));
                SpinWait.SpinUntil(() => waiter.ThreadState.HasFlag(ThreadState.WaitSleepJoin));
                Thread.Sleep(ms);
            }
            waiter.Join();
        }
    }

    /// <summary>Blocks the whole thread pool until it has noticed and grown by this many threads.</summary>
    [Command("starve")]
    static object Starve(int threads = 2)
    {
        ThreadPool.GetMinThreads(out int minimum, out _);
        int count = Math.Max(minimum, ThreadPool.ThreadCount) + threads;
        int running = 0;
        Task.WaitAll(Enumerable.Range(0, count).Select(_ => Task.Run(() =>
        {
            Interlocked.Increment(ref running);
            while (Volatile.Read(ref running) < count)
            {
                Thread.Sleep(10);
            }
        })).ToArray());
        return new { threads = count };
    }

    /// <summary>Threads, one after another, that each write Flood(its number) and end. With 0, until stop.</summary>
    [Command("churn")]
    static object Churn(long count = 100) =>
        Loop.Run(count, number => Threads.Start(() => Events.Log.Flood(number)).Join());

    /// <summary>
    /// Threads, one after another, that do nothing or throw once. Then frees what they left.
    ///
    /// A thread that ends before Thread.Start has returned waits for a lock that its starter holds,
    /// and so writes the events of a lock wait. Patient threads let Thread.Start return first.
    /// </summary>
    [Command("short-threads")]
    static void ShortThreads(int count = 2000, bool throwing = false, bool patient = false)
    {
        int started = 0;
        for (int i = 0; i < count; i++)
        {
            Thread thread = Threads.Start(() =>
            {
                if (throwing)
                {
                    Exceptions.Catch(new WorkloadException("short"));
                }
                while (patient && Volatile.Read(ref started) == 0)
                {
                    Thread.Yield();
                }
            });
            Volatile.Write(ref started, 1);
            thread.Join();
            started = 0;
        }
        Memory.CollectAndFinalize();
    }

    [Command("sleep")]
    static void Sleep(int ms = 1000) => Thread.Sleep(ms);

    /// <summary>Keeps this thread busy in Burn, for the sampler to find.</summary>
    [Command("spin")]
    static void Spin(int ms = 100) => Burn(Environment.TickCount64 + ms);

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization)]
    static void Burn(long until)
    {
        while (Environment.TickCount64 < until)
        {
            for (int i = 0; i < 100_000; i++)
            {
            }
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void WaitForLock(object gate)
    {
        lock (gate)
        {
        }
    }
}
