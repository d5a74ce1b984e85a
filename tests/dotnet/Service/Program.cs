// A small web service on a free loopback port, for .NET 8 and later. It prints one line of JSON
// with its pid and URL when it is ready, and runs until it is signalled or stdin ends.
//
// Arguments are paths that it keeps requesting from itself, as a light load.

using System.Net;
using System.Text.Json;

namespace Service;

public static class Program
{
    public static void Main(string[] args)
    {
        WebApplicationBuilder builder = WebApplication.CreateEmptyBuilder(new WebApplicationOptions());
        builder.WebHost.UseKestrelCore().ConfigureKestrel(options => options.Listen(IPAddress.Loopback, 0));
        builder.Services.AddRoutingCore();
        builder.Logging.AddEventSourceLogger();

        WebApplication app = builder.Build();
        Shop.Map(app);
        NewCode.Map(app);
        app.Start();

        string url = app.Urls.Single();
        Console.WriteLine(JsonSerializer.Serialize(new { pid = Environment.ProcessId, runtime = Environment.Version, url }));
        StartThread(() =>
        {
            Console.In.ReadToEnd();
            app.Lifetime.StopApplication();
        });
        if (args.Length > 0)
        {
            StartThread(() => Load(url, args, app.Lifetime.ApplicationStopping));
        }
        app.WaitForShutdown();
    }

    static void StartThread(ThreadStart work) => new Thread(work) { IsBackground = true }.Start();

    static void Load(string url, string[] paths, CancellationToken stopping)
    {
        using var client = new HttpClient(new SocketsHttpHandler { UseProxy = false });
        try
        {
            for (int i = 0; !stopping.WaitHandle.WaitOne(10); i = (i + 1) % paths.Length)
            {
                client.Send(new HttpRequestMessage(HttpMethod.Get, url + paths[i])).Dispose();
            }
        }
        catch (HttpRequestException) when (stopping.IsCancellationRequested)
        {
        }
    }
}
