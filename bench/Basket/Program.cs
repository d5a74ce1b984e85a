// A service as they usually are: each request is routed, asks PostgreSQL, calls a second service,
// and answers in JSON. It listens on a free loopback port, prints one line of JSON with its URL
// when it is ready, and runs until stdin ends.
//
// The arguments are a connection string and the second service's URL. Without them it is that
// second service.

using System.Net;
using System.Text.Json;
using Npgsql;

WebApplicationBuilder builder = WebApplication.CreateBuilder(
    new WebApplicationOptions { ContentRootPath = AppContext.BaseDirectory });
builder.WebHost.ConfigureKestrel(options => options.Listen(IPAddress.Loopback, 0));
builder.Logging.SetMinimumLevel(LogLevel.Warning);
WebApplication app = builder.Build();

if (args is [string connection, string stock])
{
    NpgsqlDataSource database = NpgsqlDataSource.Create(connection);
    var client = new HttpClient(new SocketsHttpHandler { UseProxy = false }) { BaseAddress = new Uri(stock) };

    app.MapGet("/basket/{id:int}", async (int id) =>
    {
        var items = new List<Item>();
        await using (NpgsqlCommand command = database.CreateCommand("SELECT id, product FROM items WHERE order_id = $1"))
        {
            command.Parameters.Add(new NpgsqlParameter<int> { TypedValue = id });
            await using NpgsqlDataReader rows = await command.ExecuteReaderAsync();
            while (await rows.ReadAsync())
            {
                items.Add(new Item(rows.GetInt32(0), rows.GetString(1)));
            }
        }
        return new Basket(id, items, await client.GetFromJsonAsync<Stock>($"/stock/{id}"));
    });
}
else
{
    app.MapGet("/stock/{id:int}", (int id) => new Stock(id, "Rotterdam", 12));
}

app.Start();
Console.WriteLine(JsonSerializer.Serialize(
    new { pid = Environment.ProcessId, runtime = Environment.Version, url = app.Urls.Single() }));
Console.In.ReadToEnd();

sealed record Item(int Id, string Product);

sealed record Stock(int Id, string Warehouse, int Count);

sealed record Basket(int Id, List<Item> Items, Stock? Stock);
