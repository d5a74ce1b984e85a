// Nothing checks that the slot lies within the native buffer.

using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Store.Features;

public static class Barcodes
{
    static readonly IntPtr Sheet = Marshal.AllocHGlobal(4096);

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static long Stamp(long slot)
    {
        Marshal.WriteInt64(new IntPtr(Sheet.ToInt64() + slot * 16), slot);
        return slot;
    }
}
