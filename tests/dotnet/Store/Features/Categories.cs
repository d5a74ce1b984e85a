// Two categories are each other's parent.

namespace Store.Features;

public static class Categories
{
    static readonly Dictionary<int, int> Parents = new() { [2] = 1, [3] = 2, [8] = 9, [9] = 8 };

    public static int Depth(int id) => Parents.TryGetValue(id, out int parent) ? Depth(parent) + 1 : 0;
}
