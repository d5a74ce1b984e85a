// A shop's web service on a free loopback port, with a database and a second service behind it. It
// prints one line of JSON with its pid and URL when it is ready, and runs until stdin ends.
//
//   STORE_POSTGRES     a connection string for Npgsql
//   STORE_SQL_SERVER   one for SqlClient
//   STORE_STOCK        the URL of the second service, which is this program under the name Stock
//   STORE_TEMPLATE     the file that receipts are made from
//   STORE_LISTENER     "idle" or "counters", for an EventListener of its own
//   STORE_TELEMETRY    if set, it runs the OpenTelemetry SDK (.NET 10 only)

using System.Net;
using System.Text.Json;

namespace Store;

public static class Program
{
    public static string Setting(string name) => Environment.GetEnvironmentVariable($"STORE_{name}") ?? "";

    public static void Main()
    {
        WebApplicationBuilder builder = WebApplication.CreateBuilder(
            new WebApplicationOptions { ContentRootPath = AppContext.BaseDirectory });
        builder.WebHost.ConfigureKestrel(options => options.Listen(IPAddress.Loopback, 0));
        builder.Logging.ClearProviders().AddEventSourceLogger();
        builder.Services.Configure<HostOptions>(options => options.ShutdownTimeout = TimeSpan.FromSeconds(1));
#if NET10_0_OR_GREATER
        if (Setting("TELEMETRY") != "")
        {
            Telemetry.Add(builder.Services);
        }
#endif

        WebApplication app = builder.Build();
        Listener.Map(app);
        Orders.Map(app);
        Stock.Map(app);
        Troubles.Map(app);
        Features.Routes.Map(app);
#if NET10_0_OR_GREATER
        Telemetry.Map(app);
#endif
        app.Start();

        Console.WriteLine(JsonSerializer.Serialize(
            new { pid = Environment.ProcessId, runtime = Environment.Version.ToString(), url = app.Urls.Single() }));
        new Thread(() =>
        {
            Console.In.ReadToEnd();
            app.Lifetime.StopApplication();
        })
        { IsBackground = true }.Start();
        app.WaitForShutdown();
    }
}
