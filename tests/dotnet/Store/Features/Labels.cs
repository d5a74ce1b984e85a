// A preview returns before the native buffer is freed.

using System.Runtime.InteropServices;

namespace Store.Features;

public static class Labels
{
    static readonly byte[] Row = new byte[1024];

    public static int Print(int kb, bool preview)
    {
        IntPtr bitmap = Marshal.AllocHGlobal(kb * Row.Length);
        for (int row = 0; row < kb; row++)
        {
            Marshal.Copy(Row, 0, bitmap + row * Row.Length, Row.Length);
        }
        if (preview)
        {
            return 0;
        }
        Marshal.FreeHGlobal(bitmap);
        return kb;
    }
}
