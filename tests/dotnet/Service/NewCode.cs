using System.Data;
using System.Formats.Tar;
using System.IO.Compression;
using System.Numerics;
using System.Xml.Linq;
using System.Xml.XPath;

namespace Service;

/// <summary>
/// /new-code runs precompiled libraries that nothing else here uses. Each is given bad input, so
/// that it throws, and even the default profile records a stack from deep inside it.
/// </summary>
static class NewCode
{
    static readonly Dictionary<string, Action> Libraries = new()
    {
        ["xml"] = () => XDocument.Parse("<order><item></order>"),
        ["xpath"] = () => new XDocument().XPathEvaluate("/order[count(item) >"),
        ["data"] = () => new DataTable().Compute("1 + (2 * missing)", ""),
        ["zip"] = () => new ZipArchive(new MemoryStream(new byte[100])).Dispose(),
        ["tar"] = () => new TarReader(new MemoryStream(Enumerable.Repeat((byte)'x', 1024).ToArray())).GetNextEntry(),
        ["numerics"] = () => BigInteger.Parse("12three"),
    };

    public static void Map(WebApplication app) =>
        app.MapGet("/new-code", (string? libraries) => (libraries?.Split(',') ?? [.. Libraries.Keys]).Select(Run).ToList());

    static string Run(string library)
    {
        Action use = Libraries[library];
        try
        {
            use();
            return "";
        }
        catch (Exception exception)
        {
            return exception.GetType().FullName!;
        }
    }
}
