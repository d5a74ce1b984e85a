// A medical practice in three processes: Clinic and Pharmacy serve MVC controllers, and LabWorker
// consumes a queue. Its bugs are deliberate: tests/e2e/incidents/applications/clinic.py sets them off.

using System.Reflection;
using System.Text.Json;
using Npgsql;

namespace Clinic;

public static class Program
{
    public static void Main()
    {
        string name = Assembly.GetEntryAssembly()!.GetName().Name!;
        using var database = NpgsqlDataSource.Create(Settings.Text("postgres"));
        using IHost host = name == "LabWorker" ? Worker(database) : Web(name, database);
        host.Start();
        string? url = (host as WebApplication)?.Urls.First();
        Console.WriteLine(JsonSerializer.Serialize(new { pid = Environment.ProcessId, url }));
        new Thread(Settings.Follow) { IsBackground = true, Name = "Settings" }.Start();
        host.WaitForShutdown();
    }

    static IHost Worker(NpgsqlDataSource database)
    {
        var builder = Host.CreateEmptyApplicationBuilder(null);
        builder.Services.AddSingleton(database).AddHostedService<SampleConsumer>();
        return builder.Build();
    }

    static IHost Web(string name, NpgsqlDataSource database)
    {
        var builder = WebApplication.CreateBuilder();
        builder.WebHost.UseUrls("http://127.0.0.1:0");
        builder.Logging.ClearProviders().SetMinimumLevel(LogLevel.Warning)
            .AddConsole(options => options.LogToStandardErrorThreshold = LogLevel.Trace);

        var services = builder.Services;
        services.AddControllers().AddApplicationPart(typeof(Program).Assembly);
        services.AddProblemDetails();
        services.AddSingleton(database).AddSingleton<PatientRepository>();
        foreach (string peer in new[] { "pharmacy", "wholesaler", "sms" })
        {
            services.AddHttpClient(peer, client => client.BaseAddress = new Uri(Settings.Text(peer)))
                .ConfigurePrimaryHttpMessageHandler(() => new SocketsHttpHandler { UseProxy = false });
        }
        if (name == "Clinic")
        {
            PatientRepository.CreateTables(database, Settings.Number("patients", 2000));
            services.AddHostedService<Housekeeping>().AddHostedService<Reminders>();
        }
        else
        {
            services.AddHostedService<Formulary>();
        }

        var app = builder.Build();
        app.UseExceptionHandler();
        app.MapControllers();
        return app;
    }
}
