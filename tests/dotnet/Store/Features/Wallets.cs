// Transfers in opposite directions take the same two locks in opposite orders.

namespace Store.Features;

public static class Wallets
{
    sealed class Wallet
    {
        public long Cents;
    }

    static readonly Wallet[] All = [new(), new()];

    public static long Transfer(int from, int to, bool review)
    {
        lock (All[from])
        {
            if (review)
            {
                Thread.Sleep(700);
            }
            lock (All[to])
            {
                All[from].Cents -= 100;
                return All[to].Cents += 100;
            }
        }
    }
}
