using System.Collections.Concurrent;

namespace Clinic;

/// <summary>Values from CLINIC_name in the environment, which lines "name=value" on stdin change.</summary>
public static class Settings
{
    static readonly ConcurrentDictionary<string, string> values = new();

    public static string Text(string name) =>
        values.GetOrAdd(name, key => Environment.GetEnvironmentVariable("CLINIC_" + key) ?? "");

    public static int Number(string name, int usual) => int.TryParse(Text(name), out int n) ? n : usual;

    public static bool On(string name) => Text(name) == "on";

    public static void Follow()
    {
        while (Console.ReadLine()?.Split('=', 2) is [string name, string value])
            values[name] = value;
    }
}
