using System;
using System.Collections.Generic;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Workload.Heap;

sealed class Session
{
    public readonly Cart Cart = new();
}

sealed class Cart
{
    public long Total = 1;
}

sealed class Entry<T>(T value)
{
    public readonly T Value = value;
}

sealed class Link(Link? next)
{
    public readonly Link? Next = next;
}

sealed class Ring
{
    public Ring? Next;
}

sealed class Shared { }

sealed class Owner
{
    public readonly List<Shared> Items = new();
}

sealed class Key { }

sealed class Attachment { }

sealed class Handled { }

/// <summary>A heap whose objects, and who holds them, are known.</summary>
static class Graph
{
    static readonly List<Session> Leaked = new();
    static readonly Dictionary<int, Entry<byte[]>> Cache = new();
    static readonly Owner Left = new(), Right = new();
    static readonly List<Key> Keys = new();
    static readonly ConditionalWeakTable<Key, Attachment> Attachments = new();
    static readonly List<int[,]> Grids = new();
    static Link? Chain;
    static Ring? Cycle;

    /// <summary>Adds to the graph. Without `only`, each part gets `count` of its objects.</summary>
    [Command("graph")]
    static object Grow(int count = 1000, string only = "")
    {
        int objects = 0;
        foreach ((string name, int each, Action add) in Parts)
        {
            for (int i = 0; (only == "" || only == name) && i < count; i++)
            {
                add();
                objects += each;
            }
        }
        return new { objects, leaked = Leaked.Count };
    }

    // A step of every part makes 11 objects.
    static readonly (string Name, int Objects, Action Add)[] Parts =
    {
        ("leak", 2, () => Leaked.Add(new Session())),
        ("cache", 2, () => Cache.Add(Cache.Count, new Entry<byte[]>(new byte[40]))),
        ("chain", 1, () => Chain = new Link(Chain)),
        ("cycle", 1, WidenCycle),
        ("shared", 1, Share),
        ("dependent", 2, Attach),
        ("arrays", 1, () => Grids.Add(new int[2, Grids.Count % 100 == 0 ? 200 : 2])),
        ("handles", 1, Handle),
    };

    static void WidenCycle()
    {
        var ring = new Ring();
        Cycle ??= ring;
        ring.Next = Cycle.Next ?? ring;
        Cycle.Next = ring;
    }

    static void Share()
    {
        var shared = new Shared();
        Left.Items.Add(shared);
        Right.Items.Add(shared);
    }

    static void Attach()
    {
        var key = new Key();
        Keys.Add(key);
        Attachments.Add(key, new Attachment());
    }

    // The weak handle must not take the link from the chain, whose field holds it.
    static void Handle()
    {
        GCHandle.Alloc(new Handled());
        GCHandle.Alloc(Chain?.Next, GCHandleType.Weak);
    }
}
