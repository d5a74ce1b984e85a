using System;
using System.IO;
using System.IO.MemoryMappedFiles;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

namespace Workload;

/// <summary>Threads that get stuck in the background, and stay so until `release`.</summary>
static class Stuck
{
    const MethodImplOptions Whole = MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization;

    static TaskCompletionSource<int> released = new();

    [Command("release")]
    static void Release() => Interlocked.Exchange(ref released, new()).SetResult(0);

    /// <summary>Queues more work items that block on a task than the pool can soon have threads for.</summary>
    [Command("block-pool")]
    static void BlockPool(int count = 500)
    {
        Task<int> answer = released.Task;
        for (int i = 0; i < count; i++)
        {
            Task.Run(() => FetchPrice(answer));
        }
    }

    /// <summary>Threads that take turns at one lock, and each hold it for ms.</summary>
    [Command("take-turns")]
    static void TakeTurns(int threads = 6, int ms = 50)
    {
        Task done = released.Task;
        var gate = new object();
        for (int i = 0; i < threads; i++)
        {
            Start("clerk", () =>
            {
                while (!done.IsCompleted)
                {
                    Book(gate, ms);
                    Thread.Sleep(5);
                }
            });
        }
    }

    /// <summary>Threads that wait, each below this many frames. Returns once all are there.</summary>
    [Command("park")]
    static void Park(int count = 10, int depth = 10, string name = "parked")
    {
        Task done = released.Task;
        using var arrived = new CountdownEvent(count);
        Thread[] threads = Enumerable.Range(0, count).Select(_ => Start(name, () => Descend(depth, arrived, done))).ToArray();
        arrived.Wait();
        SpinWait.SpinUntil(() => threads.All(thread => thread.ThreadState.HasFlag(ThreadState.WaitSleepJoin)));
    }

    /// <summary>A thread that calls fsync on this file.</summary>
    [Command("fsync")]
    static void Sync(string path = "") => Start("journal", () => SaveJournal(path));

    /// <summary>A thread that reads the first byte of this file from managed code, through a mapping.</summary>
    [Command("touch-mapped")]
    static void TouchMapped(string path = "") => Start("mapper", () =>
    {
        using var file = MemoryMappedFile.CreateFromFile(path, FileMode.Open, null, 0, MemoryMappedFileAccess.Read);
        using var view = file.CreateViewAccessor(0, 0, MemoryMappedFileAccess.Read);
        view.ReadByte(0);
    });

    static Thread Start(string name, Action work)
    {
        var thread = new Thread(() => work(), 256 * 1024) { IsBackground = true, Name = name };
        thread.Start();
        return thread;
    }

    [MethodImpl(Whole)]
    static int FetchPrice(Task<int> answer) => answer.Result;

    [MethodImpl(Whole)]
    static void Book(object gate, int ms)
    {
        lock (gate)
        {
            WriteLedger(ms);
        }
    }

    [MethodImpl(Whole)]
    static void WriteLedger(int ms) => Thread.Sleep(ms);

    [MethodImpl(Whole)]
    static void Descend(int depth, CountdownEvent arrived, Task done)
    {
        if (depth > 0)
        {
            Descend(depth - 1, arrived, done);
            return;
        }
        arrived.Signal();
        done.Wait();
    }

    [MethodImpl(Whole)]
    static void SaveJournal(string path)
    {
        using var file = new FileStream(path, FileMode.Open, FileAccess.Write, FileShare.ReadWrite);
        file.Flush(flushToDisk: true);
    }
}
