using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;

namespace Workload;

/// <summary>The Meter Test-Meter. It is reached by reflection, since .NET Core 3.1 has no such type.</summary>
static class Meters
{
    static readonly Dictionary<string, Action<long>> Counters = [];
    static object? meter;

    /// <summary>Adds to a counter; .NET 6 and later.</summary>
    [Command("meter")]
    static object? Add(string counter = "parcels", long value = 1)
    {
        Type? type = Type.GetType("System.Diagnostics.Metrics.Meter, System.Diagnostics.DiagnosticSource");
        if (type == null)
        {
            return new { error = "meter needs .NET 6" };
        }
        if (!Counters.ContainsKey(counter))
        {
            Counters[counter] = CreateCounter(type, counter);
        }
        Counters[counter](value);
        return null;
    }

    static Action<long> CreateCounter(Type meterType, string name)
    {
        meter ??= Activator.CreateInstance(meterType, "Test-Meter")!;
        MethodInfo create = meterType.GetMethods()
            .Single(method => method.Name == "CreateCounter" && method.GetParameters().Length == 3);
        object counter = create.MakeGenericMethod(typeof(long)).Invoke(meter, [name, null, null])!;
        return (Action<long>)counter.GetType().GetMethod("Add", [typeof(long)])!.CreateDelegate(typeof(Action<long>), counter);
    }
}
