using System;
using System.Diagnostics;
using System.Runtime.CompilerServices;
using System.Threading;

namespace Workload;

sealed class WorkloadException(string message) : Exception(message);

static class Exceptions
{
    /// <summary>Throws and catches. The type is Workload.WorkloadException, or a full name from the core library.</summary>
    [Command("throw")]
    static object Run(int count = 1, string message = "planted", string type = "")
    {
        Type thrown = type == "" ? typeof(WorkloadException) : Type.GetType(type, throwOnError: true)!;
        return Loop.Run(count, _ => Catch((Exception)Activator.CreateInstance(thrown, message)!));
    }

    /// <summary>Throws as fast as it can: count times, or with 0 in the background until stop.</summary>
    [Command("storm")]
    static object Storm(long count = 0, string message = "storm") =>
        Loop.Run(count, _ => Catch(new WorkloadException(message)));

    /// <summary>Many threads that all throw at the same moment, once a round, as when a backend times out.</summary>
    [Command("throw-together")]
    static object ThrowTogether(int threads = 400, int rounds = 20, int pause_ms = 20)
    {
        var clock = Stopwatch.StartNew();
        using var together = new Barrier(threads);
        Threads.Run(threads, _ =>
        {
            for (int round = 0; round < rounds; round++)
            {
                together.SignalAndWait();
                Catch(new WorkloadException("together"));
                Thread.Sleep(pause_ms);
            }
        });
        return new { seconds = clock.Elapsed.TotalSeconds };
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Catch(Exception exception)
    {
        try
        {
            Throw(exception);
        }
        catch (Exception caught) when (caught == exception)
        {
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Throw(Exception exception) => throw exception;
}
