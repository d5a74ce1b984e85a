using System;
using System.Collections;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Linq.Expressions;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Loader;
using System.Threading;

namespace Names;

/// <summary>Each kind calls back from a frame of its own. A barrier prevents a tail call.</summary>
public static class Kinds
{
    delegate int Comparison(IntPtr left, IntPtr right);

    // The runtime starts to unload a collectible context that nothing refers to.
    static readonly List<AssemblyLoadContext> Contexts = new();

    public static (string, Action<Action>)[] All(byte[] plugin) => new (string, Action<Action>)[]
    {
        ("generic", mark => new Box<long>().Open(new KeyValuePair<string, int[]>(), mark)),
        ("shared generic", mark => new Box<string>().Open(plugin, mark)),
        ("precompiled generic", PrecompiledGeneric),
        ("funclets", Funclets),
        ("precompiled funclet", PrecompiledFunclet),
        ("stubs", Stubs),
        ("dynamic", Emitted.Dynamic("Early")),
        ("expression", CompileExpression()),
        ("in memory", Load(plugin, nameof(InMemory), collectible: false)),
        ("collectible", Load(plugin, nameof(Collectible), collectible: true)),
        ("built", Emitted.Built("Lasting", AssemblyBuilderAccess.Run)),
        ("built collectible", Emitted.Built("Passing", AssemblyBuilderAccess.RunAndCollect)),
    };

    sealed class Box<T>
    {
        [MethodImpl(MethodImplOptions.NoInlining)]
        public TItem Open<TItem>(TItem item, Action mark)
        {
            mark();
            return item;
        }
    }

    static void PrecompiledGeneric(Action mark) => new ConcurrentDictionary<string, object>().GetOrAdd("key", _ =>
        new Lazy<object>(() => new List<string> { "item" }.FindAll(_ => Marked(mark))).Value);

    static bool Marked(Action mark)
    {
        mark();
        return true;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Funclets(Action mark)
    {
        try
        {
            try
            {
                throw new TimeoutException();
            }
            finally
            {
                mark();
            }
        }
        catch (TimeoutException) when (Marked(mark))
        {
            mark();
        }
    }

    /// <summary>The list's constructor disposes of this in a finally block, while it unwinds.</summary>
    sealed class Failing(Action mark) : IEnumerable<string>, IEnumerator<string>
    {
        public string Current => "";
        object IEnumerator.Current => Current;
        public IEnumerator<string> GetEnumerator() => this;
        IEnumerator IEnumerable.GetEnumerator() => this;
        public bool MoveNext() => throw new TimeoutException();
        public void Reset() => throw new NotSupportedException();
        public void Dispose() => mark();
    }

    static void PrecompiledFunclet(Action mark)
    {
        try
        {
            GC.KeepAlive(new List<string>(new Failing(mark)));
        }
        catch (TimeoutException)
        {
        }
    }

    [DllImport("libc", EntryPoint = "qsort")]
    static extern void Sort(int[] items, UIntPtr count, UIntPtr size, Comparison compare);

    static void Stubs(Action mark) => Sort(new int[2], (UIntPtr)2, (UIntPtr)sizeof(int), (_, _) => Marked(mark) ? 0 : 1);

    static Action<Action> CompileExpression()
    {
        ParameterExpression mark = Expression.Parameter(typeof(Action));
        Expression twice = Expression.Block(Expression.Invoke(mark), Expression.Invoke(mark));
        return Expression.Lambda<Action<Action>>(twice, "Compiled", new[] { mark }).Compile();
    }

    static Action<Action> Load(byte[] plugin, string method, bool collectible)
    {
        Contexts.Add(new AssemblyLoadContext(method, collectible));
        Type kinds = Contexts.Last().LoadFromStream(new MemoryStream(plugin)).GetType(typeof(Kinds).FullName!)!;
        return (Action<Action>)kinds.GetMethod(method)!.CreateDelegate(typeof(Action<Action>));
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void InMemory(Action mark)
    {
        mark();
        Thread.MemoryBarrier();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Collectible(Action mark)
    {
        mark();
        Thread.MemoryBarrier();
    }
}
