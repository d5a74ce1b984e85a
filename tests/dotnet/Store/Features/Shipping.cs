// The wrapper for old callers holds a thread of the pool while the call is under way.

using System.Runtime.CompilerServices;

namespace Store.Features;

public static class Shipping
{
    public static async Task<int> QuoteRateAsync(int id, int ms) =>
        (await Warehouse.Client.GetStringAsync($"/stock/{id}?ms={ms}&status=200")).Length;

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static int QuoteRate(int id, int ms) => QuoteRateAsync(id, ms).Result;
}
