// Nothing can catch what an async void method throws.

namespace Store.Features;

public static class Newsletters
{
    static readonly Dictionary<string, int> SentByDomain = new() { ["example.org"] = 0 };

    public static async void Deliver(string to)
    {
        await Task.Delay(10);
        lock (SentByDomain)
        {
            SentByDomain[to.Split('@')[^1]]++;
        }
    }
}
