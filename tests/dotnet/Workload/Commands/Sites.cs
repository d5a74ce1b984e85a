using System.Collections.Generic;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Threading.Tasks;

namespace Workload;

/// <summary>Exceptions from code that the compiler rewrites. Each message says where it is thrown.</summary>
static class Sites
{
    [Command("sites")]
    static object Run(int depth = 150)
    {
        HandleAsync().GetAwaiter().GetResult();
        Task.Run(() => Fail("lambda")).Wait();
        Recurse(depth);
        return new { lines = Lines().Count() };
    }

    static async Task HandleAsync()
    {
        Fail("before any await");
        await TotalAsync();
    }

    static async Task TotalAsync()
    {
        Fail("async");
        await Task.Yield();
        Fail("async");
        await LoadAsync();
        Fail("async");
    }

    static async Task LoadAsync() => await Task.Delay(20);

    static IEnumerable<int> Lines()
    {
        Fail("iterator");
        yield return 1;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Recurse(int depth) => depth == 0 ? Fail("deep") : Recurse(depth - 1) + 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Fail(string message)
    {
        Exceptions.Catch(new WorkloadException(message));
        return 0;
    }
}
