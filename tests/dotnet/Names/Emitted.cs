using System;
using System.Reflection;
using System.Reflection.Emit;
using System.Threading;

namespace Names;

/// <summary>Code that exists in no file.</summary>
static class Emitted
{
    static readonly Type[] Parameters = { typeof(Action) };

    public static Action<Action> Dynamic(string name)
    {
        var method = new DynamicMethod(name, null, Parameters, typeof(Emitted).Module);
        CallBack(method.GetILGenerator());
        var call = (Action<Action>)method.CreateDelegate(typeof(Action<Action>));
        // A later rundown lists only the dynamic methods that are still alive.
        System.Runtime.InteropServices.GCHandle.Alloc(call);
        return call;
    }

    public static Action<Action> Built(string name, AssemblyBuilderAccess access)
    {
        TypeBuilder type = AssemblyBuilder.DefineDynamicAssembly(new AssemblyName(name), access)
            .DefineDynamicModule(name).DefineType($"Built.{name}", TypeAttributes.Public);
        MethodBuilder method = type.DefineMethod("Run", MethodAttributes.Public | MethodAttributes.Static, null, Parameters);
        method.SetImplementationFlags(MethodImplAttributes.NoInlining);
        CallBack(method.GetILGenerator());
        return (Action<Action>)type.CreateType()!.GetMethod("Run")!.CreateDelegate(typeof(Action<Action>));
    }

    static void CallBack(ILGenerator code)
    {
        code.Emit(OpCodes.Ldarg_0);
        code.Emit(OpCodes.Callvirt, typeof(Action).GetMethod(nameof(Action.Invoke))!);
        code.Emit(OpCodes.Call, typeof(Thread).GetMethod(nameof(Thread.MemoryBarrier))!);
        code.Emit(OpCodes.Ret);
    }
}
