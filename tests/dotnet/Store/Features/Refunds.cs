// It takes a bad request for corrupt books.

using System.Runtime.CompilerServices;

namespace Store.Features;

public static class Refunds
{
    static long total;

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static long Book(int cents)
    {
        if (cents < 0)
        {
            Environment.FailFast("The books do not balance.");
        }
        return Interlocked.Add(ref total, cents);
    }
}
