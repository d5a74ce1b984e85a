// A guest gets a new key at every visit, so a guest's basket is never replaced.

using System.Collections.Concurrent;

namespace Store.Features;

public static class Baskets
{
    record struct BasketLine(long Product, long Quantity, decimal Price);

    static readonly ConcurrentDictionary<string, List<BasketLine[]>> Recent = new();

    public static int Remember(int id, int pages, bool guest)
    {
        var basket = new List<BasketLine[]>();
        for (int page = 0; page < pages; page++)
        {
            var lines = new BasketLine[500];
            Array.Fill(lines, new BasketLine(id, 1, 9.95m));
            basket.Add(lines);
        }
        Recent[guest ? Guid.NewGuid().ToString() : $"customer {id % 10}"] = basket;
        return Recent.Count;
    }
}
