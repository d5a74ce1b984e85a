// Every receipt reads the template again, on a thread of the pool.

using System.Runtime.CompilerServices;

namespace Store.Features;

public static class Receipts
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    public static byte[] LoadTemplate() => File.ReadAllBytes(Program.Setting("TEMPLATE"));
}
