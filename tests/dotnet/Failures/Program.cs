// A web service on loopback, for .NET 6 and later, that fails in every library whose events can carry
// an exception's message. Each line on stdin has it do so once, and is answered with a line of JSON.
// A message is "secret-" and the name of the place.

using System.Diagnostics;
using System.Diagnostics.Metrics;
using System.Diagnostics.Tracing;
using System.Net;
using System.Net.Security;
using System.Net.Sockets;
using System.Runtime.Loader;
using System.Threading.Tasks.Dataflow;

namespace Failures;

public static class Program
{
    static readonly DiagnosticListener Listener = new("Failures");
    static readonly Meter Meter = new("Failures");
    static readonly EventSource Counters = new("Test-Failures");

    public static async Task Main()
    {
        WebApplicationBuilder builder = WebApplication.CreateBuilder(
            new WebApplicationOptions { ContentRootPath = AppContext.BaseDirectory });
        builder.WebHost.ConfigureKestrel(options => options.Listen(IPAddress.Loopback, 0));
        builder.Logging.ClearProviders().AddEventSourceLogger();
        WebApplication app = builder.Build();
        app.MapGet("/orders", () => "none");
        app.MapGet("/moved", () => Results.Redirect("/orders?token=query-redirect"));
        app.MapGet("/broken", string () => throw Secret("kestrel"));
        app.Start();

        Meter.CreateObservableGauge("broken", int () => throw Secret("meter"));
        using var counter = new PollingCounter("broken", Counters, () => throw Secret("counter"));
        Console.WriteLine($"{{\"pid\": {Environment.ProcessId}, \"runtime\": \"{Environment.Version}\"}}");
        while (Console.ReadLine() != null)
        {
            await Request(app.Urls.Single());
            await FailInLibraries();
            Log(app.Services.GetRequiredService<ILoggerFactory>().CreateLogger("Shop"));
            Console.WriteLine("{}");
        }
    }

    static Exception Secret(string place) => new InvalidOperationException($"secret-{place}");

    static async Task<Exception> Caught(Func<Task> work)
    {
        try
        {
            await work();
        }
        catch (Exception exception)
        {
            return exception;
        }
        throw new InvalidProgramException("that should have failed");
    }

    static async Task Request(string url)
    {
        using var client = new HttpClient(new SocketsHttpHandler { UseProxy = false });
        foreach (string path in new[] { "/orders?token=query-request", "/moved", "/broken" })
        {
            (await client.GetAsync(url + path)).Dispose();
        }
        using var failing = new HttpClient(
            new SocketsHttpHandler { UseProxy = false, ConnectCallback = (_, _) => throw Secret("http") });
        await Caught(() => failing.GetAsync(url));
    }

    sealed class BrokenStream : MemoryStream
    {
        public override ValueTask WriteAsync(ReadOnlyMemory<byte> bytes, CancellationToken token) => throw Secret("tls");

        public override Task WriteAsync(byte[] bytes, int at, int count, CancellationToken token) => throw Secret("tls");
    }

    static async Task FailInLibraries()
    {
        await Caught(() => new SslStream(new BrokenStream()).AuthenticateAsClientAsync("localhost"));

        // Nothing listens on this socket, so a connection to it is refused.
        using var closed = new Socket(AddressFamily.InterNetwork, SocketType.Stream, ProtocolType.Tcp);
        closed.Bind(new IPEndPoint(IPAddress.Loopback, 0));
        using var socket = new Socket(AddressFamily.InterNetwork, SocketType.Stream, ProtocolType.Tcp);
        await Caught(() => Task.Run(() => socket.Connect(closed.LocalEndPoint!)));

        var context = new AssemblyLoadContext("Plugins");
        context.Resolving += (_, _) => throw Secret("loader");
        await Caught(() => Task.Run(() => context.LoadFromAssemblyName(new("Missing"))));

        var block = new ActionBlock<int>(new Action<int>(_ => throw Secret("dataflow")));
        block.Post(0);
        await Caught(() => block.Completion);
        await Task.Yield(); // The block writes its event after it has resumed us on its own thread.

        Listener.Write("Failed", new { exception = Secret("diagnostic"), Order = "order-7" });
    }

    static void Log(ILogger logger)
    {
        Exception inner = Caught(() => throw Secret("inner")).Result;
        Exception outer = Caught(() => throw new TimeoutException("first line\nsecret-outer \"é\"", inner)).Result;
        logger.LogError(outer, "Payment failed for {Order}", "order-7");
        logger.LogWarning(outer, "Retrying after {Reason}", inner.Message);
        logger.LogInformation("Ignored {Whole}", Secret("report").ToString());
        logger.LogInformation("Order {Order} is done", "order-7");
    }
}
