// Requests that the second service does the work of.

namespace Store.Features;

public static class Warehouse
{
    static readonly Lazy<HttpClient> Shared = new(() =>
        new HttpClient(new SocketsHttpHandler { UseProxy = false }) { BaseAddress = new Uri(Program.Setting("STOCK")) });

    public static HttpClient Client => Shared.Value;

    public static Task<string> Suggest(int id, int among) => Client.GetStringAsync($"/recommendations/{id}?among={among}");

    public static async Task<bool> Purchase(int id)
    {
        using HttpResponseMessage response = await Client.PostAsync($"/reservations/{id}", null);
        return response.IsSuccessStatusCode;
    }
}
