// A little of everything that changes how a method is named.
using System;
using System.Runtime.CompilerServices;

namespace Seeds;

public unsafe class Near
{
    public struct Point
    {
        public int X;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static T Same<T>(T value) => value;

    public virtual int Call(delegate* unmanaged[Cdecl]<int*, int> function, in Point point) => point.X;

    public static int Guarded(Action action)
    {
        try
        {
            action();
        }
        catch (InvalidOperationException)
        {
            throw new ArgumentException();
        }
        return Same(new Far<Point>.Inner().Swap(Same(new Point[1, 1]))).X;
    }
}
