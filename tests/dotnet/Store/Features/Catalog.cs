// Trimming forces a full collection of a large heap. Reindexing locks a table for everybody.

using System.Runtime.CompilerServices;

namespace Store.Features;

public static class Catalog
{
    sealed record Product(int Id, string Name);

    static Product[] products = [];

    public static async Task<object> Describe(int id) =>
        new { id, name = await Orders.Query("SELECT product FROM items WHERE id = $1", id) };

    public static int Load(int count)
    {
        products = Enumerable.Range(0, count).Select(id => new Product(id, $"part {id}")).ToArray();
        return products.Length;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static int Refresh(bool trim)
    {
        if (trim)
        {
            GC.Collect(2, GCCollectionMode.Forced, blocking: true, compacting: true);
        }
        return products.Length;
    }

    public static Task<object?> Reindex(int ms) =>
        Orders.Query($"BEGIN; LOCK TABLE items; SELECT true FROM pg_sleep({ms} / 1000.0); COMMIT");
}
