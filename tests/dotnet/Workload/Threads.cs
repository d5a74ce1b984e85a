using System;
using System.Linq;
using System.Runtime.InteropServices;
using System.Threading;

namespace Workload;

static class Threads
{
    /// <summary>The calling thread's id, as the process's own PID namespace sees it.</summary>
    [DllImport("libc", EntryPoint = "gettid")]
    public static extern int OsId();

    public static Thread Start(Action work)
    {
        var thread = new Thread(() => work()) { IsBackground = true };
        thread.Start();
        return thread;
    }

    /// <summary>Runs work(index) on new threads, waits for them, and returns their OS ids.</summary>
    public static int[] Run(int count, Action<int> work)
    {
        var ids = new int[count];
        Thread[] threads = Enumerable.Range(0, count).Select(index => Start(() =>
        {
            ids[index] = OsId();
            work(index);
        })).ToArray();
        Array.ForEach(threads, thread => thread.Join());
        return ids;
    }
}
