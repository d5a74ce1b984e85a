using System.Runtime.CompilerServices;

namespace Demo;

/// <summary>
/// The demo's fault: while a file exists, every request reloads the prices, and holds their lock
/// meanwhile. That takes no CPU time, so it shows without CPU samples and on a busy machine.
/// </summary>
sealed class Prices(string faultFile)
{
    readonly object table = new();

    [MethodImpl(MethodImplOptions.NoInlining)]
    public decimal Find(int item)
    {
        bool stale = File.Exists(faultFile);
        lock (table)
        {
            if (stale)
            {
                Reload();
            }
            return item * 0.25m;
        }
    }

    // With optimization the call would be a jump, and this method would be in no stack.
    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization)]
    static void Reload() => Thread.Sleep(150);
}
