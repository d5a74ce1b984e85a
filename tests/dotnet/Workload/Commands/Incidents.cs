using System;
using System.Diagnostics.Tracing;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

namespace Workload;

/// <summary>The troubles that a report must neither deny nor misplace.</summary>
static class Incidents
{
    static byte[][] hoarded = [];

    /// <summary>
    /// Two threads that each hold a lock and ask for the other's in TakeSecond. Answers with their ids.
    /// A modern lock is a System.Threading.Lock, which needs .NET 9, and only that takes the timeout.
    /// </summary>
    [Command("deadlock")]
    static object Deadlock(bool modern = false, int timeout_ms = Timeout.Infinite)
    {
        Action[] locks = [NewLock(modern, timeout_ms), NewLock(modern, timeout_ms)];
        var ids = new int[2];
        int holding = 0;
        foreach (int own in new[] { 0, 1 })
        {
            Threads.Start(() =>
            {
                ids[own] = Threads.OsId();
                locks[own]();
                Interlocked.Increment(ref holding);
                SpinWait.SpinUntil(() => Volatile.Read(ref holding) == 2);
                TakeSecond(locks[1 - own]);
                Thread.Sleep(Timeout.Infinite);
            });
        }
        SpinWait.SpinUntil(() => Volatile.Read(ref holding) == 2);
        return new { threads = ids };
    }

    /// <summary>Makes threads wait in Queue, all for one lock and for at least ms each.</summary>
    [Command("convoy")]
    static void Convoy(int threads = 3, int ms = 200)
    {
        var gate = new object();
        Thread[] waiters;
        lock (gate)
        {
            waiters = Enumerable.Range(0, threads).Select(_ => Threads.Start(() => Queue(gate))).ToArray();
            SpinWait.SpinUntil(() => waiters.All(each => each.ThreadState.HasFlag(ThreadState.WaitSleepJoin)));
            Thread.Sleep(ms);
        }
        Array.ForEach(waiters, waiter => waiter.Join());
    }

    /// <summary>
    /// Blocks the pool's threads on a task until it has grown by this many. It adds one for each
    /// processor at once, and the rest ever more slowly.
    /// </summary>
    [Command("sync-over-async")]
    static void SyncOverAsync(int threads = 16)
    {
        int count = threads + (2 * Environment.ProcessorCount);
        var answer = new TaskCompletionSource<int>();
        int blocked = 0;
        Task.WaitAll(Enumerable.Range(0, count).Select(_ => Task.Run(() =>
        {
            if (Interlocked.Increment(ref blocked) == count)
            {
                answer.SetResult(0);
            }
            return answer.Task.Result;
        })).ToArray());
    }

    /// <summary>Writes a RequestStart alone, on the main thread or on a new one.</summary>
    [Command("begin-request")]
    static void BeginRequest(string url = "/", bool new_thread = false)
    {
        if (new_thread)
        {
            Threads.Run(1, _ => Events.Log.RequestStart(url));
        }
        else
        {
            Events.Log.RequestStart(url);
        }
    }

    /// <summary>Writes a RequestStop alone, perhaps with an activity id that no Start had.</summary>
    [Command("end-request")]
    static void EndRequest(bool with_id = false)
    {
        EventSource.SetCurrentThreadActivityId(with_id ? Guid.NewGuid() : Guid.Empty);
        Events.Log.RequestStop(200);
        EventSource.SetCurrentThreadActivityId(Guid.Empty);
    }

    /// <summary>Throws at one site, with another number in each message.</summary>
    [Command("throw-numbered")]
    static void ThrowNumbered(int count = 300)
    {
        for (int i = 0; i < count; i++)
        {
            Exceptions.Catch(new WorkloadException($"order {i} is missing"));
        }
    }

    /// <summary>Keeps this much in large arrays, in place of the last lot, and collects.</summary>
    [Command("hoard")]
    static void Hoard(int mb = 0)
    {
        hoarded = Enumerable.Range(0, mb).Select(_ => new byte[1 << 20]).ToArray();
        GC.Collect();
    }

    /// <summary>Returns what enters the lock. .NET Core 3.1 has no Lock, so that is reached by reflection.</summary>
    static Action NewLock(bool modern, int timeout)
    {
        if (!modern)
        {
            var gate = new object();
            return () => Monitor.Enter(gate);
        }
        Type type = Type.GetType("System.Threading.Lock", throwOnError: true)!;
        object target = Activator.CreateInstance(type)!;
        if (timeout == Timeout.Infinite)
        {
            return (Action)type.GetMethod("Enter")!.CreateDelegate(typeof(Action), target);
        }
        var tryEnter = (Func<int, bool>)type.GetMethod("TryEnter", [typeof(int)])!.CreateDelegate(typeof(Func<int, bool>), target);
        return () => tryEnter(timeout);
    }

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization)]
    static void TakeSecond(Action enter) => enter();

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Queue(object gate)
    {
        lock (gate)
        {
        }
    }
}
