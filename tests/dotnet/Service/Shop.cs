using System.Runtime.CompilerServices;

namespace Service;

sealed class OutOfStockException(string message) : Exception(message);

/// <summary>The endpoints that do a service's everyday work.</summary>
static class Shop
{
    sealed record Line(string Item, int Quantity, decimal Price);

    static readonly object Ledger = new();
    static long requests;

    public static void Map(WebApplication app)
    {
        app.MapGet("/work", Work);
        app.MapGet("/throw", (string? message) => Reserve(message ?? "out of stock"));
        app.MapGet("/mixed", (int? every) =>
            Interlocked.Increment(ref requests) % (every ?? 10) == 0 ? Reserve("out of stock") : Work());
        app.MapGet("/allocate", (int? kb) => new byte[(kb ?? 1000) * 1024].Length);
        app.MapGet("/lock", (int? ms) => Parallel.For(0, 2, _ => Post(ms ?? 2)).IsCompleted);
        app.MapGet("/log", (string? text, bool? failed, ILoggerFactory loggers) =>
            Log(loggers.CreateLogger("Shop"), text ?? "order placed", failed ?? false));
    }

    static IResult Work()
    {
        List<Line> lines = Enumerable.Range(1, 50).Select(i => new Line($"item-{i * 7 % 50}", i % 5, i * 0.25m)).ToList();
        return Results.Json(new
        {
            total = lines.Sum(line => line.Quantity * line.Price),
            lines = lines.OrderBy(line => line.Item, StringComparer.Ordinal).Take(10),
        });
    }

    static IResult Reserve(string message)
    {
        try
        {
            return TakeFromStock(message);
        }
        catch (OutOfStockException exception)
        {
            return Results.Text(exception.Message);
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static IResult TakeFromStock(string message) => throw new OutOfStockException(message);

    static void Log(ILogger logger, string text, bool failed) => logger.Log(
        failed ? LogLevel.Error : LogLevel.Information, failed ? new OutOfStockException("none left") : null, "Note: {Text}", text);

    static void Post(int ms)
    {
        lock (Ledger)
        {
            Thread.Sleep(ms);
        }
    }
}
