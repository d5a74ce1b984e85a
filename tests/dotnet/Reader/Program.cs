// Reads traces with Microsoft's TraceEvent, the library under PerfView and dotnet-trace, and
// prints what it found as lines of JSON:
//
//     Reader VERB [--KEY=VALUE...] FILE...
//
// Each file is opened alone. A file that TraceEvent refuses ends the program with its exception.

using System.Reflection;
using System.Text.Json;
using System.Text.Json.Serialization;

namespace Reader;

/// <summary>Makes a static method (string path, Options options) a verb. It is called once per file.</summary>
[AttributeUsage(AttributeTargets.Method)]
sealed class VerbAttribute(string name) : Attribute
{
    public string Name => name;
}

sealed class Options : Dictionary<string, string>;

static class Program
{
    static readonly Stream Output = new BufferedStream(Console.OpenStandardOutput(), 1 << 16);

    static readonly JsonSerializerOptions Format = new()
    {
        NumberHandling = JsonNumberHandling.AllowNamedFloatingPointLiterals,
    };

    public static void Print(object line)
    {
        Output.Write(JsonSerializer.SerializeToUtf8Bytes(line, Format));
        Output.WriteByte((byte)'\n');
    }

    static int Main(string[] args)
    {
        Dictionary<string, MethodInfo> verbs = typeof(Program).Assembly.GetTypes()
            .SelectMany(type => type.GetMethods(BindingFlags.Static | BindingFlags.NonPublic))
            .Where(method => method.IsDefined(typeof(VerbAttribute)))
            .ToDictionary(method => method.GetCustomAttribute<VerbAttribute>()!.Name);
        if (args.Length < 2 || !verbs.TryGetValue(args[0], out MethodInfo? verb))
        {
            Console.Error.WriteLine($"usage: Reader {string.Join('|', verbs.Keys)} [--KEY=VALUE...] FILE...");
            return 2;
        }

        var options = new Options();
        foreach (string[] pair in args.Where(IsOption).Select(arg => arg[2..].Split('=', 2)))
        {
            options[pair[0]] = pair.ElementAtOrDefault(1) ?? "";
        }
        foreach (string path in args.Skip(1).Where(arg => !IsOption(arg)))
        {
            verb.CreateDelegate<Action<string, Options>>()(path, options);
        }
        Output.Flush();
        return 0;
    }

    static bool IsOption(string arg) => arg.StartsWith("--", StringComparison.Ordinal);
}
