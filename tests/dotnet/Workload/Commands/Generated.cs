using System;
using System.Collections.Generic;
using System.IO;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.Loader;
using System.Threading;

namespace Workload;

/// <summary>Code that comes and goes, and code in bulk: what a rundown has trouble with.</summary>
static class Generated
{
    const int MethodsPerType = 250;
    const int CopiesPerCollection = 2;

    static readonly List<MethodInfo> Compiled = [];
    static ModuleBuilder? module;

    /// <summary>
    /// Loads a collectible copy of this assembly, has it throw, and unloads it: count times, or with
    /// 0 in the background until stop.
    /// </summary>
    [Command("unload")]
    static object Unload(long count = 0, int pause_ms = 2)
    {
        byte[] image = File.ReadAllBytes(typeof(Generated).Assembly.Location);
        return Loop.Run(count, step =>
        {
            RunCopy(image);
            if (step % CopiesPerCollection == 0)
            {
                Memory.CollectAndFinalize();
            }
            Thread.Sleep(pause_ms);
        });
    }

    /// <summary>Compiles count more methods, named Step0, Step1... in types named after their first.</summary>
    [Command("compile")]
    static object Compile(int count = 1000)
    {
        module ??= AssemblyBuilder.DefineDynamicAssembly(new AssemblyName("Bulk"), AssemblyBuilderAccess.Run)
            .DefineDynamicModule("Bulk");
        for (int end = Compiled.Count + count; Compiled.Count < end;)
        {
            CompileType(module, Compiled.Count, Math.Min(MethodsPerType, end - Compiled.Count));
        }
        return new { methods = Compiled.Count };
    }

    /// <summary>Throws and catches an exception below one of the compiled methods, and names that.</summary>
    [Command("call-compiled")]
    static object CallCompiled(int number = 0, string message = "compiled")
    {
        MethodInfo method = Compiled[number];
        var call = (Func<Action, int>)method.CreateDelegate(typeof(Func<Action, int>));
        call(() => Exceptions.Catch(new WorkloadException(message)));
        return new { type = method.DeclaringType!.FullName, method = method.Name };
    }

    static void CompileType(ModuleBuilder into, int first, int count)
    {
        TypeBuilder builder = into.DefineType($"Bulk.From{first}", TypeAttributes.Public);
        MethodInfo invoke = typeof(Action).GetMethod(nameof(Action.Invoke))!;
        for (int number = first; number < first + count; number++)
        {
            ILGenerator il = builder.DefineMethod(
                $"Step{number}", MethodAttributes.Public | MethodAttributes.Static, typeof(int), [typeof(Action)]).GetILGenerator();
            il.Emit(OpCodes.Ldarg_0);
            il.Emit(OpCodes.Callvirt, invoke);
            il.Emit(OpCodes.Ldc_I4, number);
            il.Emit(OpCodes.Ret);
        }
        MethodInfo[] methods = builder.CreateType()!.GetMethods(BindingFlags.Public | BindingFlags.Static);
        Array.Sort(methods, (a, b) => a.MetadataToken.CompareTo(b.MetadataToken));
        Array.ForEach(methods, method => RuntimeHelpers.PrepareMethod(method.MethodHandle));
        Compiled.AddRange(methods);
    }

    // A frame of its own, so that no local variable keeps the copy alive.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void RunCopy(byte[] image)
    {
        var context = new AssemblyLoadContext("Copy", isCollectible: true);
        Type copy = context.LoadFromStream(new MemoryStream(image)).GetType(typeof(Generated).FullName!)!;
        MethodInfo entry = copy.GetMethod(nameof(InCopy), BindingFlags.NonPublic | BindingFlags.Static)!;
        ((Action)entry.CreateDelegate(typeof(Action)))();
        context.Unload();
    }

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization)]
    static void InCopy() => Exceptions.Catch(new WorkloadException("collectible"));
}
