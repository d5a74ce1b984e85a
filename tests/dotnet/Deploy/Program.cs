// A web service in two builds. With the property Slower, one route waits, computes and throws more.
// It prints one line of JSON with its pid and URL when it is ready, and runs until stdin ends.

using System.Net;
using System.Runtime.CompilerServices;
using System.Text.Json;

namespace Deploy;

static class Prices
{
    const MethodImplOptions Whole = MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization;

    [MethodImpl(Whole)]
    static long Sum(long total)
    {
        for (int i = 1; i < 1_000_000; i++)
            total = total * 31 + (total >> 7) + i;
        return total;
    }

#if SLOWER
    [MethodImpl(Whole)]
    static long Discount(long total)
    {
        for (int i = 1; i < 8_000_000; i++)
            total = total * 33 + (total >> 5) + i;
        return total;
    }
#endif

    public static async Task<long> Quote(int id)
    {
        await Task.Delay(5);
        long total = Sum(id);
#if SLOWER
        await Task.Delay(150);
        total = Discount(total);
        try
        {
            throw new FormatException("no coupon");
        }
        catch (FormatException)
        {
        }
#endif
        return total;
    }
}

static class Program
{
    static void Main()
    {
        WebApplicationBuilder builder = WebApplication.CreateSlimBuilder();
        builder.Logging.ClearProviders();
        builder.WebHost.ConfigureKestrel(kestrel => kestrel.Listen(IPAddress.Loopback, 0));

        WebApplication app = builder.Build();
        app.MapGet("/quotes/{id}", Prices.Quote);
        app.MapGet("/{name}", (string name) => name);
        app.Start();
        Console.WriteLine(JsonSerializer.Serialize(
            new { pid = Environment.ProcessId, runtime = Environment.Version.ToString(), url = app.Urls.Single() }));
        Console.In.ReadToEnd();
    }
}
