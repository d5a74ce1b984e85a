// A .NET process that does as it is told, on every runtime from 3.1 on.
//
// A command is a line on stdin: a name, then key=value words whose values are percent-encoded.
// When the work is done, the answer is one line of JSON on stdout. The first line, unasked, says
// who the process is. It exits when stdin ends. Arguments are run as commands instead of stdin.
//
// The dispatcher throws nothing and forces no collection, so tests can count both exactly.

using System;
using System.Collections.Generic;
using System.Globalization;
using System.Linq;
using System.Reflection;

namespace Workload;

/// <summary>Makes a static method a command. Its parameters are the keys, its result the answer.</summary>
[AttributeUsage(AttributeTargets.Method)]
sealed class CommandAttribute(string name) : Attribute
{
    public string Name => name;
}

public static class Program
{
    static readonly Dictionary<string, MethodInfo> Commands = typeof(Program).Assembly.GetTypes()
        .SelectMany(type => type.GetMethods(BindingFlags.Static | BindingFlags.NonPublic | BindingFlags.Public))
        .Where(method => method.IsDefined(typeof(CommandAttribute)))
        .ToDictionary(method => method.GetCustomAttribute<CommandAttribute>()!.Name);

    public static int Main(string[] args)
    {
        Events.Log.IsEnabled();
        Shapes.Log.IsEnabled();
        Answer(Lifetime.Hello());
        foreach (string line in args.Length > 0 ? args : ReadLines())
        {
            Answer(Run(line.Split(' ', StringSplitOptions.RemoveEmptyEntries)));
        }
        return 0;
    }

    public static void Answer(object? answer) => Console.WriteLine(Json.Format(answer ?? new { }));

    static IEnumerable<string> ReadLines()
    {
        while (Console.ReadLine() is string line)
        {
            yield return line;
        }
    }

    static object? Run(string[] words)
    {
        if (words.Length == 0 || !Commands.TryGetValue(words[0], out MethodInfo? command))
        {
            return new { error = "the commands are " + string.Join(", ", Commands.Keys.OrderBy(name => name)) };
        }
        ParameterInfo[] parameters = command.GetParameters();
        object?[] values = parameters.Select(parameter => parameter.DefaultValue).ToArray();
        foreach (string[] pair in words.Skip(1).Select(word => word.Split('=', 2)))
        {
            int index = Array.FindIndex(parameters, parameter => parameter.Name == pair[0]);
            if (index < 0 || pair.Length < 2)
            {
                return new { error = "the keys are " + string.Join(", ", parameters.Select(p => p.Name)) };
            }
            values[index] = Convert.ChangeType(
                Uri.UnescapeDataString(pair[1]), parameters[index].ParameterType, CultureInfo.InvariantCulture);
        }
        return command.Invoke(null, values);
    }
}
