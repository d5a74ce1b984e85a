using System.Collections.Concurrent;

namespace Clinic;

public static class Letters
{
    static readonly string template = new string('.', 14_000) + "{next}";

    public static string Merge(int patient, int fields)
    {
        string letter = template;
        for (int field = 0; field < fields; field++)
            letter = letter.Insert(letter.Length - "{next}".Length, $"{(patient + field) % 10}");
        return letter;
    }
}

public static class Scans
{
    public static int Preview(int id, int side)
    {
        var pixels = new byte[side * side * 4];
        for (int row = 0; row < side; row++)
            pixels[row * side * 4] = (byte)(id + row);
        using var encoded = new MemoryStream();
        encoded.Write(pixels, 0, pixels.Length / 2);
        return encoded.ToArray().Length;
    }
}

public static class ConsentForms
{
    public static byte[] Load(string path)
    {
        using var file = File.OpenRead(path);
        var form = new byte[file.Length];
        file.ReadExactly(form);
        return form;
    }
}

/// <summary>There are only so many leaflets, so the cache needs no limit.</summary>
public static class Leaflets
{
    static readonly ConcurrentDictionary<int, string> rendered = new();

    public static string Get(int id) => rendered.GetOrAdd(id, _ => new string('.', 40_000));
}
