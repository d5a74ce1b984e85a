using System.IO.Compression;

namespace Clinic;

public class Housekeeping : BackgroundService
{
    record Visit(string Code, Visit? Previous);

    readonly Visit?[] history = new Visit?[50_000];

    public Housekeeping()
    {
        var random = new Random(1);
        for (int n = Settings.Number("visits", 1000); n > 0; n--)
        {
            int patient = random.Next(history.Length);
            history[patient] = new Visit(n.ToString(), history[patient]);
        }
    }

    protected override async Task ExecuteAsync(CancellationToken stopping)
    {
        using var timer = new PeriodicTimer(TimeSpan.FromSeconds(3));
        stopping.Register(timer.Dispose);
        for (int tick = 1; await timer.WaitForNextTickAsync(); tick++)
        {
            if (Settings.On("trim_memory"))
                TrimMemory();
            if (Settings.On("billing_export") && tick % 15 == 0)
                await Task.Factory.StartNew(ExportBilling, TaskCreationOptions.LongRunning);
        }
    }

    static void TrimMemory()
    {
        GC.Collect();
        GC.WaitForPendingFinalizers();
    }

    static void ExportBilling()
    {
        using var file = new StreamWriter(new GZipStream(Stream.Null, CompressionLevel.Optimal));
        for (int line = 0; line < 600_000; line++)
            file.WriteLine($"{line};consultation;{line * 7919L % 10007}");
    }
}

public sealed class Reminders : IHostedService
{
    static readonly Dictionary<string, string> texts = new() { [""] = "See you tomorrow." };
    Timer? timer;

    public Task StartAsync(CancellationToken _)
    {
        timer = new Timer(SendDue, null, 2000, 2000);
        return Task.CompletedTask;
    }

    public async Task StopAsync(CancellationToken _) => await timer!.DisposeAsync();

    static async void SendDue(object? _)
    {
        await Task.Yield();
        string text = texts[Settings.Text("language")];
        await Task.Delay(text.Length);
    }
}
