// A recount waits for each shelf's scanner while it holds the lock that reservations need.

namespace Store.Features;

public static class Inventory
{
    static readonly Dictionary<int, int> Reserved = [];

    public static int Reserve(int id)
    {
        lock (Reserved)
        {
            return Reserved[id] = Reserved.GetValueOrDefault(id) + 1;
        }
    }

    public static int Recount(int shelves)
    {
        lock (Reserved)
        {
            for (int shelf = 0; shelf < shelves; shelf++)
            {
                Thread.Sleep(50);
                Reserved.Remove(shelf);
            }
            return Reserved.Count;
        }
    }
}
