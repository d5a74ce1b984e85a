using System;
using System.Runtime.CompilerServices;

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

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Catch(Exception exception)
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
