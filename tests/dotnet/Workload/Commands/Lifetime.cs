using System;
using System.Diagnostics;
using System.Reflection;

namespace Workload;

static class Lifetime
{
    [Command("hello")]
    public static object Hello()
    {
        using var self = Process.GetCurrentProcess();
        return new { pid = self.Id, tid = Threads.OsId(), runtime = Environment.Version.ToString() };
    }

    [Command("exit")]
    static void Exit(int code = 0)
    {
        Program.Answer(null);
        Environment.Exit(code);
    }

    /// <summary>Answers, then dies of an unhandled exception (SIGABRT).</summary>
    [Command("crash")]
    static void Crash(string message = "crash")
    {
        Program.Answer(null);
        Threads.Start(() => throw new WorkloadException(message)).Join();
    }

    /// <summary>
    /// Starts a workload that runs the commands, separated by ";". Answers with its pid once it is up
    /// or, with wait, once it has ended.
    /// </summary>
    [Command("spawn")]
    static object Spawn(string commands = "mark", bool wait = true)
    {
        using var self = Process.GetCurrentProcess();
        var start = new ProcessStartInfo(self.MainModule!.FileName) { RedirectStandardOutput = true };
        start.ArgumentList.Add(Assembly.GetExecutingAssembly().Location);
        Array.ForEach(commands.Split(';'), start.ArgumentList.Add);
        Process child = Process.Start(start)!;
        child.StandardOutput.ReadLine();
        child.StandardOutput.ReadToEndAsync();
        if (wait)
        {
            child.WaitForExit();
        }
        return new { pid = child.Id, code = wait ? child.ExitCode : (int?)null };
    }
}
