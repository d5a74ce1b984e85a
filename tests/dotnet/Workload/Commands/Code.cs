using System;
using System.Collections.Generic;
using System.Collections.Immutable;
using System.Linq;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Text.RegularExpressions;
using System.Xml.Linq;

namespace Workload;

static class Code
{
    static readonly List<Delegate> Kept = [];

    static readonly Dictionary<string, Action<Action>> Libraries = new()
    {
        ["regex"] = UseRegex,
        ["xml"] = UseXml,
        ["json"] = UseJson,
        ["immutable"] = UseImmutable,
    };

    /// <summary>
    /// Makes methods named prefix0, prefix1..., each of which writes Mark(its name). Unless they are
    /// kept, they are collected one by one, so that addresses are reused; a kept "Anchor" comes first.
    /// </summary>
    [Command("dynamic")]
    static void Dynamic(int count = 1, string prefix = "Dynamic", bool keep = true)
    {
        if (!keep && Kept.Count == 0)
        {
            // The runtime gives up a code heap that falls empty, and starts the next one elsewhere.
            RunDynamic("Anchor", keep: true);
        }
        for (int i = 0; i < count; i++)
        {
            RunDynamic(prefix + i, keep);
            for (int round = 0; !keep && round < 3; round++)
            {
                GC.Collect();
                GC.WaitForPendingFinalizers();
            }
        }
    }

    /// <summary>Runs precompiled libraries that nothing else here uses, writing Mark(library) from deep inside.</summary>
    [Command("new-code")]
    static void NewCode(string libraries = "regex,xml,json,immutable")
    {
        foreach (string name in libraries.Split(','))
        {
            Libraries[name](() => Events.Log.Mark(name));
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void RunDynamic(string name, bool keep)
    {
        var method = new DynamicMethod(name, null, [typeof(Events)], typeof(Code).Module);
        ILGenerator il = method.GetILGenerator();
        // The try block rules out a tail call, which would drop the frame.
        il.BeginExceptionBlock();
        il.Emit(OpCodes.Ldarg_0);
        il.Emit(OpCodes.Ldstr, name);
        il.Emit(OpCodes.Call, typeof(Events).GetMethod(nameof(Events.Mark))!);
        il.BeginCatchBlock(typeof(WorkloadException));
        il.EndExceptionBlock();
        il.Emit(OpCodes.Ret);
        var run = (Action<Events>)method.CreateDelegate(typeof(Action<Events>));
        run(Events.Log);
        if (keep)
        {
            Kept.Add(run);
        }
    }

    static T After<T>(Action mark, T value)
    {
        mark();
        return value;
    }

    static void UseRegex(Action mark) =>
        new Regex(@"(\w+)@(\w+)").Replace("ada@one grace@two", match => After(mark, match.Value));

    static void UseXml(Action mark)
    {
        // Before .NET 6, parsing or writing XML seeds a hash from OpenSSL 1, which few machines have.
        var document = new XDocument(new XElement("order", new XElement("item", "tea")));
        document.Changed += (_, _) => mark();
        document.Root!.SetAttributeValue("paid", true);
        document.Descendants("item").Remove();
    }

    static void UseJson(Action mark) =>
        System.Text.Json.JsonSerializer.Serialize(new { items = new[] { "tea", "milk" }.Select(item => After(mark, item)) });

    static void UseImmutable(Action mark) => ImmutableSortedSet.Create(
        Comparer<string>.Create((a, b) => After(mark, string.CompareOrdinal(a, b))), "tea", "milk").Add("bread");
}
