// An assembly whose generic code is compiled into Near's image.
using System.Runtime.CompilerServices;

public static class Far<T>
{
    public struct Inner
    {
        public T Value;

        [MethodImpl(MethodImplOptions.NoInlining)]
        public T Swap(T value)
        {
            T old = Value;
            Value = value;
            return old;
        }

        public T Swap(T[,] values) => Swap(values[0, 0]);
    }
}
