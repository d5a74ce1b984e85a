using Npgsql;

namespace Clinic;

/// <summary>Takes samples from a table. One that was not finished stays there for the next try.</summary>
public sealed class SampleConsumer(NpgsqlDataSource database) : IHostedService
{
    const string Take = "DELETE FROM samples WHERE id = "
        + "(SELECT id FROM samples ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED) RETURNING unit";

    readonly ManualResetEventSlim stopping = new();
    Thread? thread;

    public Task StartAsync(CancellationToken _)
    {
        thread = new Thread(Consume) { Name = "Samples" };
        thread.Start();
        return Task.CompletedTask;
    }

    public Task StopAsync(CancellationToken _)
    {
        stopping.Set();
        return Task.Run(thread!.Join);
    }

    void Consume()
    {
        for (int done = 0; !stopping.IsSet;)
        {
            if (!ProcessNext())
                stopping.Wait(200);
            else if (++done % 25 == 0)
                Console.Error.WriteLine($"{DateTime.UtcNow:HH:mm:ss.f} {done} samples, {Environment.WorkingSet >> 20} MB");
        }
    }

    bool ProcessNext()
    {
        using var connection = database.OpenConnection();
        using var transaction = connection.BeginTransaction();
        using var command = new NpgsqlCommand(Take, connection);
        if (command.ExecuteScalar() is not string unit)
            return false;

        Analyzer.ReadSerial();
        Microscope.Inspect(Settings.Number("slide_tiles", 1));
        double total = Readings.Sum(Analyzer.Measure()) * Readings.FactorOf(unit);
        ResultArchive.Pack(total);
        transaction.Commit();
        return true;
    }
}
