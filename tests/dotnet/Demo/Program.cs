// The two web services of scripts/demo, on free loopback ports. Each prints its URL when it is
// ready, and runs until stdin ends.
//
//   Catalog FILE   answers with prices. While FILE exists, it has the fault that is in Prices.cs.
//   Checkout URL   asks the Catalog at URL for a price in each request, and is its own customers.

using System.Net;
using System.Net.Sockets;
using System.Text;

namespace Demo;

public static class Program
{
    const int Customers = 6;
    static readonly TimeSpan TimeToThink = TimeSpan.FromMilliseconds(200);
    static readonly HttpClient Client = new(new SocketsHttpHandler { UseProxy = false });

    public static void Main(string[] args)
    {
        // Each customer gets a thread, so that they queue for the lock and not for the pool.
        ThreadPool.SetMinThreads(2 * Customers, Customers);

        WebApplicationBuilder builder = WebApplication.CreateEmptyBuilder(new WebApplicationOptions());
        builder.WebHost.UseKestrelCore().ConfigureKestrel(options => options.Listen(IPAddress.Loopback, 0));
        builder.Services.AddRoutingCore();

        WebApplication app = builder.Build();
        bool isCheckout = System.Reflection.Assembly.GetEntryAssembly()!.GetName().Name == "Checkout";
        if (isCheckout)
        {
            app.MapGet("/basket/{item}", (int item) => Client.GetStringAsync($"{args[0]}/prices/{item}"));
        }
        else
        {
            var prices = new Prices(args[0]);
            app.MapGet("/prices/{item}", (int item) => prices.Find(item));
        }
        app.Start();

        string url = app.Urls.Single();
        if (isCheckout)
        {
            // The first request is slow, and is over before the recording begins.
            Buy(new Uri(url)).Wait();
            for (int i = 0; i < Customers; i++)
            {
                _ = Shop(new Uri(url));
            }
        }
        Console.WriteLine(url);
        Console.In.ReadToEnd();
    }

    static async Task Shop(Uri url)
    {
        while (true)
        {
            await Task.Delay(TimeToThink * (0.5 + Random.Shared.NextDouble()));
            await Buy(url);
        }
    }

    // Through HttpClient, a customer's request would be recorded as a call that Checkout makes.
    static async Task Buy(Uri url)
    {
        using var connection = new TcpClient();
        await connection.ConnectAsync(IPAddress.Loopback, url.Port);
        NetworkStream stream = connection.GetStream();
        await stream.WriteAsync(Encoding.ASCII.GetBytes($"GET /basket/{Random.Shared.Next(1000)} HTTP/1.0\r\n\r\n"));
        await stream.CopyToAsync(Stream.Null);
    }
}
