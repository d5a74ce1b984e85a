// Calls to the second service, and that service's side of them.

namespace Store;

public static class Stock
{
    static readonly HttpClient Client = new(new SocketsHttpHandler { UseProxy = false });

    public static void Map(WebApplication app)
    {
        app.MapGet("/checkout/{id:int}", async (int id, int? ms, int? status) =>
        {
            using HttpResponseMessage response = await Client.GetAsync(
                $"{Program.Setting("STOCK")}/stock/{id}?ms={ms ?? 0}&status={status ?? 200}");
            return response.IsSuccessStatusCode
                ? Results.Text(await response.Content.ReadAsStringAsync(), "application/json")
                : Results.StatusCode(502);
        });
        app.MapGet("/stock/{id:int}", async (int id, int ms, int status, HttpContext context) =>
        {
            await Task.Delay(ms);
            if (status == 0)
            {
                context.Abort();
                return Results.NoContent();
            }
            return Results.Json(new { id, traceparent = context.Request.Headers.TraceParent.ToString() }, statusCode: status);
        });
    }
}
