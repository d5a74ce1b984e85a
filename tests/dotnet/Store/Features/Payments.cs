// Nothing completes the task of a method that the list does not have.

using System.Collections.Concurrent;

namespace Store.Features;

public static class Payments
{
    static readonly ConcurrentDictionary<Guid, TaskCompletionSource<int>> Pending = new();

    public static async Task<int> Confirm(int id, string method)
    {
        Guid ticket = Guid.NewGuid();
        TaskCompletionSource<int> confirmed = Pending[ticket] = new();
        if (method is "card" or "invoice")
        {
            confirmed.SetResult(id);
        }
        int receipt = await confirmed.Task;
        Pending.TryRemove(ticket, out _);
        return receipt;
    }
}
