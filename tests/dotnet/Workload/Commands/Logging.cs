using System;
using System.IO;
using System.Linq;
using System.Reflection;

namespace Workload;

/// <summary>
/// Logs through ASP.NET Core's own EventSource. That is loaded by reflection from beside the runtime,
/// because the oldest runtimes have no web service among the tests.
/// </summary>
static class Logging
{
    static object? logger;

    /// <summary>A warning with an exception, inside a scope. The first call makes the EventSource.</summary>
    [Command("log")]
    static void Log(string text = "order-7")
    {
        logger ??= CreateLogger();
        var extensions = Load("Abstractions", "LoggerExtensions");
        using var scope = (IDisposable?)Call(extensions, "BeginScope", logger, "Order {Id}", new object[] { text });
        Call(extensions, "LogWarning", logger, new TimeoutException("too slow"), "No {Id}", new object[] { text });
    }

    static object CreateLogger()
    {
        var source = Load("EventSource", "EventSource.LoggingEventSource")
            .GetField("Instance", BindingFlags.Static | BindingFlags.Public | BindingFlags.NonPublic)!
            .GetValue(null);
        var provider = Activator.CreateInstance(Load("EventSource", "EventSource.EventSourceLoggerProvider"), source)!;
        return provider.GetType().GetMethod("CreateLogger")!.Invoke(provider, new object[] { "Shop" })!;
    }

    static object? Call(Type type, string method, params object[] arguments) =>
        type.GetMethod(method, arguments.Select(each => each.GetType()).ToArray())!.Invoke(null, arguments);

    static Type Load(string assembly, string type)
    {
        const string prefix = "Microsoft.Extensions.Logging.";
        var runtime = new FileInfo(typeof(object).Assembly.Location).Directory!;
        var folder = Path.Combine(runtime.Parent!.Parent!.FullName, "Microsoft.AspNetCore.App", runtime.Name);
        return Assembly.LoadFrom(Path.Combine(folder, $"{prefix}{assembly}.dll")).GetType(prefix + type, true)!;
    }
}
